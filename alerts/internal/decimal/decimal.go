// Package decimal reads and compares amounts of money, never through a float.
package decimal

import (
	"fmt"
	"regexp"

	"github.com/cockroachdb/apd/v3"
)

// maxBytes, with the two digits of an exponent, bounds the work on one amount.
const maxBytes = 128

var syntax = regexp.MustCompile(`^[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9][0-9]?)?$`)

// Decimal is a finite number that remembers its trailing zeros. It is immutable.
type Decimal struct{ value *apd.Decimal }

// Parse refuses NaN and the infinities. Its error reads well after a field's name.
func Parse(text string) (Decimal, error) {
	if len(text) <= maxBytes && syntax.MatchString(text) {
		if value, _, err := apd.NewFromString(text); err == nil {
			return Decimal{value}, nil
		}
	}
	return Decimal{}, fmt.Errorf(`%.40q is not a finite decimal number such as "500.00"`, text)
}

// ParseThreshold is Parse for a number that cannot be negative.
func ParseThreshold(text string) (Decimal, error) {
	d, err := Parse(text)
	if err == nil && d.value.Sign() < 0 {
		return Decimal{}, fmt.Errorf("%s is negative; a threshold is 0 or more, and applies to debits and credits alike", text)
	}
	return d, err
}

// Reaches reports whether |d| ≥ threshold.
func (d Decimal) Reaches(threshold Decimal) bool {
	return new(apd.Decimal).Abs(d.value).Cmp(threshold.value) >= 0
}

// Equal ignores trailing zeros.
func (d Decimal) Equal(other Decimal) bool { return d.value.Cmp(other.value) == 0 }

// String writes every digit, with no exponent.
func (d Decimal) String() string { return d.value.Text('f') }
