// Package standby is Cordon's binary, started before it is known which launcher it
// will be. Starting a Go program takes as long as resolving a policy and preparing
// its launch, so the two can overlap.
//
// It must initialise before any launcher, and so imports little (see sdk/role).
package standby

import (
	"errors"
	"io"
	"os"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/core/internal/guest/wire"
	"github.com/cordon/cordon/sdk/role"
)

// Role takes no arguments, and the descriptors that Inherited lists.
const Role role.Role = "launcher"

// MaxFiles is how many descriptors a launcher can be given, from 3 on.
const MaxFiles = 4

const (
	firstFD  = 3
	ordersFD = firstFD + MaxFiles
)

// Inherited lists the process's descriptors from 3 on, given its end of a socket. The
// copies keep the Go runtime from taking the numbers that the launcher will need.
func Inherited(orders *os.File) []*os.File { return slices.Repeat([]*os.File{orders}, MaxFiles+1) }

// Order makes the process go on as if it had been started with argv and files.
func Order(argv []string, files []*os.File) wire.Message {
	return wire.Command{Argv: argv, Files: files}.Message()
}

func init() { Role.Run(await) }

func await([]string) error {
	orders := wire.NewConn(os.NewFile(ordersFD, "orders"), wire.ToGuest)
	defer orders.Close()
	message, err := orders.Receive()
	if errors.Is(err, io.EOF) {
		return nil
	} else if err != nil {
		return err
	}
	defer message.Close()
	launcher, err := message.Command()
	if err != nil {
		return err
	}
	for i := range MaxFiles {
		if i < len(launcher.Files) && launcher.Files[i] != nil {
			err = unix.Dup2(int(launcher.Files[i].Fd()), firstFD+i)
		} else {
			err = unix.Close(firstFD + i)
		}
		if err != nil {
			return os.NewSyscallError("taking over descriptors", err)
		}
	}
	return role.HandOver(launcher.Argv)
}
