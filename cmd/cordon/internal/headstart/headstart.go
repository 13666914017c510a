// Package headstart starts the plugin process of `cordon run` first of all, so
// that its start-up overlaps the host's.
package headstart

import (
	"os"

	"github.com/cordon/cordon/plugins/spawn"
)

func init() {
	if len(os.Args) > 1 && (os.Args[1] == "run" || len(os.Args) > 3 && os.Args[1] == "--config" && os.Args[3] == "run") {
		spawn.Early()
	}
}
