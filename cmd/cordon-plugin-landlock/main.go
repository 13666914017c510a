// Command cordon-plugin-landlock is the built-in backend as an external plugin.
package main

import (
	landlock "github.com/cordon/cordon/plugin-landlock"
	"github.com/cordon/cordon/sdk"
)

func main() { sdk.Serve(landlock.New()) }
