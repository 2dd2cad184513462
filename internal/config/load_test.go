package config

import (
	"encoding/binary"
	"log/slog"
	"net/netip"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"
	"unicode/utf16"

	"github.com/spf13/pflag"

	"github.com/eventweir/weir/broker"
)

// given is what a user gave: weir.yaml's content, variables and flags.
type given struct {
	file       string
	env, flags []string
}

func (g given) load(t *testing.T) (*Config, error) {
	t.Helper()
	t.Chdir(t.TempDir())
	if g.file != "" {
		if err := os.WriteFile(defaultFile, []byte(g.file), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	flags := pflag.NewFlagSet("serve", pflag.ContinueOnError)
	AddFlags(flags)
	if err := flags.Parse(g.flags); err != nil {
		return nil, ExplainFlagError(flags, err)
	}
	return Load(flags, g.env)
}

func (g given) mustLoad(t *testing.T) *Config {
	t.Helper()
	c, err := g.load(t)
	if err != nil {
		t.Fatalf("%+q: %v", g, err)
	}
	return c
}

func TestFlagOverridesVariableOverridesFileOverridesDefault(t *testing.T) {
	c := given{
		file:  "max_topics: 1\nmax_groups: 1\nmax_members: 1\ninsecure: true",
		env:   []string{"WEIR_MAX_TOPICS=2", "WEIR_MAX_GROUPS=2", "WEIR_MAX_MEMBERS="},
		flags: []string{"--max-topics", "3", "--insecure=false"},
	}.mustLoad(t)
	want := Defaults()
	want.MaxTopics, want.MaxGroups, want.MaxMembers, want.File = 3, 2, 1, defaultFile
	if !reflect.DeepEqual(c, want) {
		t.Fatalf("got  %+v\nwant %+v", c, want)
	}
}

func TestEverySettingIsAFlagAVariableAndAKeyForAFieldOfItsOwn(t *testing.T) {
	samples := map[string]string{
		"address": "127.0.0.1:1", "directory": "elsewhere", "file": "cpu.pprof", "url": "redis://127.0.0.1:1",
		"count": "7", "size": "200MiB", "duration": "7s", "codec": "lz4", "level": "warn", "format": "json",
		networksKind: "10.0.0.0/8", originsKind: "https://app.example.com", "secret": "0123456789abcdef", "name": "other",
		namesKind: "one,two",
	}
	seen := []*Config{Defaults()}
	for _, s := range Defaults().settings() {
		if slices.Contains([]string{"postgres", "tables", "tls-cert", "tls-key", "oidc-issuer", "oidc-audience"}, s.flag) {
			continue // each loads only with the other of its pair
		}
		if strings.HasPrefix(s.flag, "kafka") && s.flag != "kafka-listen" || strings.HasPrefix(s.flag, "peer-") {
			continue // each loads only with others
		}
		text := samples[s.value.kind]
		if s.value.kind == booleanKind {
			text = map[string]string{"true": "false", "false": "true"}[s.value.initial]
		}
		byFlag := given{flags: []string{"--" + s.flag + "=" + text}}.mustLoad(t)
		if slices.ContainsFunc(seen, func(c *Config) bool { return reflect.DeepEqual(c, byFlag) }) {
			t.Errorf("--%s=%s changes nothing, or another setting's field", s.flag, text)
		}
		seen = append(seen, byFlag)
		for _, g := range []given{
			{env: []string{variableFor(s.flag) + "=" + text}},
			{file: keyFor(s.flag) + ": " + text},
			{file: s.flag + ": " + text},
		} {
			c := g.mustLoad(t)
			if c.File = ""; !reflect.DeepEqual(c, byFlag) {
				t.Errorf("%+q gives %+v, but the flag gives %+v", g, c, byFlag)
			}
		}
	}
}

func TestAListIsCommasARepeatedFlagOrASequence(t *testing.T) {
	want := []netip.Prefix{netip.MustParsePrefix("10.0.0.0/8"), netip.MustParsePrefix("::1/128")}
	for _, g := range []given{
		{flags: []string{"--push-allow=10.1.2.3/8", "--push-allow=::1"}, env: []string{"WEIR_PUSH_ALLOW=192.168.0.0/16"}},
		{env: []string{"WEIR_PUSH_ALLOW=10.0.0.0/8, ::1"}},
		{file: "push_allow:\n  - 10.0.0.0/8\n  - ::1"},
	} {
		if got := g.mustLoad(t).PushAllow; !slices.Equal(got, want) {
			t.Errorf("%+q gives %v", g, got)
		}
	}
}

func TestANamedFileReplacesTheDefaultOne(t *testing.T) {
	other := t.TempDir() + "/other.yaml"
	if err := os.WriteFile(other, []byte("retention: forever"), 0o600); err != nil {
		t.Fatal(err)
	}
	for _, g := range []given{
		{file: "partitions: 9", env: []string{"WEIR_CONFIG=" + other}},
		{file: "partitions: 9", env: []string{"WEIR_CONFIG=missing.yaml"}, flags: []string{"--config", other}},
	} {
		if c := g.mustLoad(t); c.Topic.Retention != broker.Forever || c.Topic.Partitions == 9 {
			t.Errorf("%+q gives %+v", g, c.Topic)
		}
	}
}

func TestVariablesExpandInTheFileOnlyAndOnlyOnce(t *testing.T) {
	env := []string{"A=x: #${B}\ninsecure: true", "B=b"}
	c := given{file: "# ${UNSET}\ndata: ${A}/${B}/$${B}/$B", env: env, flags: []string{"--cpu-profile=${B}"}}.mustLoad(t)
	if c.Data != "x: #${B}\ninsecure: true/b/${B}/$B" || c.Insecure || c.CPUProfile != "${B}" {
		t.Fatalf("got %+v", c)
	}
}

func TestFilesReadTheSameHoweverTheyWereSaved(t *testing.T) {
	const clean = "# Weir\ndata: ./données\n\ndedup_window: 2d\nauto_create: no\nlog_level: DEBUG\n"
	want := Defaults()
	want.Data, want.Topic.DedupWindow, want.AutoCreate, want.LogLevel, want.File = "./données", 48*time.Hour, false, slog.LevelDebug, defaultFile

	windows := "\ufeff" + strings.ReplaceAll(clean, "\n", "\r\n")
	inUTF16 := func(order binary.AppendByteOrder) string {
		var content []byte
		for _, unit := range utf16.Encode([]rune(windows)) {
			content = order.AppendUint16(content, unit)
		}
		return string(content)
	}
	for name, file := range map[string]string{
		"clean": clean, "BOM and CRLF": windows, "CR": strings.ReplaceAll(clean, "\n", "\r"),
		"UTF-16LE": inUTF16(binary.LittleEndian), "UTF-16BE": inUTF16(binary.BigEndian),
		"document markers": "---\n" + clean + "---\n",
		"JSON":             `{"data": "./données", "dedup_window": "2d", "auto_create": false, "log_level": "debug"}`,
	} {
		if c := (given{file: file}).mustLoad(t); !reflect.DeepEqual(c, want) {
			t.Errorf("%s: got %+v", name, c)
		}
	}
}

func TestMistakesAreReportedWithPlaceAndRemedy(t *testing.T) {
	for _, c := range []struct {
		given
		want string
	}{
		{given{file: "data: d\nlistne: x"}, `weir.yaml: line 2: unknown key "listne"; did you mean "listen"?`},
		{given{file: "autoCreate: true"}, `did you mean "auto_create"?`},
		{given{file: "colour: blue"}, `unknown key "colour"; "weir serve --help"`},
		{given{file: "\nretention: 7"}, `weir.yaml: line 2: retention: "7" has no unit`},
		{given{file: "segment_bytes: 1"}, "line 1: segment_bytes: segment_bytes is 1; it must be from"},
		{given{file: "auto_create: no\nauto-create: no"}, "line 2: auto-create is already set on line 1"},
		{given{file: "data: d\nredis: ${URL}"}, "line 2: redis: the environment variable URL is not set"},
		{given{file: "data: ${DIR:-d}"}, `line 1: data: "${" must begin a reference`},
		{given{file: "data:"}, "line 1: data: the value is missing"},
		{given{file: "data: [a]"}, "line 1: data: expected one value"},
		{given{file: "data=d"}, `line 1: expected "key: value"`},
		{given{file: "data: d\n\tlisten: x"}, "weir.yaml: line 2: "},
		{given{file: "```yaml\ndata: d"}, "weir.yaml: line 1: found character"},
		{given{file: "data: d\nredis: *cache\ninsecure: no"}, "weir.yaml: line 2: unknown anchor"},
		{given{file: "data: d\n---\ninsecure: no"}, "line 3: a second YAML document"},
		{given{file: "\ndata: donn\xe9es"}, "line 2 is not UTF-8"},
		{given{env: []string{"WEIR_INSECURE=maybe"}}, `WEIR_INSECURE: "maybe" is neither true nor false`},
		{given{flags: []string{"--config=missing.yaml"}}, "missing.yaml: no such file"},
		{given{flags: []string{"--partitons=1"}}, "did you mean --partitions?"},
		{given{flags: []string{"--partitions=0"}}, `--partitions: "0" is not a whole number from 1`},
		{given{flags: []string{"--max-request-bytes=0"}}, "too small"},
		{given{flags: []string{"--read-timeout=0s"}}, "cannot be turned off"},
		{given{flags: []string{"--log-format=xml"}}, "not one of text, json"},
		{given{flags: []string{"--push-allow=localhost"}}, `--push-allow: "localhost" is not a range such as`},
		{given{flags: []string{"--data="}}, "name a directory"},
		{given{flags: []string{"--listen=8080"}}, `such as "127.0.0.1:8080"`},
		{given{flags: []string{"--listen=localhost:80800"}}, "a port from 0 to 65535"},
		{given{flags: []string{"--listen=:8080"}}, "use --listen 127.0.0.1:8080, or add --insecure"},
	} {
		if _, err := c.load(t); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%+q:\ngot  %v\nwant %s", c.given, err, c.want)
		}
	}
}

func TestErrorsDoNotRepeatARedisPassword(t *testing.T) {
	for _, g := range []given{
		{flags: []string{"--redis=redis://:hunter2%@localhost"}},
		{env: []string{"WEIR_REDIS=user:hunter2@localhost"}},
		{file: "redis:redis://:hunter2@localhost"},
		{file: "redis: redis://:hunter2${@localhost"},
	} {
		if _, err := g.load(t); err == nil || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%+q: got %v", g, err)
		}
	}
}

