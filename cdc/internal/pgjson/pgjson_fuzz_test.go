package pgjson

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/jackc/pgx/v5/pgtype"
)

func FuzzArraysThatPgxWritesReadBack(f *testing.F) {
	f.Add(`a|NULL||"q" \ {x},y`)
	f.Fuzz(func(t *testing.T, list string) {
		if !utf8.ValidString(list) {
			return
		}
		want := strings.Split(list, "|")
		text, err := pgtype.NewMap().Encode(pgtype.TextArrayOID, pgtype.TextFormatCode, want, nil)
		if err != nil {
			t.Fatal(err)
		}
		var got []string
		if out := arrayOf(Type{}, ',').Append(nil, text); json.Unmarshal(out, &got) != nil || !slices.Equal(got, want) {
			t.Fatalf("%s became %s", text, out)
		}
	})
}

func FuzzInstantsKeepTheirTime(f *testing.F) {
	f.Add(int64(1_748_779_200_500_000))
	f.Fuzz(func(t *testing.T, micros int64) {
		want := time.UnixMicro(micros).UTC()
		if want.Year() < 1 || want.Year() > 9999 {
			return
		}
		var got time.Time
		if out := (Type{form: formInstant}).Append(nil, want.AppendFormat(nil, "2006-01-02 15:04:05.999999-07")); json.Unmarshal(out, &got) != nil || !got.Equal(want) {
			t.Fatalf("%v became %s", want, out)
		}
	})
}
