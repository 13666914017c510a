package seccomp_test

import (
	"fmt"

	"github.com/cordon/cordon/sdk/seccomp"
)

// The result is classic BPF, eight bytes an instruction, to pass in Launch.Files.
func ExampleFilter() {
	program, err := seccomp.Filter(seccomp.Options{})
	fmt.Println(len(program) > 0, len(program)%8, err)
	// Output: true 0 <nil>
}