func TestOnlyMisspeltVariablesAreWarnedOf(t *testing.T) {
	c := given{env: []string{"WEIR_LISTN=x", "WEIR_DATA=d", "WEIR_CONFIG=", "WEIR_PORT=1", "WEIR_SERVICE_HOST=x", "DATE=x"}}.mustLoad(t)
	if want := []string{"WEIR_LISTN is not a setting and is ignored; did you mean WEIR_LISTEN?"}; !slices.Equal(c.Warnings, want) {
		t.Fatalf("got %q", c.Warnings)
	}
}

func TestOnlyLoopbackIsServedWithoutInsecure(t *testing.T) {
	for address, loopback := range map[string]bool{
		"127.0.0.1:8080": true, "127.9.9.9:0": true, "[::1]:8080": true, "[::ffff:127.0.0.1]:80": true, "LocalHost:80": true,
		":8080": false, "0.0.0.0:8080": false, "[::]:8080": false, "192.0.2.1:8080": false,
		"localhost.example:80": false, "127.0.0.1.example:80": false,
	} {
		if err := (&Config{Listen: address, Insecure: false}).checkAccess(); (err == nil) != loopback {
			t.Errorf("%s: got %v", address, err)
		}
		if err := (&Config{Listen: address, Insecure: true}).checkAccess(); err != nil {
			t.Errorf("%s with --insecure: %v", address, err)
		}
	}
}
