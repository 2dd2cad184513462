package api

import (
	"strings"
	"testing"

	"github.com/go-json-experiment/json"

	"github.com/eventweir/weir/alerts"
	"github.com/eventweir/weir/alerts/enrich"
	"github.com/eventweir/weir/broker"
	"github.com/eventweir/weir/connect"
)

// resend edits a definition as a reply shows it. It expects a refusal of field or, with none, the secret to be kept.
func resend[D definition[D]](t *testing.T, stored, from, to, field string) {
	t.Helper()
	previous := must(decodeDefinition[D]([]byte(stored), nil))
	shown := must(json.Marshal(previous.Redacted()))
	equal(t, strings.Contains(string(shown), from), true)
	next, err := decodeDefinition([]byte(strings.Replace(string(shown), from, to, 1)), &previous)
	if field == "" && (err != nil || !strings.Contains(string(must(json.Marshal(next))), "hunter2")) {
		t.Errorf("with %s, the secret was not kept: %v", to, err)
	} else if field != "" && (broker.CodeOf(err) != broker.CodeInvalidConfig || !strings.HasPrefix(err.Error(), field+":")) {
		t.Errorf("with %s, got %v; want a refusal of %s", to, err, field)
	}
	_, err = decodeDefinition[D](shown, nil) // as when it is copied to another name
	equal(t, broker.CodeOf(err), broker.CodeInvalidConfig)
}

func TestStandInIsNeitherStoredNorRestoredForAnotherHost(t *testing.T) {
	const (
		postgres = `{"postgres": {"topics": ["t"], "url": "postgres://u:hunter2@old/db", "table": "orders"}}`
		search   = `{"search": {"topics": ["t"], "url": "https://old/a", "user": "u", "password": "hunter2", "filter": "true"}}`
		weir     = `{"mirror": {"from": {"weir": "https://old", "token": "hunter2"}}}`
		kafka    = `{"mirror": {"to": {"kafka": ["old:9092"], "sasl": {"user": "u", "password": "hunter2"}}}}`
		join     = `{"joins": [{"name": "j", "http": {"url": "https://old/a", "headers": {"Key": "hunter2"}}}]}`
		sqlJoin  = `{"joins": [{"name": "j", "sql": {"postgres": "postgres://u:hunter2@old/db", "query": "select $1"}}]}`
		table    = `{"thresholds": {"postgres": "postgres://u:hunter2@old/db", "table": "limits"}}`
		webhook  = `{"webhook": {"url": "https://old/a", "secret": "hunter2"}}`
	)
	resend[connect.Definition](t, postgres, "old", "new", "postgres.url")
	resend[connect.Definition](t, postgres, "orders", "sales", "")
	resend[connect.Definition](t, search, "old", "new", "search.password")
	resend[connect.Definition](t, search, "https", "http", "search.password")
	resend[connect.Definition](t, search, "/a", "/b", "")
	resend[connect.Definition](t, search, `"true"`, `"key != 'xxxxx'"`, "")
	resend[connect.Definition](t, weir, "old", "new", "mirror.from.token")
	resend[connect.Definition](t, kafka, "old", "new", "mirror.to.sasl.password")
	resend[enrich.Definition](t, join, "old", "new", "joins.0.http.headers.Key")
	resend[enrich.Definition](t, join, "/a", "/b", "")
	resend[enrich.Definition](t, sqlJoin, "u:xxxxx@old", "u:xxxxx@new", "joins.0.sql.postgres")
	resend[alerts.Definition](t, table, "u:xxxxx@old", "u:xxxxx@new", "thresholds.postgres")
	resend[alerts.Definition](t, table, "limits", "caps", "")
	resend[alerts.Definition](t, webhook, "old", "new", "webhook.secret")
	resend[alerts.Definition](t, webhook, "old", "old/b", "")
}
