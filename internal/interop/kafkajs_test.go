package interop

import (
	"encoding/json"
	"os"
	"path/filepath"
	"testing"
)

var kafkaJS = client{
	name: "kafkajs", produce: produceWithJS, consume: consumeWithJS,
	codecs: []string{"none", "gzip"}, setsTime: true, aborts: true, sendsOffsets: true,
}

// nodeArgs calls a function of a script in testdata, with the libraries that install-test-tools.sh put in the cache.
func nodeArgs(t *testing.T, script, function string, args ...any) []string {
	cache := os.Getenv("XDG_CACHE_HOME")
	if cache == "" {
		cache = filepath.Join(os.Getenv("HOME"), ".cache")
	}
	encoded, err := json.Marshal(args)
	must(t, err)
	return []string{"NODE_PATH=" + filepath.Join(cache, "weir/kafkajs/node_modules"), "node", "testdata/call.js", script, function, string(encoded)}
}

func callJS[Result any](t *testing.T, script, function string, args ...any) (result Result, _ error) {
	output, err := run(t, nil, "env", nodeArgs(t, script, function, args...)...)
	if err != nil {
		return result, err
	}
	return result, json.Unmarshal(output, &result)
}

func produceWithJS(t *testing.T, to target, s sending) error {
	_, err := callJS[struct{}](t, "kafka", "produce", to, s)
	return err
}

func consumeWithJS(t *testing.T, to target, group, topic string, got func(record)) (stop func()) {
	return follow(t, func(line []byte) error {
		var r *record // null once it has stopped
		err := json.Unmarshal(line, &r)
		if r != nil {
			got(*r)
		}
		return err
	}, "env", nodeArgs(t, "kafka", "consume", to, group, topic)...)
}

func administerWithJS(t *testing.T, to target, topic, group string) administered {
	a, err := callJS[administered](t, "kafka", "administer", to, topic, group)
	must(t, err)
	return a
}
