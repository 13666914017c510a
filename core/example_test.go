package core_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"testing"

	"github.com/cordon/cordon/core"
	"github.com/cordon/cordon/core/config"
	"github.com/cordon/cordon/plugins/builtin"
)

// A program that embeds Cordon makes this call first in main.
func TestMain(m *testing.M) {
	builtin.Init()
	os.Exit(m.Run())
}

func Example() {
	scratch, err := os.MkdirTemp("/tmp", "example")
	if err != nil {
		log.Fatal(err)
	}
	defer os.RemoveAll(scratch) //nolint:errcheck
	host, err := core.Open(core.Options{
		Config:  config.Config{ProfileRoot: scratch + "/profiles"},
		Environ: []string{"HOME=" + scratch, "CORDON_RUNTIME_DIR=" + scratch + "/run"},
	})
	if err != nil {
		log.Fatal(err)
	}
	defer host.Close() //nolint:errcheck

	for _, user := range []string{"alice", "bob"} {
		sandbox, err := host.Start(context.Background(), core.Spec{User: user})
		if err != nil {
			log.Fatal(err)
		}
		output, err := sandbox.Command("sh", "-c", `echo "$CORDON_USER" >> notes && cat ../alice/notes`).Output()
		fmt.Printf("%s reads %q, status %d\n", user, output, core.ExitStatus(err))
	}
	// Output:
	// alice reads "alice\n", status 0
	// bob reads "", status 1
}
