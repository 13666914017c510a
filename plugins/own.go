package plugins

import (
	"bufio"
	"os"
	"strings"
	"sync/atomic"

	"github.com/cordon/cordon/plugins/spawn"
	"github.com/cordon/cordon/sdk"
)

// builtinStarter starts the binary that carries the built-in backends. Its
// variables go over standard input, so that it can be started before they are known.
type builtinStarter struct {
	executable string
	early      atomic.Pointer[spawn.Process]
}

func (b *builtinStarter) start(env []string) (process *spawn.Process, err error) {
	if process = b.early.Swap(nil); process == nil {
		if process, err = spawn.Start(b.executable, spawn.Builtin.Argv(b.executable), nil); err != nil {
			return nil, err
		}
	}
	// If it has died, the handshake says how.
	_, _ = process.Lifeline.WriteString(strings.Join(env, "\x00") + "\x00\x00")
	return process, nil
}

// discard ends an early process that was not needed.
func (b *builtinStarter) discard() {
	if process := b.early.Swap(nil); process != nil {
		process.Kill()
		process.Wait()
		process.Close()
	}
}

// ServeBuiltin serves backends and exits, if this process was started for that.
func ServeBuiltin(pick func(name string) sdk.Backend) {
	spawn.Builtin.Run(func([]string) error {
		for input := bufio.NewReader(os.Stdin); ; {
			variable, err := input.ReadString(0)
			if err != nil {
				return err
			}
			name, value, more := strings.Cut(strings.TrimSuffix(variable, "\x00"), "=")
			if !more {
				sdk.ServeNamed(pick)
				return nil
			}
			if err := os.Setenv(name, value); err != nil {
				return err
			}
		}
	})
}
