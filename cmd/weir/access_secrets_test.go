package main

import (
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"

	"github.com/eventweir/weir/internal/testpg"
	"github.com/eventweir/weir/internal/testredis"
	"github.com/eventweir/weir/internal/testweir"
)

// planted is in every secret that this file makes up.
const planted = "PLANTED"

var plantedSigningKey = base64.StdEncoding.EncodeToString([]byte(planted + "-signing-key-0123456789"))

// searcher calls a server, and fails the test on a secret in anything it is shown.
type searcher struct {
	t       *testing.T
	server  *testweir.Server
	secrets []string
}

func (s *searcher) search(where, text string) {
	s.t.Helper()
	for _, secret := range append(s.secrets, planted, plantedSigningKey) {
		if at := strings.Index(text, secret); at >= 0 {
			s.t.Errorf("%s shows a secret: %q", where, text[max(at-200, 0):min(at+60, len(text))])
		}
	}
}

// call returns the reply, which must have the status want unless that is 0.
func (s *searcher) call(token, line, body string, want int) string {
	s.t.Helper()
	method, target, _ := strings.Cut(line, " ")
	request, err := http.NewRequest(method, "http://"+s.server.Process().Addr+target, strings.NewReader(body))
	check(s.t, err)
	request.Header.Set("Authorization", "Bearer "+token)
	response, err := http.DefaultClient.Do(request)
	check(s.t, err)
	defer response.Body.Close()
	reply, err := io.ReadAll(response.Body)
	check(s.t, err)
	if profile, notGzip := gzip.NewReader(bytes.NewReader(reply)); notGzip == nil {
		reply, err = io.ReadAll(profile)
		check(s.t, err)
	}
	if want != 0 && response.StatusCode != want {
		s.t.Errorf("%s: got %d %.300s; want %d", line, response.StatusCode, reply, want)
	}
	s.search("the reply to "+line, fmt.Sprint(response.Header)+string(reply))
	return string(reply)
}

// hangingUp returns the address of a server that closes every connection.
func hangingUp(t *testing.T) string {
	server := httptest.NewUnstartedServer(nil)
	server.Config.ConnState = func(conn net.Conn, _ http.ConnState) { conn.Close() }
	server.Start()
	t.Cleanup(server.Close)
	return server.Listener.Addr().String()
}

