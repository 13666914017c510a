// Package probe is the program that the conformance kit confines: it attempts
// what it is asked to, and says what came of it. It judges nothing.
//
// Any binary that links this package becomes the probe when started in [Role].
package probe

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"strconv"
	"strings"

	"github.com/cordon/cordon/sdk/role"
)

// Role starts the probe. Its first argument is one of the modes.
const Role role.Role = "probe"

// The modes.
const (
	// Serve sends one Reply, then answers each Call on standard input with another.
	Serve = "serve"
	// Once performs the Op that its arguments spell, and prints the outcome.
	Once = "once"
	// Echo copies standard input to standard output.
	Echo = "echo"
	// Mirror prints its quoted arguments, copies standard input to standard error,
	// and exits with MirrorStatus.
	Mirror = "mirror"
	// Shell runs its arguments as a foreground job, which it resumes when it stops.
	Shell = "shell"
	// Interactive reports what reaches it through its terminal.
	Interactive = "interactive"
)

// MirrorStatus is an exit status that no launcher gives by itself.
const MirrorStatus = 42

// Op names something that the probe can attempt.
type Op string

// Call is an Op with its arguments.
type Call struct {
	Op   Op
	Args []string
}

// On gives the call of op with these arguments.
func (op Op) On(args ...string) Call { return Call{op, args} }

func (c Call) String() string { return strings.Join(append([]string{string(c.Op)}, c.Args...), " ") }

// Reply is what came of a Call. Err is empty if it succeeded.
type Reply struct {
	Out string
	Err string
}

type operation func(args []string) (string, error)

func init() { Role.Run(run) }

func run(args []string) error {
	if len(args) == 0 {
		return errors.New("no mode given; this role is for `cordon backend check`")
	}
	switch mode, args := args[0], args[1:]; mode {
	case Serve:
		return serve()
	case Once:
		out, err := operations()[Op(args[0])](args[1:])
		fmt.Print(out)
		return err
	case Echo:
		_, err := io.Copy(os.Stdout, struct{ io.Reader }{os.Stdin}) // no splice, which would hold the pipe's lock
		return err
	case Mirror:
		fmt.Printf("%q", args)
		if _, err := io.Copy(os.Stderr, os.Stdin); err != nil {
			return err
		}
		os.Exit(MirrorStatus)
	case Shell:
		return runJob(args)
	case Interactive:
		return interact()
	}
	return fmt.Errorf("unknown mode %q", args[0])
}

func operations() map[Op]operation {
	all := fileOperations()
	for _, more := range []map[Op]operation{networkOperations(), processOperations(), terminalOperations(), systemOperations()} {
		maps.Copy(all, more)
	}
	return all
}

func serve() error {
	known, calls, replies := operations(), json.NewDecoder(os.Stdin), json.NewEncoder(os.Stdout)
	for reply := (Reply{}); ; {
		if err := replies.Encode(reply); err != nil {
			return err
		}
		var call Call
		if err := calls.Decode(&call); err == io.EOF {
			return nil
		} else if err != nil {
			return err
		}
		perform, ok := known[call.Op]
		if !ok {
			return fmt.Errorf("unknown operation %q", call.Op) // a Reply would pass for a refusal
		}
		out, err := perform(call.Args)
		if reply = (Reply{Out: out}); err != nil {
			reply.Err = err.Error()
		}
	}
}

// silent makes an operation of an action that has no output.
func silent(action func(args []string) error) operation {
	return func(args []string) (string, error) { return "", action(args) }
}

// number reads an argument that the kit wrote. No fallback is safe for a pid.
func number(arg string) int {
	n, err := strconv.Atoi(arg)
	if err != nil {
		panic(err)
	}
	return n
}
