package units

import (
	"fmt"
	"math/big"
	"regexp"
	"strconv"
	"strings"
)

// sizeUnits is in the order in which FormatBytes tries them.
var sizeUnits = [...]struct {
	suffix string
	bytes  int64
}{
	{"TiB", 1 << 40}, {"TB", 1e12},
	{"GiB", 1 << 30}, {"GB", 1e9},
	{"MiB", 1 << 20}, {"MB", 1e6},
	{"KiB", 1 << 10}, {"KB", 1e3},
	{"B", 1},
}

var size = regexp.MustCompile(`^([0-9]+(?:\.[0-9]+)?) ?([A-Za-z]*)$`)

// maxSizeBytes bounds the arithmetic that a text can cause.
const maxSizeBytes = 128

// ParseBytes reads a size such as "1048576", "32MiB" or "1.5GB". KB, MB, GB and
// TB are powers of 1,000; KiB, MiB, GiB and TiB are powers of 1,024. Letter
// case does not matter, and a fraction of a byte is dropped.
func ParseBytes(s string) (int64, error) {
	m := size.FindStringSubmatch(s)
	if m == nil || len(s) > maxSizeBytes {
		return 0, fmt.Errorf(`%.64q is not a size; write a number of bytes from 0 up, or one with a unit, such as "32MiB" or "1GB"`, s)
	}
	unit, ok := bytesIn(m[2])
	if !ok {
		return 0, fmt.Errorf("%q has the unknown unit %q; use KiB, MiB, GiB or TiB, or KB, MB, GB or TB", s, m[2])
	}
	amount, _ := new(big.Rat).SetString(m[1]) // the pattern admits only decimals
	n := new(big.Int).Mul(amount.Num(), big.NewInt(unit))
	if n.Quo(n, amount.Denom()); !n.IsInt64() {
		return 0, fmt.Errorf("%q is too large; a size must fit in 63 bits", s)
	}
	return n.Int64(), nil
}

func bytesIn(suffix string) (int64, bool) {
	for _, unit := range sizeUnits {
		if strings.EqualFold(suffix, unit.suffix) {
			return unit.bytes, true
		}
	}
	return 1, suffix == ""
}

// FormatBytes writes n exactly, in the largest unit that divides it: "32MiB",
// "1GB", "1025B".
func FormatBytes(n int64) string {
	for _, unit := range sizeUnits {
		if n != 0 && n%unit.bytes == 0 {
			return strconv.FormatInt(n/unit.bytes, 10) + unit.suffix
		}
	}
	return "0B"
}

// Bytes is a size in JSON: a number, or a string such as "32MiB". It is written as a number.
type Bytes int64

// UnmarshalJSON implements json.Unmarshaler.
func (b *Bytes) UnmarshalJSON(raw []byte) error {
	if string(raw) == "null" {
		return nil
	}
	n, err := ParseBytes(strings.Trim(string(raw), `"`))
	*b = Bytes(n)
	return err
}
