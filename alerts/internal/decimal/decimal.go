// Package decimal reads, adds and compares amounts of money, never through a float.
package decimal

import (
	"cmp"
	"fmt"
	"regexp"

	"github.com/cockroachdb/apd/v3"
)

// maxBytes, with the two digits of an exponent, bounds the work on one amount.
const maxBytes = 128

var syntax = regexp.MustCompile(`^[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9][0-9]?)?$`)

// Decimal is a finite number that remembers its trailing zeros. It is immutable,
// and its zero value is 0.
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

// ParseAddend is Parse for a number small enough that Parse reads any sum of such.
func ParseAddend(text string) (Decimal, error) {
	const maxDigits = 40
	d, err := Parse(text)
	if err == nil && (d.value.Exponent < -maxDigits || d.value.NumDigits()+int64(d.value.Exponent) > maxDigits) {
		return Decimal{}, fmt.Errorf("%.40q has more than %d digits before or after the point", text, maxDigits)
	}
	return d, err
}

var zero apd.Decimal

func (d Decimal) number() *apd.Decimal { return cmp.Or(d.value, &zero) }

// Add is exact.
func (d Decimal) Add(other Decimal) Decimal { return d.combine(other, apd.BaseContext.Add) }

// Sub is exact.
func (d Decimal) Sub(other Decimal) Decimal { return d.combine(other, apd.BaseContext.Sub) }

func (d Decimal) combine(other Decimal, operation func(result, x, y *apd.Decimal) (apd.Condition, error)) Decimal {
	if other.value == nil {
		return d
	}
	result := new(apd.Decimal)
	_, _ = operation(result, d.number(), other.value) // it never rounds, and Parse keeps exponents in range
	return Decimal{result}
}

// TrimmedLike returns d with trailing zeros only as far as the last place of model.
func (d Decimal) TrimmedLike(model Decimal) Decimal {
	reduced, _ := new(apd.Decimal).Reduce(d.number())
	return Decimal{reduced}.Add(Decimal{apd.New(0, min(0, model.number().Exponent))})
}

// Reaches reports whether |d| ≥ threshold.
func (d Decimal) Reaches(threshold Decimal) bool { return d.compareSize(threshold) >= 0 }

// Exceeds reports whether |d| > threshold.
func (d Decimal) Exceeds(threshold Decimal) bool { return d.compareSize(threshold) > 0 }

func (d Decimal) compareSize(other Decimal) int {
	return new(apd.Decimal).Abs(d.number()).Cmp(other.number())
}

// Equal ignores trailing zeros.
func (d Decimal) Equal(other Decimal) bool { return d.number().Cmp(other.number()) == 0 }

// String writes every digit, with no exponent.
func (d Decimal) String() string { return d.number().Text('f') }
