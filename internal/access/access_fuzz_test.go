package access

import (
	"path"
	"strings"
	"testing"

	"github.com/eventweir/weir/broker"
)

func FuzzPatternsAgreeWithGlobs(f *testing.F) {
	f.Add("orders*", "orders.eu")
	f.Add("a*b", "ab")
	f.Add("a.d*.dead", "a.dead")
	f.Fuzz(func(t *testing.T, pattern, name string) {
		p := Patterns{pattern}
		if p.validate("publish") != nil || broker.CheckName("topic", name) != nil {
			return
		}
		if want, err := path.Match(pattern, name); err != nil || p.Match(name) != want {
			t.Fatalf("%q on %q should be %v, %v", pattern, name, want, err)
		}
	})
}

func FuzzASecretIsFoundInItsHeaderAndHiddenElsewhere(f *testing.F) {
	const random = "ABCDEFGHIJKLMNOPQRSTUVWXYZ"
	f.Add("bEaReR  ", " ")
	f.Add("weir_", "7")
	f.Fuzz(func(t *testing.T, before, after string) {
		text := before + secretPrefix + random + after
		if !strings.Contains(before+" "+after, random) && strings.Contains(Redact(text), secretPrefix+random) {
			t.Fatalf("%q shows in %q", text, Redact(text))
		}
		scheme, gap, _ := strings.Cut(before, " ")
		want := strings.EqualFold(scheme, "bearer") && scheme != before && strings.TrimSpace(gap) == "" && strings.TrimSpace(after) == ""
		if got := Bearer(text) == secretPrefix+random; got != want {
			t.Fatalf("%q carries %q", text, Bearer(text))
		}
	})
}