func TestNoSecretAppearsInALogReplyMetricOrProfile(t *testing.T) {
	t.Parallel()
	redis, broken := testredis.Start(t, "--requirepass", planted+"-redis"), hangingUp(t)
	database, err := url.Parse(testpg.Shared(t).NewDatabase(t))
	check(t, err)
	testpg.Exec(t, database.String(), `CREATE TABLE a (id int PRIMARY KEY)`)
	database.User = url.UserPassword(database.User.Username(), planted+"-postgres")
	// Sent as written, these name a database that works, and three services that fail.
	fill := strings.NewReplacer(
		"$DB", database.String(), "$NODB", "postgres://weir:"+planted+"-postgres@"+broken+"/bank", "$BROKEN", broken,
		"$HOOK", "http://weir:"+planted+"-userinfo@"+broken+"/hook", "$KEY", "whsec_"+plantedSigningKey,
		"$SMTP", "smtp://weir:"+planted+"-smtp@"+broken,
		"$RULE", `"input": "in", "customer": "key", "id": "id", "amount": "value", "currency": "'EUR'", "default_threshold": "1"`).Replace
	dir := writeConfig(t, t.TempDir(), "%s", fill("sources:\n  down: {postgres: '$NODB', tables: [a]}\n"))
	server, err := testweir.StartIn(t, dir, "--log-level=debug", "--admin-token="+plantedAdminToken, "--push-allow=127.0.0.1",
		"--redis=redis://:"+planted+"-redis@"+redis.Addr())
	check(t, err)
	server.SetToken(plantedAdminToken)
	issued := issueToken(t, server, "in")
	s := &searcher{t: t, server: server, secrets: []string{issued[len("weir_"):]}}
	admin := func(line, body string, want int) string {
		t.Helper()
		return s.call(plantedAdminToken, line, fill(body), want)
	}

	admin("PUT /v1/sources/up", `{"postgres": "$DB", "tables": ["a"]}`, 201)
	admin("PUT /v1/topics/hooks", `{"webhook": {"verify": "standard", "secret": "$KEY"}}`, 201)
	admin("PUT /v1/groups/pushed", `{"topics": ["in"], "max_attempts": 1, "push": {"url": "$HOOK", "secret": "$KEY"}}`, 201)
	admin("PUT /v1/alerts/told", `{$RULE, "webhook": {"url": "$HOOK", "secret": "$KEY"},
		"email": {"smtp": "$SMTP", "from": "bank@example.com", "to": "'ann@example.com'"}}`, 201)
	admin("PUT /v1/enrichers/joined", `{"input": "in", "output": "out", "joins": [
		{"name": "j", "key": "key", "retries": 0, "http": {"url": "$HOOK/{key}", "headers": {"X-Key": "PLANTED-header"}}}]}`, 201)
	s.call(issued, "POST /v1/topics/in/events", `{"id": "1", "key": "ann", "value": 5}`, 200)

	for _, mistake := range [][2]string{
		{"PUT /v1/sources/bad", `{"postgres": "$NODB", "tables": ["a"]}`},
		{"PUT /v1/sources/bad?dry_run=true", `{"postgres": "$DB", "tables": ["absent"]}`},
		{"PUT /v1/sources/bad", `{"postgres": "postgres://weir:PLANTED%@$BROKEN/bank", "tables": ["a"]}`},
		{"PUT /v1/sources/bad", `{"postgres": "postgres://weir:PLANTED/x@$BROKEN/bank", "tables": ["a"]}`},
		{"PUT /v1/sources/bad", `{"postgres": "host=127.0.0.1 port=none password = 'PLANTED", "tables": ["a"]}`},
		{"PUT /v1/sources/bad", `{"postgres": "$NODB" "tables": ["a"]}`},
		{"PUT /v1/topics/bad", `{"webhook": {"verify": "standard", "secret": "PLANTED!"}}`},
		{"PUT /v1/topics/bad", `{"webhook": {"verify": "github", "secret": "PLANTED\x"}}`},
		{"PUT /v1/groups/bad", `{"topics": ["in"], "push": {"url": "$HOOK", "secret": "PLANTED!"}}`},
		{"PUT /v1/groups/bad", `{"topics": ["in"], "push": {"url": "ftp://weir:PLANTED@$BROKEN"}}`},
		{"PUT /v1/groups/bad", `{"topics": ["in"], "push": {"url": "http://weir:PLANTED%@$BROKEN"}}`},
		{"PUT /v1/alerts/bad", `{$RULE, "email": {"smtp": "smtp://weir:PLANTED%@$BROKEN", "from": "a@example.com", "to": "key"}}`},
		{"PUT /v1/alerts/bad", `{$RULE, "thresholds": {"postgres": "$NODB", "table": "t"}}`},
		{"PUT /v1/enrichers/bad", `{"input": "in", "output": "o", "joins": [{"name": "j", "key": "key", "sql": {"postgres": "$NODB", "query": "SELECT $1"}}]}`},
		{"PUT /v1/enrichers/bad", `{"input": "in", "output": "o", "joins": [{"name": "j", "key": "key", "http": {"url": "http://weir:PLANTED%@$BROKEN/{key}"}}]}`},
		{"POST /v1/topics/hooks/raw", `{}`},
		{"DELETE /v1/tokens/" + issued, ""},
		{"DELETE /v1/tokens/" + plantedAdminToken, ""},
		{"GET /v1/groups/pushed/poll?access_token=" + issued, ""},
		{"GET /debug/pprof/cmdline", ""},
	} {
		if reply := admin(mistake[0], mistake[1], 0); !strings.Contains(reply, `"detail"`) && !strings.Contains(reply, `"state"`) {
			t.Errorf("%s met no failure: %s", mistake, reply)
		}
	}
	s.call(plantedAdminToken+"x", "GET /v1/topics", "", 401)
	s.call(issued, "DELETE /v1/tokens/"+issued, "", 403)
	for _, failure := range [][2]string{
		{"GET /v1/sources/down", `"last_error"`},
		{"GET /v1/alerts/told", `"last_error"`},
		{"GET /v1/enrichers/joined", `"last_error"`},
		{"GET /v1/topics/pushed.dead/partitions/0/events", "weir_dead_reason"},
	} {
		waitFor(t, "a failure in "+failure[0], func() bool { return strings.Contains(admin(failure[0], "", 0), failure[1]) })
	}
	redis.Kill()
	s.call(issued, "POST /v1/topics/in/events", `{"id": "2", "value": 5}`, 503)

	for _, path := range strings.Fields(`/v1/identity /v1/tokens /v1/audit /v1/sources /v1/enrichers /v1/alerts /v1/topics/hooks
		/v1/groups/pushed /metrics /readyz /debug/pprof/ /debug/pprof/heap /debug/pprof/goroutine?debug=2`) {
		admin("GET "+path, "", 200)
	}
	admin("DELETE /v1/sources/up", "", 204)
	check(t, server.Process().Stop())
	s.search("the log", server.Process().Stderr())
	s.search("the greeting", server.Process().Stdout())
}

func TestNoSecretAppearsInHelpOrInARefusalToStart(t *testing.T) {
	t.Parallel()
	s, broken := &searcher{t: t}, hangingUp(t)
	for _, flags := range []string{
		"--help", "--admin-token=PLANTED", "--admin-tokn=PLANTED", "-admin-token=PLANTED", "--admin-token= PLANTED",
		"--redis=redis://:PLANTED%@" + broken, "--redis=redis://:PLANTED@" + broken + "/none", "--oidc-issuer=http://weir:PLANTED@" + broken,
		"--postgres=postgres://weir:PLANTED%@" + broken + " --tables=a", "--tls-cert=absent --tls-key=-----BEGIN\nPLANTED",
	} {
		cmd := testweir.Command(testweir.Binary(t), t.TempDir(), strings.Split(flags, " ")...)
		cmd.Env = append(cmd.Env, "WEIR_ADMIN_TOKEN="+plantedAdminToken)
		p, err := testweir.Launch(cmd)
		if err == nil {
			p.Kill()
			t.Fatalf("%s: started", flags)
		}
		s.search(flags, err.Error()+fmt.Sprint(cmd.Stdout))
	}
}
