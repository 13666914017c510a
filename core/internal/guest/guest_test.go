package guest_test

import (
	"context"
	"encoding/binary"
	"errors"
	"os"
	"syscall"
	"testing"
	"time"

	"github.com/cordon/cordon/core/internal/guest"
	"github.com/cordon/cordon/core/internal/guest/wire"
)

// connect returns a client, and the socket from which the test plays its guest.
func connect(tb testing.TB) (*guest.Client, *os.File) {
	tb.Helper()
	ours, theirs, err := wire.Pair(syscall.SOCK_STREAM)
	if err != nil {
		tb.Fatal(err)
	}
	client := guest.New(ours)
	tb.Cleanup(func() { client.Close(); theirs.Close() })
	return client, theirs
}

func frame(kind wire.Kind, id, value uint32, body string) []byte {
	bytes := []byte{byte(kind)}
	for _, n := range []uint32{id, value, uint32(len(body))} {
		bytes = binary.BigEndian.AppendUint32(bytes, n)
	}
	return append(bytes, body...)
}

func run(ctx context.Context, client *guest.Client) (syscall.WaitStatus, error) {
	process, err := client.Start(ctx, wire.Command{Argv: []string{"true"}})
	if err != nil {
		return 0, err
	}
	return process.Wait(ctx)
}

// answer sends bytes once the client has asked for something, and hangs up.
func answer(socket *os.File, bytes []byte) {
	if _, err := wire.NewConn(socket, wire.ToGuest).Receive(); err == nil {
		_, _ = socket.Write(bytes)
	}
	socket.Close()
}

func TestAStatusMayOvertakeItsReply(t *testing.T) {
	reply, status := frame(wire.Reply, 1, 0, ""), frame(wire.Status, 1, 3<<8, "")
	for _, bytes := range []string{string(reply) + string(status), string(status) + string(reply)} {
		client, socket := connect(t)
		go answer(socket, []byte(bytes))
		if got, err := run(t.Context(), client); err != nil || got.ExitStatus() != 3 {
			t.Errorf("status %v, error %v", got, err)
		}
	}
}

func TestAGuestThatSpeaksUnaskedLosesItsChannel(t *testing.T) {
	for name, bytes := range map[string][]byte{
		"reply to nothing": frame(wire.Reply, 9, 0, ""),
		"second ready":     append(frame(wire.Ready, 0, 0, ""), frame(wire.Ready, 0, 0, "")...),
		"a request":        frame(wire.Start, 1, 0, ""),
		"oversized":        append(frame(wire.Reply, 1, 0, "")[:9], 0xff, 0xff, 0xff, 0xff),
		"stop of nothing":  frame(wire.Status, 9, 0x137f, ""),
	} {
		t.Run(name, func(t *testing.T) {
			client, socket := connect(t)
			if _, err := socket.Write(bytes); err != nil {
				t.Fatal(err)
			}
			select {
			case <-client.Done():
			case <-time.After(10 * time.Second):
				t.Fatal("the channel is still open")
			}
		})
	}
}

func TestAStalledGuestIsGivenUpAfterTheContextEnds(t *testing.T) {
	client, _ := connect(t)
	ctx, cancel := context.WithTimeout(t.Context(), time.Millisecond)
	defer cancel()
	if _, err := run(ctx, client); !errors.Is(err, context.DeadlineExceeded) || !errors.Is(err, guest.ErrEnded) {
		t.Errorf("got %v", err)
	}
}

// Whatever the guest says, the command must come to an end, and without a stop for a status.
func FuzzWhatTheGuestSays(f *testing.F) {
	f.Add(append(frame(wire.Reply, 1, 0, ""), frame(wire.Status, 1, 0, "")...))
	f.Add(append(frame(wire.Status, 1, 0x137f, ""), frame(wire.Reply, 1, 2, "exec\x00")...))
	f.Add(append(frame(wire.Status, 1, 9, ""), frame(wire.Status, 1, 0, "")...))
	f.Fuzz(func(t *testing.T, bytes []byte) {
		client, socket := connect(t)
		go answer(socket, bytes)
		if status, err := run(context.Background(), client); err == nil && !status.Exited() && !status.Signaled() {
			t.Errorf("final status %#x", uint32(status))
		}
	})
}
