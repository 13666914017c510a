// Command cordon-plugin-bwrap is the built-in backend as an external plugin.
package main

import (
	bwrap "github.com/cordon/cordon/plugin-bwrap"
	"github.com/cordon/cordon/sdk"
)

func main() { sdk.Serve(bwrap.New()) }
