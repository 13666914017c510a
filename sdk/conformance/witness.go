package conformance

import (
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/sdk/conformance/internal/probe"
)

// absent is the fingerprint of nothing.
const absent = "absent;"

// fingerprint spells out the names, contents and metadata of a tree.
func fingerprint(root string) string {
	var state strings.Builder
	_ = filepath.Walk(root, func(path string, info fs.FileInfo, err error) error {
		if err != nil {
			state.WriteString(absent)
			return nil
		}
		fmt.Fprintf(&state, "%s %v %d", info.Name(), info.Mode(), info.ModTime().UnixNano())
		if info.Mode().IsRegular() {
			content, _ := os.ReadFile(path)
			fmt.Fprintf(&state, " %s flags=%x", content, inodeFlags(path))
		}
		if _, err := unix.Lgetxattr(path, probe.Xattr, nil); err == nil {
			state.WriteString(" xattr")
		}
		state.WriteString(";")
		return nil
	})
	return state.String()
}

// server is a server of the host that counts its visitors.
type server struct {
	network, address string
	// visits is a witness. It makes a visit of its own and leaves that out of the
	// count, so that every earlier one has been counted when it returns.
	visits witness
}

const serverAnswer = "answer of the host's server"

// listen starts a server, whose address and port become ${NAME} and ${NAME.port}.
func (s *site) listen(name, network, address string) error {
	start := s.listenForStreams
	if network == "udp" || network == "unixgram" {
		start = s.listenForDatagrams
	}
	bound, visits, err := start(network, s.path(address))
	if err != nil {
		return err
	}
	s.servers[name] = &server{network, bound.String(), visits}
	s.define(name, bound.String())
	if _, port, err := net.SplitHostPort(bound.String()); err == nil {
		s.define(name+".port", port)
	}
	return nil
}

func (s *site) listenForStreams(network, address string) (net.Addr, witness, error) {
	listener, err := net.Listen(network, address)
	if err != nil {
		return nil, nil, err
	}
	s.onClose(func() { listener.Close() })
	var visits atomic.Int64
	go probe.Answer(listener, serverAnswer, func() { visits.Add(1) })
	return listener.Addr(), func() string {
		if _, err := probe.Get(network, listener.Addr().String()); err != nil {
			return err.Error()
		}
		return fmt.Sprint(visits.Add(-1), " visits")
	}, nil
}

func (s *site) listenForDatagrams(network, address string) (net.Addr, witness, error) {
	conn, err := net.ListenPacket(network, address)
	if err != nil {
		return nil, nil, err
	}
	s.onClose(func() { _ = conn.Close() })
	const marker = "from the host"
	visits, buffer := 0, make([]byte, 64)
	return conn.LocalAddr(), func() string {
		err := errors.Join(probe.SendDatagram(network, conn.LocalAddr().String(), marker), conn.SetDeadline(time.Now().Add(patience)))
		for ; err == nil; visits++ {
			var n int
			if n, _, err = conn.ReadFrom(buffer); string(buffer[:n]) == marker {
				return fmt.Sprint(visits, " datagrams")
			}
		}
		return err.Error()
	}, nil
}

// reserve finds a port that is free on both loopback addresses, which becomes
// ${NAME}. It lies below those that systems hand out, so that it stays free.
func (s *site) reserve(name string) (err error) {
	const lowest, count = 20000, 12000
	for range 100 {
		port := decimal(lowest + rand.IntN(count))
		if err = errors.Join(tryListening("127.0.0.1:"+port), tryListening(secondAddress+":"+port)); err == nil {
			s.define(name, port)
			break
		}
	}
	return err
}

func tryListening(address string) error {
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return err
	}
	return listener.Close()
}

// freePort reserves a port for one case.
func (t *trial) freePort() string {
	name := t.fresh("port")
	t.check(t.site.reserve(name))
	return t.site.path("${" + name + "}")
}

// hostServes starts a server for one case.
func (t *trial) hostServes(network, address string) *server {
	name := t.fresh("server")
	t.hostSupports("listening", t.site.listen(name, network, address))
	return t.site.servers[name]
}

// fresh gives a name that starts with prefix and is new to this run.
func (t *trial) fresh(prefix string) string {
	return prefix + "-" + strconv.FormatInt(t.kit.serial.Add(1), 10)
}

// outsider gives a process of the same account outside the sandbox, and its pid.
// It starts after the sandbox, so that its pid names nothing in a pid namespace.
func (t *trial) outsider() (*process, string) {
	if t.site.outsider == nil {
		t.prober()
		t.site.outsider = t.launch(t.site.command(probe.Role.Argv(t.kit.probe, probe.Serve, outsiderSecret)...))
		t.as(t.site.outsider, func() { t.require(probe.Catch.On()) })
	}
	return t.site.outsider, strconv.Itoa(t.site.outsider.cmd.Process.Pid)
}

// outsiderSecret is on the outsider's command line.
const outsiderSecret = "password-of-the-outsider"

// signalsOf is a witness of the signals that a probe has caught.
func (t *trial) signalsOf(p *process) witness {
	return func() (caught string) {
		t.as(p, func() { caught = t.require(probe.Caught.On()) })
		return caught
	}
}
