package units

import (
	"strings"
	"testing"
	"time"
)

func FuzzDurationsAgreeWithGoAndSurviveFormatting(f *testing.F) {
	for _, seed := range []string{"30s", "1d12h", "1.5d", ".5ms", "106751d23h", "-1s", "5"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		d, err := ParseDuration(text)
		if err != nil {
			return
		}
		if want, err := time.ParseDuration(text); !strings.Contains(text, "d") && (err != nil || d != want) {
			t.Fatalf("%q is %v; Go says %v, %v", text, d, want, err)
		}
		if again, err := ParseDuration(FormatDuration(d)); d < 0 || err != nil || again != d {
			t.Fatalf("%q is %v, and then %v, %v", text, d, again, err)
		}
	})
}

func FuzzSizesSurviveFormatting(f *testing.F) {
	for _, seed := range []string{"0", "1.5GB", "32 mib", "9223372036854775807", "8388608TiB"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if n, err := ParseBytes(text); err == nil {
			if again, err := ParseBytes(FormatBytes(n)); n < 0 || err != nil || again != n {
				t.Fatalf("%q is %d, and then %d, %v", text, n, again, err)
			}
		}
	})
}

// Package big refuses to read such a number at all.
func TestASizeWithAMillionDecimalsIsRefused(t *testing.T) {
	if _, err := ParseBytes("0." + strings.Repeat("0", 1_000_000) + "1"); err == nil {
		t.Fatal("it was accepted")
	}
}
