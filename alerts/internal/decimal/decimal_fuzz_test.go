package decimal

import (
	"math/big"
	"testing"
)

func FuzzDecimalsAgreeWithRationals(f *testing.F) {
	f.Add("-500.00", "5e2")
	f.Add(".1", "0.10000000000000000001")
	f.Fuzz(func(t *testing.T, amountText, thresholdText string) {
		amount, amountErr := Parse(amountText)
		threshold, thresholdErr := ParseThreshold(thresholdText)
		if amountErr != nil || thresholdErr != nil {
			return
		}
		exact := func(text string) *big.Rat {
			r, ok := new(big.Rat).SetString(text)
			if !ok {
				t.Fatalf("%q is no number", text)
			}
			return r
		}
		a, limit := exact(amountText), exact(thresholdText)
		if exact(amount.String()).Cmp(a) != 0 || amount.Equal(threshold) != (a.Cmp(limit) == 0) || amount.Reaches(threshold) != (a.Abs(a).Cmp(limit) >= 0) {
			t.Fatalf("%q (%s) against %q (%s)", amountText, amount, thresholdText, threshold)
		}
	})
}
