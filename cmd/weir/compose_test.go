package main

import (
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"

	"github.com/eventweir/weir/internal/pgserver"
	"github.com/eventweir/weir/internal/testpg"
	"github.com/eventweir/weir/internal/testredis"
	"github.com/eventweir/weir/internal/testweir"
)

type composeService struct {
	Command     []string
	Environment map[string]string
	Ports       []string
	Healthcheck struct{ Test []string }
}

const composeToken = "0123456789abcdef0123456789abcdef"

// readCompose returns the services of docker-compose.yml, with composeToken and every other variable at its default.
func readCompose(t *testing.T) map[string]composeService {
	t.Helper()
	content, err := os.ReadFile("../../docker-compose.yml")
	check(t, err)
	content = regexp.MustCompile(`\$\{WEIR_ADMIN_TOKEN:\?.*?\}`).ReplaceAll(content, []byte(composeToken))
	var file struct{ Services map[string]composeService }
	check(t, yaml.Unmarshal(regexp.MustCompile(`\$\{\w+:-(.*?)\}`).ReplaceAll(content, []byte("$1")), &file))
	return file.Services
}

// relocate swaps the containers' addresses and paths for the test's. Each must
// occur, lest a command reach whatever runs on this machine's default ports.
func relocate(t *testing.T, words []string, fromTo ...string) []string {
	t.Helper()
	words = slices.Clone(words)
	for pair := range slices.Chunk(fromTo, 2) {
		i := slices.IndexFunc(words, func(word string) bool { return strings.Contains(word, pair[0]) })
		if i < 0 {
			t.Fatalf("%q does not mention %s", words, pair[0])
		}
		words[i] = strings.Replace(words[i], pair[0], pair[1], 1)
	}
	return words
}

func (s composeService) environ() (variables []string) {
	for name, value := range s.Environment {
		variables = append(variables, name+"="+value)
	}
	return variables
}

func (s composeService) requireHealthy(t *testing.T, fromTo ...string) {
	t.Helper()
	words := relocate(t, s.Healthcheck.Test[1:], fromTo...)
	if output, err := exec.Command(words[0], words[1:]...).CombinedOutput(); err != nil {
		t.Fatalf("%q: %v\n%s", words, err, output)
	}
}

// startAsPostgres does what the postgres image does with a service's settings.
func (s composeService) startAsPostgres(t *testing.T) (addr, dsn string) {
	t.Helper()
	settings := []string{"wal_level=replica", "max_replication_slots=10", "max_wal_senders=10"} // Postgres's defaults
	for option := range slices.Chunk(s.Command[1:], 2) {
		settings = append(settings, option[1])
	}
	server, err := pgserver.Start(t.Context(), pgserver.Options{Settings: settings, Password: s.Environment["POSTGRES_PASSWORD"]})
	check(t, err)
	t.Cleanup(func() { check(t, server.Close()) })
	testpg.Exec(t, server.DSN("postgres"), "CREATE DATABASE "+s.Environment["POSTGRES_DB"])
	_, port, _ := net.SplitHostPort(server.Addr())
	s.requireHealthy(t, "5432", port, "pg_isready", server.Bin("pg_isready"))
	return server.Addr(), server.DSN(s.Environment["POSTGRES_DB"])
}

func TestComposePublishesOnLoopbackOnly(t *testing.T) {
	t.Parallel()
	for name, service := range readCompose(t) {
		for _, port := range service.Ports {
			if !strings.HasPrefix(port, "127.0.0.1:") {
				t.Errorf("%s publishes %s", name, port)
			}
		}
	}
}

func TestComposesCommandsAndSettingsRaiseAnAlert(t *testing.T) {
	t.Parallel()
	services := readCompose(t)
	postgresAddr, dsn := services["postgres"].startAsPostgres(t)
	redis := testredis.Start(t, services["redis"].Command[1:]...)
	services["redis"].requireHealthy(t, "127.0.0.1:6379", redis.Addr())

	migrate := exec.Command(testweir.Binary(t), services["migrate"].Command...)
	migrate.Env = relocate(t, services["migrate"].environ(), "@postgres:5432", "@"+postgresAddr)
	if output, err := migrate.CombinedOutput(); err != nil {
		t.Fatalf("migrate: %v\n%s", err, output)
	}

	examples, err := filepath.Abs("../../examples")
	check(t, err)
	serve := exec.Command(testweir.Binary(t), relocate(t, services["weir"].Command, "/etc/weir", examples)...)
	serve.Dir = t.TempDir()
	serve.Env = relocate(t, services["weir"].environ(),
		"@postgres:5432", "@"+postgresAddr, "//redis:6379", "//"+redis.Addr(), "0.0.0.0:8080", "127.0.0.1:0")
	weir, err := testweir.Launch(serve)
	check(t, err)
	t.Cleanup(weir.Kill)
	services["weir"].requireHealthy(t, "127.0.0.1:8080", weir.Addr)

	awaitReply := func(token, path, text string) {
		t.Helper()
		waitFor(t, text+" from "+path, func() bool {
			body, err := exec.Command("curl", "--silent", "--oauth2-bearer", token, weir.Addr+path).Output()
			check(t, err)
			return strings.Contains(string(body), text)
		})
	}
	awaitReply("guess", "/v1/sources/bank", `"unauthorized"`)
	awaitReply(composeToken, "/v1/sources/bank", `"streaming"`)
	testpg.Exec(t, dsn, documentedSQL(t))
	awaitReply(composeToken, "/v1/customers/1/alerts", `"-900.0000"`)
	check(t, weir.Stop())
}

// documentedSQL returns what docs/deployment.md has its reader send to psql.
func documentedSQL(t *testing.T) string {
	t.Helper()
	page, err := os.ReadFile("../../docs/deployment.md")
	check(t, err)
	_, rest, _ := strings.Cut(string(page), "<<'SQL'\n")
	sql, _, _ := strings.Cut(rest, "\nSQL\n")
	return sql
}
