// Package version says which build of Rattan this is.
package version

import "runtime/debug"

// stamped is set by the linker, in packages and images.
var stamped string

// String returns the version of the package, or else the one that the Go tool gave the module.
func String() string {
	if stamped != "" {
		return stamped
	}
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" {
		return info.Main.Version
	}
	return "(devel)"
}
