package policy_test

import (
	"fmt"

	"github.com/cordon/cordon/sdk/policy"
)

// The deepest rule decides, whatever the order, and what no rule covers is closed.
func ExampleRules_Access() {
	rules := policy.NewRules(
		policy.Rule{Path: "/srv/app/deploy", Access: policy.Closed},
		policy.Rule{Path: "/srv/app", Access: policy.Write},
		policy.Rule{Path: "/srv/app/deploy/public", Access: policy.Read},
	)
	for _, path := range []string{"/srv/app/main.go", "/srv/app/deploy/key", "/srv/app/deploy/public/cert", "/srv/other"} {
		fmt.Println(path, rules.Access(path))
	}
	// Output:
	// /srv/app/main.go rw
	// /srv/app/deploy/key closed
	// /srv/app/deploy/public/cert ro
	// /srv/other closed
}
