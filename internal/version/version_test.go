package version

import (
	"runtime/debug"
	"testing"
)

func TestTheStampOverridesTheModulesVersion(t *testing.T) {
	built := func(version string) *debug.BuildInfo { return &debug.BuildInfo{Main: debug.Module{Version: version}} }
	for _, c := range []struct {
		stamped string
		info    *debug.BuildInfo
		want    string
	}{
		{"v1.2.3", built("v1.0.0"), "v1.2.3"},
		{"", built("v1.0.0"), "v1.0.0"},
		{"", built("(devel)"), "dev"},
		{"", built(""), "dev"},
		{"", nil, "dev"},
	} {
		if got := choose(c.stamped, c.info); got != c.want {
			t.Errorf("choose(%q, %v) = %q, want %q", c.stamped, c.info, got, c.want)
		}
	}
}
