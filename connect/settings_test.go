package connect_test

import (
	"crypto/tls"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kfake"

	"github.com/eventweir/weir/client"
	"github.com/eventweir/weir/internal/testkafka"
	"github.com/eventweir/weir/internal/testweir"
)

func (w *weir) refuses(definition, code, detail string) {
	w.t.Helper()
	_, err := w.Connectors().Set(w.t.Context(), "refused", json.RawMessage(definition))
	if string(client.CodeOf(err)) != code || !strings.Contains(err.Error(), detail) || strings.Contains(err.Error(), "hunter2") {
		w.t.Errorf("%s\ngot %v, want %s with %q", definition, err, code, detail)
	}
}

func TestMistakesNameTheirField(t *testing.T) {
	t.Parallel()
	w := startLocal(t)
	page := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "{}") }))
	defer page.Close()
	far, host := w.remote(), strings.TrimPrefix(page.URL, "http://")
	mirror := func(fields string) string { return `{"mirror": {` + fields + `}}` }
	from := func(remote string) string { return mirror(`"topics": ["t"], "from": ` + remote) }
	for definition, detail := range map[string]string{
		`{}`:                         "give it one of these sections: ",
		mirror(`"topics": ["t"]`):    `mirror: give "from"`,
		mirror(`"from": ` + far):     "mirror.topics: name the topics",
		from(far + `, "to": ` + far): "mirror.to: one end",
		mirror(`"from": ` + far + ",\n" + `"topics": ["t", "a,b"]`):     "line 2: mirror.topics[1]",
		mirror(`"from": ` + far + `, "topics": [".*"]`):                 "not a regular expression",
		mirror(`"from": ` + far + `, "topics": ["__weir.audit"]`):       "mirror.topics[0]",
		from(far + `, "prefix": "eu/"`):                                 "mirror.prefix",
		from(far + `, "rename": {"t": "__weir.t"}`):                     "mirror.rename.t",
		from(far + `, "refresh": "1ms"`):                                "mirror.refresh",
		from(`{}`):                                                      `mirror.from: give either`,
		from(`{"weir": "` + host + `"}`):                                "mirror.from.weir: write a URL",
		from(`{"weir": "http://u:hunter2@` + host + `"}`):               "no user, password",
		from(`{"weir": "` + page.URL + `", "token": "Bearer hunter2"}`): `without "Bearer"`,
		from(`{"weir": "` + page.URL + `", "tls": {}}`):                 "not https",
		from(`{"kafka": ["PLAINTEXT://` + host + `"]}`):                 "mirror.from.kafka[0]",
		from(`{"kafka": ["` + host + `"], "tls": {"ca": "ca.pem"}}`):    "not the name of a file",
		from(`{"kafka": ["` + host + `"], "sasl": {"mechanism": "GSSAPI", "user": "u", "password": "hunter2"}}`): "use PLAIN",
	} {
		w.refuses(definition, "invalid_config", detail)
	}
	w.refuses(from(far), "unusable", "it is this Weir itself")
	w.refuses(from(`{"weir": "`+page.URL+`"}`), "unusable", "not that of a Weir")
	check(t, differs("connectors", len(must(w.Connectors().List(t.Context()))), 0))

	guarded := frontOf(t, testweir.Start(t))
	guarded.refuses(from(far), "invalid_config", "--push-allow 127.0.0.1/32")
	guarded.refuses(from(`{"kafka": ["`+host+`"]}`), "invalid_config", "--push-allow 127.0.0.1/32")
}

