package config

import (
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/eventweir/weir/alerts/enrich"
	"github.com/eventweir/weir/cdc"
	"github.com/eventweir/weir/examples"
	"github.com/eventweir/weir/internal/supervise"
)

const twoSources = `sources:
  bank:
    postgres: ${DSN}
    tables: &both
      - public.customers
      - 2024
    snapshot: [public.customers]
    columns:
      public.customers: {mask: [no]}
  copy: {postgres: "host=db", tables: *both, snapshot: off, paused: yes}
`

func TestSourcesAreReadFromFileAndFlags(t *testing.T) {
	c := given{file: twoSources, env: []string{"DSN=password='a: #b'"}, flags: []string{"--postgres=host=x", "--tables=a, b", "--tables=c"}}.mustLoad(t)
	got := map[string]cdc.Definition{}
	for _, d := range c.Sources {
		got[d.Name] = d.Definition
	}
	tables := []string{"public.customers", "2024"}
	want := map[string]cdc.Definition{
		"bank": {
			Postgres: "password='a: #b'", Tables: tables, Snapshot: cdc.Snapshot{Tables: tables[:1]},
			Columns: map[string]cdc.Columns{"public.customers": {Mask: []string{"no"}}},
		},
		"copy":     {Postgres: "host=db", Tables: tables, Snapshot: cdc.Snapshot{Off: true}, Paused: true},
		"postgres": {Postgres: "host=x", Tables: []string{"a", "b", "c"}},
	}
	if !reflect.DeepEqual(got, want) {
		t.Fatalf("got  %+v\nwant %+v", got, want)
	}
}

func TestMistakeFoundLaterIsGivenItsLine(t *testing.T) {
	bank := given{file: twoSources, env: []string{"DSN=host=db"}}.mustLoad(t).Sources[0]
	for path, line := range map[string]string{"tables[1]": "6", "columns.public.customers.key": "9", "slot": "2"} {
		want := "weir.yaml: line " + line + ": sources.bank." + path + ": wrong"
		if got := bank.Locate(supervise.Invalid(path, "wrong")); got.Error() != want {
			t.Errorf("got %q; want %q", got, want)
		}
	}
}

func TestEveryMistakeInTheJobsIsReportedAtOnce(t *testing.T) {
	_, err := given{file: `sources:
  bank:
    postgres: ${UNSET}
    tabels: [a]
    tables: a, b
    snapshot: sometimes
    paused: maybe
    paused: true
    slot:
  a/b: {postgres:pw=hunter2}
  list: [a]
`}.load(t)
	for _, want := range []string{
		"weir.yaml: line 3: sources.bank.postgres: the environment variable UNSET is not set",
		`line 4: sources.bank: unknown key "tabels"; did you mean "tables"?`,
		"line 5: sources.bank.tables: expected a list",
		"line 6: sources.bank.snapshot: snapshot must be true, false or a list",
		`line 7: sources.bank.paused: "maybe" is neither true nor false`,
		"line 8: sources.bank: paused is already set on line 7",
		"line 9: sources.bank.slot: the value is missing",
		"line 10: sources.a/b: source name",
		`line 10: sources.a/b: unknown key "postgres"; put a space after the colon`,
		"line 11: sources.list: expected indented lines",
	} {
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("want %q and no password in:\n%v", want, err)
		}
	}
}

func TestPostgresAndTablesGoTogether(t *testing.T) {
	for want, g := range map[string]given{
		"--postgres needs --tables": {flags: []string{"--postgres=host=db"}},
		"--tables needs --postgres": {env: []string{"WEIR_TABLES=a"}},
		"rename this one":           {file: "postgres: host=db\ntables: [a]\nsources: {postgres: {postgres: host=db, tables: [b]}}"},
	} {
		if _, err := g.load(t); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%+v: got %v; want %q", g, err, want)
		}
	}
}

func TestMyBanksFileLoads(t *testing.T) {
	c := given{file: examples.MyBank, env: []string{"MYBANK_POSTGRES=postgres://db/bank"}}.mustLoad(t)
	if len(c.Sources) != 1 || len(c.Enrichers[0].Definition.Joins) != 3 || c.Alerts[0].Definition.Thresholds.Postgres != "postgres://db/bank" {
		t.Fatalf("got %+v", c)
	}
}

func TestScalarsMeanWhatTheirFieldsDo(t *testing.T) {
	c := given{file: `
enrichers:
  e: {input: a, output: b, joins: [{name: j, key: key, http: {url: "https://example.com/{key}"}, missing: null, retries: 0, timeout: 2s}]}
alerts:
  r: {input: b, customer: key, id: id, amount: value.a, currency: '"EUR"', default_threshold: 900000000000000.0010, window: 2d}
`}.mustLoad(t)
	join, rule := c.Enrichers[0].Definition.Joins[0], c.Alerts[0].Definition
	if join.Missing != enrich.MissingNull || *join.Retries != 0 || time.Duration(join.Timeout) != 2*time.Second {
		t.Errorf("got %+v", join)
	}
	if rule.DefaultThreshold != "900000000000000.0010" || time.Duration(rule.Window) != 48*time.Hour {
		t.Errorf("got %+v", rule)
	}
}
