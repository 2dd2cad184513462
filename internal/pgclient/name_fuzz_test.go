package pgclient

import (
	"testing"

	"github.com/jackc/pgx/v5"
)

func FuzzNamesSurviveBothSpellings(f *testing.F) {
	f.Add(`Core."Card ""x"""`)
	f.Fuzz(func(t *testing.T, text string) {
		name, err := ParseName(text)
		if err != nil {
			return
		}
		if want := (pgx.Identifier{name.Schema, name.Table}).Sanitize(); name.SQL() != want {
			t.Fatalf("%q is quoted as %s; pgx gives %s", text, name.SQL(), want)
		}
		for _, spelling := range []string{name.String(), name.SQL()} {
			if again, err := ParseName(spelling); err != nil || again != name {
				t.Fatalf("%q is %s, and then %#v, %v", text, spelling, again, err)
			}
		}
	})
}
