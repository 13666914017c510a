package network

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"strings"
	"testing"

	"github.com/cordon/cordon/sdk/testenv"
	"github.com/cordon/cordon/tests/harness"
)

func TestOnlyTheListedServerIsReached(t *testing.T) {
	eachSite(t, func(t *testing.T, s site) {
		listed, other := plainServer(t, hello), plainServer(t, hello)
		s.policy("hosts = [%q]", listed.address)
		ways := `set +e; curl -sS %s; curl -sS --noproxy '' %[1]s
			curl -sS --noproxy '' --proxytunnel %[1]s; curl -sS --noproxy '' -x $CORDON_SOCKS_PROXY %[1]s; true`
		s.sh(fmt.Sprintf(ways, listed.URL)).Expect(0, strings.Repeat("hello\n", 4))
		s.sh(fmt.Sprintf(ways, other.URL)).Expect(0, fmt.Sprintf("hosts = [%q]", other.address), "403").Lacks("hello")
		if n := other.connections.Load(); n != 0 {
			t.Errorf("the other server saw %d connections", n)
		}
	})
}

func TestASecondAddressWithTheSamePortIsNotReached(t *testing.T) {
	eachSite(t, func(t *testing.T, s site) {
		listed, other := plainServer(t, hello), newServer(t, http.HandlerFunc(hello))
		listener, err := net.Listen("tcp", fmt.Sprint("127.0.0.2:", listed.port))
		if err != nil {
			t.Skip("this system has one loopback address")
		}
		other.Listener.Close()
		other.Listener = listener
		other.Start()
		s.policy("hosts = [%q]", listed.address)
		s.sh(fmt.Sprintf("curl -sS %s; ! curl -sS --noproxy '*' %[1]s", other.URL)).Expect(0, "may not connect to 127.0.0.2").Lacks("hello")
		if n := other.connections.Load(); n != 0 {
			t.Errorf("the other server saw %d connections", n)
		}
		s.sh("curl -sS "+other.URL, "--allow-host", listener.Addr().String()).Expect(0, "hello")
	})
}

func TestWithoutRulesThereIsNoProxyAndUnfilteredNeedsNone(t *testing.T) {
	eachSite(t, func(t *testing.T, s site) {
		server := plainServer(t, hello)
		s.policy("")
		s.sh("env; ! curl -sS "+server.URL).Expect(0).Lacks("hello", "PROXY")
		s.policy(`hosts = ["*:*"]`)
		s.sh("curl -sS --noproxy '' "+server.URL).Expect(0, "a loopback address").Lacks("hello")
		if n := server.connections.Load(); n != 0 {
			t.Errorf("the server saw %d connections", n)
		}
		s.policy(`network = "host"`)
		s.sh("env; curl -sS "+server.URL).Expect(0, "hello").Lacks("PROXY")
	})
}

func TestTwoUsersForwardTheSamePort(t *testing.T) {
	eachSite(t, func(t *testing.T, s site) {
		port := freePort(t)
		for _, user := range []string{"one", "two"} {
			server := plainServer(t, func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "for", user) })
			s.policy(`forward = ["%d:%s"]`, port, server.address)
			if user == "two" && s.backend == "seatbelt" { // it has neither private-network nor port-redirect
				s.sh("true").Expect(125, "address already in use")
			} else if got := s.background(fmt.Sprint("curl -sS --noproxy '*' localhost:", port)); got != "for "+user {
				t.Errorf("%s got %q", user, got)
			}
		}
	})
}

func TestOwnServersAndPublishing(t *testing.T) {
	node := testenv.Need(t, "node")
	eachSite(t, func(t *testing.T, s site) {
		same, outside, inside, own := freePort(t), freePort(t), freePort(t), freePort(t)
		s.policy("hosts = [%q]\npublish = [\"%d\", \"%d:%d\"]", name, same, outside, inside)
		s.Write("work/serve.js", `Promise.all(process.argv.slice(2).map(port => new Promise(up =>
			require("http").createServer((_, answer) => answer.end("at " + port + "\n")).listen(port, "127.0.0.1", up)))).then(() => console.log("up"))`)
		script := fmt.Sprintf("%s serve.js %d %d %d | { read up; curl -sS localhost:%[4]d; } &\ntrue", node, same, inside, own)
		if got := s.background(script, toolFlags(t, node)...); got != fmt.Sprint("at ", own) {
			t.Errorf("the sandbox's own server answered %q", got)
		}
		for host, want := range map[int]int{same: same, outside: inside} {
			answer, err := http.Get(fmt.Sprint("http://127.0.0.1:", host))
			check(t, err)
			if body, _ := io.ReadAll(answer.Body); string(body) != fmt.Sprintln("at", want) {
				t.Errorf("port %d answered %q", host, body)
			}
		}
		s.sh("true").Expect(125, "cannot publish", "config.toml:4")
	})
}

func TestANamedSocketInAPrivateDirectory(t *testing.T) {
	eachSite(t, func(t *testing.T, s site) {
		dir := s.Mkdir("home/private")
		var servers []*server
		for _, socket := range []string{"/named", "/other"} {
			listener, err := net.Listen("unix", dir+socket)
			check(t, err)
			check(t, os.Chmod(dir+socket, 0o777))
			server := newServer(t, http.HandlerFunc(hello))
			server.Listener.Close()
			server.Listener, servers = listener, append(servers, server)
			server.Start()
		}
		s.policy("private = [%q]\ngrants = [\"home:ro\"]", dir)
		s.sh(fmt.Sprintf("curl -sS --unix-socket %s/named http://x/; ! curl -sS --unix-socket %[1]s/other http://x/", dir),
			"--allow-socket", dir+"/named").Expect(0, "hello")
		if n := servers[1].connections.Load(); n != 0 {
			t.Errorf("the other socket saw %d connections", n)
		}
	})
}

func TestFaultsStopTheStart(t *testing.T) {
	s := newSite(t, "none", harness.Ordinary())
	s.policy("hosts = [\n  \"a.test\",\n  \"https://b.test/v1\",\n]")
	s.sh("echo ran").Expect(125, "config.toml:5", `write "b.test"`).Lacks("ran\n")
	s.policy("hosts = [\"a.test\"]\nnetwork = \"host\"")
	s.sh("echo ran").Expect(125, "config.toml:4", "would limit nothing").Lacks("ran\n")
}
