// Package spelling guesses which known name a mistyped one stands for.
package spelling

import (
	"fmt"
	"strings"
)

// maxNameBytes bounds the work that a hostile name can cause.
const maxNameBytes = 64

// Advice says what to write in place of an unknown name: the nearest known one
// if any is near, and otherwise all of them.
func Advice(name string, known []string) string {
	if near, ok := Nearest(name, known); ok {
		return fmt.Sprintf("did you mean %q?", near)
	}
	if len(known) == 0 {
		return "there are none here"
	}
	return "the known ones are " + strings.Join(known, ", ")
}

// Nearest returns the known name that is the fewest edits from name, provided
// that they change no more than about a third of it. Letter case is ignored.
func Nearest(name string, known []string) (near string, ok bool) {
	if len(name) > maxNameBytes {
		return "", false
	}
	name = strings.ToLower(name)
	best := max(1, len(name)/3) + 1
	for _, candidate := range known {
		if d := distance(name, strings.ToLower(candidate)); d < best {
			near, best = candidate, d
		}
	}
	return near, near != ""
}

// distance counts insertions, deletions, substitutions and swaps of neighbours.
func distance(a, b string) int {
	d := make([][]int, len(a)+1)
	for i := range d {
		d[i] = make([]int, len(b)+1)
		for j := range d[i] {
			switch {
			case i == 0 || j == 0:
				d[i][j] = i + j
			case a[i-1] == b[j-1]:
				d[i][j] = d[i-1][j-1]
			case i > 1 && j > 1 && a[i-1] == b[j-2] && a[i-2] == b[j-1]:
				d[i][j] = 1 + min(d[i-1][j], d[i][j-1], d[i-2][j-2])
			default:
				d[i][j] = 1 + min(d[i-1][j], d[i][j-1], d[i-1][j-1])
			}
		}
	}
	return d[len(a)][len(b)]
}
