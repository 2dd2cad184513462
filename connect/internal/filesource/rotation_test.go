package filesource

import (
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/eventweir/weir/broker"
	"github.com/eventweir/weir/internal/expect"
)

var seeds = flag.Uint64("seeds", 12, "how many random histories to try")

// logger writes numbered lines to app.log, and rotates it as logrotate does.
type logger struct {
	*rig
	lines     []string
	rotations int
}

func (l *logger) line() string {
	l.lines = append(l.lines, fmt.Sprintf("line %d %s", len(l.lines), strings.Repeat("x", len(l.lines)%90)))
	return l.lines[len(l.lines)-1] + "\n"
}

func (l *logger) shift() {
	for n := l.rotations; n > 0; n-- {
		l.rename(fmt.Sprintf("app.log.%03d", n), fmt.Sprintf("app.log.%03d", n+1))
	}
	l.rotations++
}

func TestEveryLineArrivesOnceThroughRotationsAndPowerCuts(t *testing.T) {
	for seed := range *seeds {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			t.Parallel()
			random := rand.New(rand.NewPCG(seed, 0))
			l := &logger{rig: newRig(t, seed, Definition{}, []string{"app.log", "app.log*", "*.log"}[seed%3])}
			l.append("app.log", "")
			meanwhile := func() {
				switch random.IntN(6) {
				case 0, 1:
					l.drain()
				case 2:
					l.cutPower(random.IntN(4))
				}
			}
			for range 60 {
				switch random.IntN(8) {
				case 0:
					l.shift()
					meanwhile()
					l.rename("app.log", "app.log.001")
					meanwhile()
					l.append("app.log.001", l.line()) // its writer has yet to reopen it
					l.append("app.log", "")
				case 1:
					l.shift()
					all := l.contents("app.log")
					l.append("app.log.001", all[:len(all)/2])
					meanwhile()
					l.append("app.log.001", all[len(all)/2:])
					meanwhile()
					l.truncate("app.log")
				case 2:
					l.renumber()
					l.restart()
				default:
					for range random.IntN(12) {
						l.append("app.log", l.line())
					}
					line := l.line()
					l.append("app.log", line[:3])
					meanwhile()
					l.append("app.log", line[3:])
				}
				meanwhile()
			}
			l.expect(l.lines...)
		})
	}
}

func TestRotationsThatRaceWithRoundsLoseAndDoubleNothing(t *testing.T) {
	t.Parallel()
	l := &logger{rig: newRig(t, 0, Definition{}, "app.log")}
	var writing sync.WaitGroup
	done := make(chan struct{})
	writing.Go(func() {
		defer close(done)
		for n := range 150 {
			for range 20 {
				l.append("app.log", l.line())
			}
			if rotated := fmt.Sprintf("app.log-%03d", n); n%2 == 0 {
				l.rename("app.log", rotated)
			} else {
				l.append(rotated, l.contents("app.log"))
				l.truncate("app.log")
			}
		}
	})
	defer writing.Wait()
	for running := true; running; l.drain() {
		select {
		case <-done:
			running = false
		default:
		}
	}
	l.drain()
	counts := map[string]int{}
	for _, record := range l.records("lines") {
		counts[string(record.Value)]++
	}
	for _, line := range l.lines {
		if counts[line] != 1 || len(counts) != len(l.lines) {
			t.Fatalf("%q arrived %d times, among %d lines of %d", line, counts[line], len(counts), len(l.lines))
		}
	}
}

// copyOverAnOldRotation leaves things as logrotate does when it has deleted the oldest file and made its copy.
func copyOverAnOldRotation(r *rig) {
	r.append("a.log.2", "id\n")
	r.drain()
	r.append("a.log", "id\n1\n")
	expect.NoError(r.t, os.Chtimes(r.path("a.log.2"), time.Time{}, time.Now().Add(-time.Hour)))
	r.drain()
	r.rename("a.log.2", "a.log.1")
	r.append("a.log.1", "1\n")
	r.restart() // since a file that is held open keeps its inode
}

