// Command cordon-plugin-seatbelt is the built-in backend as an external plugin.
package main

import (
	seatbelt "github.com/cordon/cordon/plugin-seatbelt"
	"github.com/cordon/cordon/sdk"
)

func main() { sdk.Serve(seatbelt.New()) }
