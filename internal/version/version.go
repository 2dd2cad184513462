// Package version tells which release of Weir is running.
package version

import "runtime/debug"

// stamped is set by the release build, with -ldflags -X.
var stamped string

// String returns the version, such as "v0.1.0". Outside a release it is the one
// that the Go command derived from the module or the checkout, or else "dev".
func String() string {
	info, _ := debug.ReadBuildInfo()
	return choose(stamped, info)
}

func choose(stamped string, info *debug.BuildInfo) string {
	switch {
	case stamped != "":
		return stamped
	case info != nil && info.Main.Version != "" && info.Main.Version != "(devel)":
		return info.Main.Version
	}
	return "dev"
}
