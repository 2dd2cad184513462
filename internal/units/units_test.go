package units

import (
	"encoding/json"
	"math"
	"strings"
	"testing"
	"time"
)

func TestDurationsAreReadAndWritten(t *testing.T) {
	for _, c := range []struct {
		text    string
		want    time.Duration
		written string
	}{
		{"0s", 0, "0s"},
		{"100ms", 100 * time.Millisecond, "100ms"},
		{"1.5s", 1500 * time.Millisecond, "1.5s"},
		{"90s", 90 * time.Second, "1m30s"},
		{"60m", time.Hour, "1h"},
		{"7d", 168 * time.Hour, "7d"},
		{"1d12h", 36 * time.Hour, "1d12h"},
		{"1.5d", 36 * time.Hour, "1d12h"},
		{"106751d23h47m16.854775807s", math.MaxInt64, "106751d23h47m16.854775807s"},
	} {
		if got, err := ParseDuration(c.text); err != nil || got != c.want {
			t.Errorf("ParseDuration(%q) = %v, %v; want %v", c.text, got, err, c.want)
		}
		if got := FormatDuration(c.want); got != c.written {
			t.Errorf("FormatDuration(%v) = %q; want %q", c.want, got, c.written)
		}
	}
}

func TestBadDurationsAreRefusedWithTheirCause(t *testing.T) {
	for text, want := range map[string]string{
		"30": `write "30s"`, "0": `write "0s"`, "1.5": "has no unit",
		"-1s": "negative", "-7d": "negative", "-5": "negative",
		"": "not a duration", "d": "not a duration", "1w": "not a duration", "1h1d": "not a duration",
		"1d12": "not a duration", "1d-1h": "not a duration", "1.2.3d": "not a duration", "7 d": "not a duration",
		"106752d": "too long", "106751d24h": "too long", "99999999999999999999s": "too long",
	} {
		if got, err := ParseDuration(text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("ParseDuration(%q) = %v, %v; want an error with %q", text, got, err, want)
		}
	}
}

func TestSizesAreReadAndWritten(t *testing.T) {
	for _, c := range []struct {
		text    string
		want    int64
		written string
	}{
		{"0", 0, "0B"},
		{"010", 10, "10B"},
		{"1025", 1025, "1025B"},
		{"1048576", 1 << 20, "1MiB"},
		{"32MiB", 32 << 20, "32MiB"},
		{"32 mib", 32 << 20, "32MiB"},
		{"1GB", 1e9, "1GB"},
		{"1.5GiB", 3 << 29, "1536MiB"},
		{"9223372036854775807B", math.MaxInt64, "9223372036854775807B"},
	} {
		if got, err := ParseBytes(c.text); err != nil || got != c.want {
			t.Errorf("ParseBytes(%q) = %v, %v; want %v", c.text, got, err, c.want)
		}
		if got := FormatBytes(c.want); got != c.written {
			t.Errorf("FormatBytes(%v) = %q; want %q", c.want, got, c.written)
		}
	}
}

func TestBadSizesAreRefusedWithTheirCause(t *testing.T) {
	for text, want := range map[string]string{
		"": "not a size", "-1": "not a size", "MiB": "not a size", "1,5GB": "not a size", "1e6": "not a size",
		"32M": `unknown unit "M"`, "8388608TiB": "too large", "9223372036854775808": "too large",
	} {
		if got, err := ParseBytes(text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("ParseBytes(%q) = %v, %v; want an error with %q", text, got, err, want)
		}
	}
}

func TestSizesInJSONAreNumbersOrHaveUnits(t *testing.T) {
	var got [3]Bytes
	if err := json.Unmarshal([]byte(`[1025, "64KiB", null]`), &got); err != nil || got != [3]Bytes{1025, 64 << 10, 0} {
		t.Errorf("read %v, %v", got, err)
	}
	if err := json.Unmarshal([]byte(`[-1]`), &got); err == nil {
		t.Error("read a negative size")
	}
}
