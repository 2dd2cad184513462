package enrich

import (
	"errors"
	"strings"
	"testing"

	"github.com/eventweir/weir/internal/supervise"
)

func TestMistakesNameTheirField(t *testing.T) {
	get := func(url string) Definition { return joining(Join{HTTP: &HTTPJoin{URL: url}}) }
	for _, c := range []struct {
		path       string
		definition Definition
	}{
		{"input", Definition{Output: "out"}},
		{"output", Definition{Input: "in", Output: "in"}},
		{"start", Definition{Input: "in", Output: "out", Start: "now"}},
		{"filter", Definition{Input: "in", Output: "out", Filter: "1 +"}},
		{"joins[0]", joining(Join{})},
		{"joins[0]", joining(Join{Table: "a.b", Topic: "t"})},
		{"joins[0]", joining(Join{Table: "a.b", Retries: new(1)})},
		{"joins[0].table", joining(Join{Table: "accounts"})},
		{"joins[0].topic", joining(Join{Topic: "__weir.x"})},
		{"joins[0].missing", joining(Join{Topic: "t", Missing: "skip"})},
		{"joins[1].name", payments(Join{Name: "account", Key: "1", Topic: "t"})},
		{"joins[1].name", payments(Join{Name: "a-b", Key: "1", Topic: "t"})},
		{"joins[1].key", payments(Join{Name: "b", Key: "nothing", Topic: "t"})},
		{"joins[1].key", payments(Join{Name: "b", Key: "value.joins.c.id", Topic: "t"}, Join{Name: "c", Key: "1", Topic: "t"})},
		{"filter", Definition{Input: "in", Output: "out", Filter: "value.joins.account.open", Joins: payments().Joins}},
		{"joins[0].sql.postgres", sqlJoin("postgres://u:secret@host:port/db", "select $1")},
		{"joins[0].sql.postgres", sqlJoin("postgres://u:12/secret@host/db", "select $1")},
		{"joins[0].sql.query", sqlJoin("postgres://u:secret@host/db", "select 1")},
		{"joins[0].http.url", get("https://example.com/")},
		{"joins[0].http.url", get("https://u:secret@{key}.example.com/")},
		{"joins[0].http.url", get("https://example.com{key}")},
		{"joins[0].http.url", get("https://example.com:{key}/")},
		{"joins[0].http.url", get("ftp://example.com/{key}")},
	} {
		err := c.definition.Validate()
		if mistake, is := errors.AsType[*supervise.FieldError](err); !is || mistake.Path != c.path || strings.Contains(err.Error(), "secret") {
			t.Errorf("got %v, want a mistake in %s", err, c.path)
		}
	}
}

func TestRedactedHidesPasswords(t *testing.T) {
	for _, dsn := range []string{"postgres://u:secret@host/db", "postgres://host/db?password=secret", "host=h password=secret", "postgres://u:12/secret@host/db", "postgres://u:12?secret@host/db"} {
		d := sqlJoin(dsn, "select $1")
		if shown := d.Redacted().Joins[0].SQL.Postgres; strings.Contains(shown, "secret") || d.Joins[0].SQL.Postgres != dsn {
			t.Errorf("%s is shown as %s", dsn, shown)
		}
	}
}
