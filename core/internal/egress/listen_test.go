package egress

import (
	"fmt"
	"io"
	"net"
	"os/exec"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/cordon/cordon/core/config"
	"github.com/cordon/cordon/sdk/policy"
)

func TestTwoSandboxesForwardOnePort(t *testing.T) {
	server := tcpServer(t, echo)
	for range 2 {
		f := start(t, config.Policy{Forward: []string{"db.test:5432"}}).place("db.test:5432", "10.0.0.7", server).serve()
		if port := f.open.Ports[0]; port.Inside != 5432 || !echoes(f.dialPort(port.Host)) {
			t.Errorf("no forward at %v", port)
		}
		contains(t, f.log(), "connection connect db.test:5432")
		if conn, answer := f.connectTo("localhost:5432"); answer.StatusCode != 200 || !echoes(conn) {
			t.Error("no forward for a client that ignores NO_PROXY")
		}
	}
}

func TestAnotherAccountIsTurnedAway(t *testing.T) {
	p := apiPolicy()
	p.Forward = []string{"db.test:5432"}
	f := start(t, p, "REAL="+secret)
	f.account++
	f.serve()
	for _, port := range f.open.Ports {
		if _, err := f.dialPort(port.Host).Read(make([]byte, 1)); err != io.EOF {
			t.Errorf("port %v: %v", port, err)
		}
	}
	f.saw("")
	if log := f.log(); strings.Count(log, "belongs to another account") != 3 {
		t.Error(log)
	}
}

func TestVisitorsLeaveTheSandboxItsOwnConnections(t *testing.T) {
	outside, inside := freePort(t), freePort(t)
	f := start(t, config.Policy{Hosts: []string{"a.test"}, Publish: []string{fmt.Sprint(outside, ":", inside)}}).
		place("a.test:443", "9.9.9.9", tcpServer(t, echo))
	listener, err := hostLoopback{}.Listen(inside)
	check(t, err)
	defer listener.Close()
	f.clients, f.visitors = make(semaphore, 2), make(semaphore, 2)
	f.serve()
	for range 3 {
		f.dialPort(outside)
	}
	eventually(t, func() bool { return strings.Contains(f.log(), "limit connections") })
	if conn, _ := f.connectTo("a.test:443"); !echoes(conn) {
		t.Error("the sandbox is cut off")
	}
}

func TestWithoutRedirect(t *testing.T) {
	busy, free := portOf(tcpServer(t, echo)), freePort(t)
	listen := func(p config.Policy) (Openings, error) {
		g, err := New(mustParse(t, p), Options{})
		check(t, err)
		t.Cleanup(g.Close)
		return g.ListenOnHost(false)
	}
	open, err := listen(config.Policy{Hosts: []string{fmt.Sprint("localhost:", busy)}, Forward: []string{fmt.Sprint(free, ":db.test:5432")}})
	if want := []policy.Port{{Inside: busy, Host: busy}, {Inside: free, Host: free}}; err != nil || !slices.Equal(open.Ports[:2], want) {
		t.Error(open, err)
	}
	_, err = listen(config.Policy{Forward: []string{fmt.Sprint("db.test:", busy)}})
	contains(t, fmt.Sprint(err), "address already in use", "LOCAL_PORT:db.test")
}

func TestPublishing(t *testing.T) {
	outside, inside := freePort(t), freePort(t)
	f := start(t, config.Policy{Publish: []string{fmt.Sprint(outside, ":", inside)}}).serve()
	if !reflect.DeepEqual(f.open, Openings{Published: []uint16{inside}}) || len(f.env) > 0 {
		t.Error(f.open, f.env)
	}
	second := func(want string) {
		g, err := New(mustParse(t, config.Policy{Publish: []string{fmt.Sprint(inside)}}), Options{})
		check(t, err)
		defer g.Close()
		_, err = g.ListenOnHost(true)
		contains(t, fmt.Sprint(err), want)
	}
	second("another sandbox publishes it")
	listener, err := net.Listen("tcp", localhost(inside).String())
	check(t, err)
	defer listener.Close()
	second("already in use")
	go func() {
		if conn, err := listener.Accept(); err == nil {
			echo(conn)
			conn.Close()
		}
	}()
	if !echoes(f.dialPort(outside)) {
		t.Error("the published port leads nowhere")
	}
}

func TestPreviewHasTheShapeOfAStart(t *testing.T) {
	p := apiPolicy()
	p.Forward, p.Publish = []string{"db.test:49153"}, []string{"8080:49154"}
	// Neither the proxy nor a route may take the number of a forward, or be published.
	want := Openings{Published: []uint16{49154}, Ports: []policy.Port{{Inside: 49153, Host: 49152}, {Inside: 49155, Host: 49155}, {Inside: 49156, Host: 49156}}}
	if got := mustParse(t, p).Preview(true); !reflect.DeepEqual(got, want) {
		t.Error(got)
	}
}

func TestEnvironment(t *testing.T) {
	p := apiPolicy()
	p.Hosts = []string{"127.0.0.1:8080", "localhost"}
	f := start(t, p, "REAL="+secret, "COPY=Bearer "+secret, "KEPT=1", "https_proxy=http://outer.test", "GIT_SSH_COMMAND=ssh -4")
	all := strings.Join(f.env, "\n") + "\n"
	contains(t, all, "KEPT=1\n", "no_proxy=127.0.0.1,::1,0.0.0.0\n", "NODE_USE_ENV_PROXY=1\n", "GIT_SSH_COMMAND=ssh -4 -o ", "API_KEY=cordon-")
	if strings.Contains(all, secret) || strings.Contains(all, "outer.test") {
		t.Error(all)
	}
	p.Network, p.Hosts = "host", nil
	if f := start(t, p, "REAL="+secret); len(f.env) != 2 || len(f.open.Ports) > 0 {
		t.Errorf("unfiltered, there are %v and %v", f.env, f.open)
	}
}

func TestSSHCommandSurvivesTwoShells(t *testing.T) {
	const path = `/a b/it's $HOME/100%/cordon`
	option, err := exec.Command("/bin/sh", "-c", sshCommand("printf %.0s%s", path)).Output()
	check(t, err)
	command := strings.NewReplacer("ProxyCommand=", "printf '%s|' ", "%%", "%", "%h", "a.test", "%p", "22").Replace(string(option))
	if got, _ := exec.Command("/bin/sh", "-c", command).Output(); string(got) != path+"|__cordon-connect|a.test|22|" {
		t.Errorf("%s ran as %s", option, got)
	}
}
