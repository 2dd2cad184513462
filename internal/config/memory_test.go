package config

import (
	"reflect"
	"strings"
	"testing"
)

func TestLimitsFollowMaxMemoryUnlessTheyAreGiven(t *testing.T) {
	if c := (given{}).mustLoad(t); !reflect.DeepEqual(c, Defaults()) {
		t.Errorf("the documented defaults are not those of the default --max-memory: %+v", c)
	}
	c := given{file: "max_reply_memory: 1MiB", flags: []string{"--max-memory=256MiB"}}.mustLoad(t)
	if c.MaxReplyBytes != 1<<20 || c.MaxInFlightBytes != 32<<20 || c.DedupMemoryBytes != 32<<20 ||
		c.MaxConnections != 2048 || c.MaxRequestBytes != 8<<20 || c.MaxRequestEvents != 32768 || c.Warnings != nil {
		t.Errorf("got %+v", c)
	}
	c = given{flags: []string{"--dedup-memory=4GiB"}}.mustLoad(t)
	if len(c.Warnings) != 1 || !strings.Contains(c.Warnings[0], "more than --max-memory") {
		t.Errorf("warnings: %q", c.Warnings)
	}
}
