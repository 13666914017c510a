package main

import (
	"fmt"
	"runtime/debug"

	"github.com/cordon/cordon/sdk"
)

// release is set by the linker in a release build.
var release string

func version() string {
	name := release
	if name == "" {
		name = "(devel)"
		if build, ok := debug.ReadBuildInfo(); ok && build.Main.Version != "" {
			name = build.Main.Version
		}
	}
	return fmt.Sprintf("%s, plugin protocol %d", name, sdk.ProtocolVersion)
}
