// Package role lets one binary start itself as a small helper process.
//
// Go initialises a package as soon as its imports are ready, in the order of
// import paths. A helper that calls Run from the init function of a package with
// few imports therefore starts before gRPC and the rest have initialised, which
// would cost more than the helper's own work. GODEBUG=inittrace=1 shows the order.
package role

import "os"

// Role names a helper. It travels as the first argument, since not every
// launcher can choose argv[0].
type Role string

// Argv is the command line that starts executable in this role.
func (r Role) Argv(executable string, args ...string) []string {
	return append([]string{executable, r.marker()}, args...)
}

// Active reports whether this process was started in this role.
func (r Role) Active() bool { return len(os.Args) > 1 && os.Args[1] == r.marker() }

// Run calls main and exits if this process was started in this role, and
// otherwise returns at once. An error is printed and gives status 125.
func (r Role) Run(main func(args []string) error) {
	if !r.Active() {
		return
	}
	switch err := main(os.Args[2:]); err.(type) { //nolint:errorlint // it is never wrapped
	case nil:
		os.Exit(0)
	case handOver:
		os.Args = err.(handOver) //nolint:errorlint
	default:
		_, _ = os.Stderr.WriteString(string(r) + ": " + err.Error() + "\n")
		os.Exit(125)
	}
}

// HandOver is what main returns to let this process go on as if it had been started
// with argv, which saves starting it again. The role in argv must be one whose
// package initialises later.
func HandOver(argv []string) error { return handOver(argv) }

type handOver []string

func (handOver) Error() string { return "the role was handed over" }

func (r Role) marker() string { return "__cordon-" + string(r) }