func TestFilesAreKnownByTheirContent(t *testing.T) {
	banner := strings.Repeat("#", 2*headBytes)
	for name, story := range map[string]func(*rig){
		"truncated, and grown past the position under the same banner": func(r *rig) {
			r.append("a.log", banner+"\n1\n")
			r.drain()
			r.truncate("a.log")
			r.append("a.log", banner+"\n2\n3\n")
			r.restart()
			r.expect(banner, "1", banner, "2", "3")
		},
		"seen empty, and then written alike": func(r *rig) {
			r.append("a.log", "ok\n")
			r.drain()
			r.truncate("a.log")
			r.drain()
			r.append("a.log", "ok\n")
			r.expect("ok", "ok")
		},
		"truncated under a writer that does not append": func(r *rig) {
			r.append("a.log", "1\n")
			r.drain()
			r.truncate("a.log")
			r.append("a.log", strings.Repeat("\x00", 3*chunkBytes)+"2\n")
			r.expect("1", "2")
		},
		"deleted with lines unread, and created again": func(r *rig) {
			r.append("a.log", "1\n")
			r.drain()
			r.append("a.log", "2\n3")
			r.remove("a.log")
			r.append("a.log", "4\n")
			r.expect("1", "2", "3", "4")
			r.expect("1", "2", "3", "4")
		},
		"its inode is used again under another name": func(r *rig) {
			r.append("a.log", "1\n")
			r.drain()
			r.truncate("a.log")
			r.rename("a.log", "b.log")
			r.append("b.log", "2\n3\n")
			r.restart()
			r.expect("1", "2", "3")
		},
		"renamed out of the pattern while Weir is down": func(r *rig) {
			r.append("a.log", "1\n")
			r.drain()
			r.append("a.log", "2\n")
			r.rename("a.log", "a.old")
			r.append("a.log", "3\n")
			r.append("other.txt", "not asked for\n")
			r.restart()
			r.expect("1", "2", "3")
		},
		"read further between the copy and the truncation": func(r *rig) {
			r.append("a.log", "1\n")
			r.append("a.log.1", "1\n")
			r.append("a.log", "2\n")
			r.expect("1", "2")
			r.expectProblem("a.log.1", "a copy of")
			r.truncate("a.log")
			r.append("a.log", "3\n")
			r.expect("1", "2", "3")
		},
		"its copy is given the inode that it had": func(r *rig) {
			r.append("a.log", banner+"\n")
			r.drain()
			r.rename("a.log", "a.log.1")
			r.append("a.log", banner+"\n1\n")
			r.restart()
			r.expect(banner, "1")
		},
		"it is short, and its copy is given the inode that it had": func(r *rig) {
			r.append("a.log", "1\n")
			r.drain()
			r.rename("a.log", "a.log.1")
			r.append("a.log.1", "2\n")
			r.append("a.log", "1\n2\n")
			r.restart()
			r.expect("1", "2")
			r.truncate("a.log")
			r.append("a.log", "3\n")
			r.expect("1", "2", "3")
		},
		"renamed, and the new file begins with all of it": func(r *rig) {
			r.append("a.log", "ok\n")
			r.drain()
			r.rename("a.log", "a.log.1")
			r.append("a.log", "ok\n2\n")
			r.expect("ok")
			expect.NoError(r.t, os.Chtimes(r.path("a.log.1"), time.Time{}, time.Now().Add(-truncationWithin)))
			r.expect("ok", "ok", "2")
		},
		"its copy takes the inode of an old rotation that had only the header": func(r *rig) {
			copyOverAnOldRotation(r)
			r.truncate("a.log")
			r.expect("id", "id", "1")
		},
		"the same, and seen before the truncation": func(r *rig) {
			copyOverAnOldRotation(r)
			r.expect("id", "id", "1")
			r.truncate("a.log")
			r.expect("id", "id", "1")
		},
		"saved anew by an editor": func(r *rig) {
			r.append("a.log", "1\n")
			r.drain()
			r.append(".a.log", "1\n2\n")
			r.drain()
			r.rename(".a.log", "a.log")
			r.expect("1", "2")
		},
		"away for a while": func(r *rig) {
			r.append("a.log", "1\n")
			r.drain()
			r.rename("a.log", "away")
			r.renumber()
			r.restart()
			r.drain()
			r.rename("away", "a.log")
			r.append("a.log", "2\n")
			r.expect("1", "2")
		},
		"taken out of the paths, and put back": func(r *rig) {
			r.append("a.log", "1\n")
			r.drain()
			r.append("a.log", "2\n")
			r.definition.Paths = []string{r.path("b.log")}
			r.restart()
			r.expect("1")
			r.definition.Paths = []string{r.path("a.log")}
			r.restart()
			r.expect("1", "2")
		},
		"its directory is made again": func(r *rig) {
			expect.NoError(r.t, errors.Join(os.Remove(r.dir), os.Mkdir(r.dir, 0o700)))
			r.append("a.log", "1\n")
			r.expect("1")
		},
		"two files alike, and one with two names": func(r *rig) {
			r.append("a.log", "1\n")
			r.append("b.log", "1\n")
			expect.NoError(r.t, os.Symlink("a.log", r.path("current.log")))
			r.expect("1", "1")
		},
	} {
		t.Run(name, func(t *testing.T) { t.Parallel(); story(newRig(t, 0, Definition{}, "*.log")) })
	}
}

func TestAFormerOwnerAddsNothing(t *testing.T) {
	t.Parallel()
	r := newRig(t, 0, Definition{}, "a.log")
	former := r.source
	defer former.close()
	r.append("a.log", "1\n")
	r.source = r.start()
	r.drain()
	_, err := former.round(t.Context())
	expect.Code(t, err, broker.CodeFenced)
	r.expect("1")
}

func TestFilesDescriptorsAndStateAreBounded(t *testing.T) {
	t.Parallel()
	r := newRig(t, 0, Definition{}, "*.log")
	const total = maxFiles + 10
	for n := range total {
		r.append(fmt.Sprintf("f%dx.log", n), fmt.Sprintln(n))
	}
	r.drain()
	held := 0
	for _, c := range r.source.cursors {
		if c.held != nil {
			held++
		}
	}
	if p := r.progress; p.Following != maxFiles || len(p.Files) != maxListedFiles || p.Files[9].Problem != errTooMany.Error() || held != maxHeld {
		t.Fatalf("it follows %d files, lists %d, and holds %d", p.Following, len(p.Files), held)
	}
	for r.progress.Following > 0 {
		for _, c := range r.source.cursors {
			expect.NoError(t, os.RemoveAll(c.Path))
		}
		r.drain()
	}
	stored, err := r.engine.State(t.Context(), statePrefix("logs"))
	if events := len(r.records("lines")); err != nil || len(stored) != 1+maxGone || events != total {
		t.Fatalf("%d events, and %d entries of state: %v", events, len(stored), err)
	}
	expect.NoError(t, r.kind().Remove(t.Context(), "logs", r.definition))
	if stored, err = r.engine.State(t.Context(), statePrefix("logs")); err != nil || len(stored) > 0 {
		t.Fatalf("%d entries are left: %v", len(stored), err)
	}
}
