package role_test

import (
	"fmt"
	"log"
	"os"
	"os/exec"

	"github.com/cordon/cordon/sdk/role"
)

const greeter role.Role = "greeter"

func init() {
	greeter.Run(func(args []string) error {
		_, err := fmt.Println("hello,", args[0])
		return err
	})
}

// A backend returns such a command line as its Launch.Argv.
func Example() {
	self, err := os.Executable()
	if err != nil {
		log.Fatal(err)
	}
	argv := greeter.Argv(self, "alice")
	output, err := exec.Command(argv[0], argv[1:]...).Output()
	if err != nil {
		log.Fatal(err)
	}
	fmt.Print(string(output))
	// Output: hello, alice
}