func TestTLSLoginsAndTheirSecrets(t *testing.T) {
	t.Parallel()
	const admin, password = "hunter2-of-the-administrator", "hunter2-of-kafka"
	source := startLocal(t, "--admin-token="+admin)
	source.use(admin)
	secure := httptest.NewTLSServer(source.front.Config.Handler)
	t.Cleanup(func() { secure.CloseClientConnections(); go secure.Close() })
	ca := must(json.Marshal(string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: secure.Certificate().Raw}))))
	k := testkafka.StartFake(t, kfake.TLS(&tls.Config{Certificates: secure.TLS.Certificates}), kfake.EnableSASL(), kfake.Superuser("SCRAM-SHA-512", "u", password))
	login := fmt.Sprintf(`{"kafka": [%q], "tls": {"ca": %s}, "sasl": {"mechanism": "scram-sha-512", "user": "u", "password": %q}}`, k.Brokers[0], ca, password)

	// A relay, declared in a file, copies from the Weir to Kafka, and reads that back.
	dir := t.TempDir()
	file := fmt.Sprintf("connectors:\n  in:\n    mirror:\n      from:\n        weir: %s\n        token: %s\n        tls: {ca: %s}\n      topics: [t]\n      refresh: 100ms\n", secure.URL, admin, ca)
	check(t, os.WriteFile(filepath.Join(dir, "weir.yaml"), []byte(file), 0o600))
	relay := frontOf(t, must(testweir.StartIn(t, dir, "--push-allow=127.0.0.1", "--config=weir.yaml")))
	source.create("t", 1)
	check(t, source.publish("t", events("e", 0, 3, 1), nil))
	must(relay.Connectors().Set(t.Context(), "out", json.RawMessage(`{"mirror": {"topics": ["t"], "refresh": "100ms", "to": `+login+`}}`)))
	out := relay.await("out", func(c client.Connector) bool { return c.Events == 3 })

	// What is shown can be sent back, and still logs in.
	must(relay.Connectors().Set(t.Context(), "out", out.Definition))
	must(relay.Connectors().Retry(t.Context(), "out"))
	check(t, source.publish("t", events("e", 3, 3, 1), nil))
	relay.await("out", func(c client.Connector) bool { return c.Events == 6 })

	relay.refuses(`{"mirror": {"topics": ["t"], "to": `+strings.Replace(login, password, "hunter2-wrong", 1)+`}}`, "unusable", "mirror.to: no answer from Kafka")
	relay.refuses(`{"mirror": {"topics": ["t"], "from": {"weir": "`+secure.URL+`"}}}`, "unusable", "certificate")
	relay.refuses(`{"mirror": {"topics": ["t"], "from": {"weir": "`+source.front.URL+`", "token": "hunter2-wrong-and-long"}}}`, "unusable", "the token is not valid")
	described := relay.run(nil, "connectors", "describe", "in")
	if !strings.Contains(described, "copying to t, lag 0") {
		t.Errorf("weir connectors describe:\n%s", described)
	}
	if shown := string(must(json.Marshal(must(relay.Connectors().List(t.Context()))))) + described + relay.server.Process().Stderr(); strings.Contains(shown, "hunter2") {
		t.Errorf("a secret is shown: %s", shown)
	}
}

func TestMirrorReachesOnlyItsTokensScopes(t *testing.T) {
	t.Parallel()
	const admin = "the-administrators-own-token"
	hub, edge := startLocal(t, "--admin-token="+admin), startLocal(t)
	hub.use(admin)
	_, token, err := hub.CreateToken(t.Context(), client.TokenSettings{Name: "edge", Scope: client.Scope{Publish: []string{"up.*"}, Consume: []string{"down.open", "up.closed", "closed"}}})
	check(t, err)
	scoped := &weir{front: hub.front, token: token}
	batch := events("e", 0, 3, 1)
	for at, topics := range map[*weir][]string{hub: {"down.open", "down.secret", "up.dropbox"}, edge: {"up.ready", "up.missing", "closed"}} {
		for _, topic := range topics {
			at.create(topic, 1)
			check(t, at.publish(topic, batch, nil))
		}
	}
	hub.create("up.ready", 1)
	hub.create("closed", 1)
	hub.seek("theirs", "down.open", map[int32]int64{0: 1})
	edge.mirror("down", "from", scoped, `"topics": ["down.*", "up.dropbox"], "groups": ["*"]`)
	edge.mirror("up", "to", scoped, `"topics": ["up.ready", "up.missing", "closed"]`)
	awaitIDs(t, edge, "down.open", batch)
	awaitIDs(t, hub, "up.ready", batch)
	edge.await("down", func(c client.Connector) bool {
		return strings.Contains(topicOf(c, "up.dropbox").Problem, "not in this token's scopes") && len(c.Mirror.Topics) == 2 && len(c.Mirror.Groups) == 0
	})
	edge.await("up", func(c client.Connector) bool {
		return strings.Contains(topicOf(c, "up.missing").Problem, "administrator") && strings.Contains(topicOf(c, "closed").Problem, "not in this token's scopes")
	})
	awaitIDs(t, edge, "up.dropbox")
	awaitIDs(t, hub, "closed")
}
