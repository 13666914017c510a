package sdk_test

import (
	"fmt"

	"github.com/cordon/cordon/sdk"
)

// A backend reads its [plugin.NAME] options, and refuses those that it does not know.
func ExampleDecodeOptions() {
	type settings struct {
		Path string `json:"path"`
	}
	known, err := sdk.DecodeOptions[settings](sdk.Options(`{"path": "/opt/myjail"}`))
	fmt.Println(known.Path, err)
	_, err = sdk.DecodeOptions[settings](sdk.Options(`{"pth": "/opt/myjail"}`))
	fmt.Println(err != nil)
	// Output:
	// /opt/myjail <nil>
	// true
}
