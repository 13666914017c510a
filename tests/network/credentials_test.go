package network

import (
	"fmt"
	"net/http"
	"os"
	"strings"
	"testing"

	"github.com/cordon/cordon/tests/harness"
)

const (
	secret  = "dummy-secret-0123456789"
	callAPI = `curl -sS -H "x-api-key: $API_KEY" "$API_URL/v1"`
)

// api sets up a credential for a server that tells whether it got the secret.
func (s site) api(before, source string) *server {
	server, ca := s.tlsServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprintln(w, "authorised:", r.Header.Get("x-api-key") == secret, r.Header.Get("x-api-key"))
	}))
	s.Env = append(s.Env, "SSL_CERT_FILE="+ca)
	s.policy("%s\n[[policy.workspace.credentials]]\nurl = %q\nheader = \"x-api-key\"\n%s\nurl_env = \"API_URL\"\nkey_env = \"API_KEY\"",
		before, server.URL, source)
	return server
}

func TestTheSecretStaysOutside(t *testing.T) {
	eachSite(t, func(_ *testing.T, s site) {
		s.api(`env = ["REAL_KEY", "COPY"]`, `from_env = "REAL_KEY"`)
		s.sh("echo ran").Expect(125, "$REAL_KEY, which is empty or not set").Lacks("ran\n")
		s.Env = append(s.Env, "REAL_KEY="+secret, "COPY="+secret, "CORDON_LOG=trace")
		s.sh(callAPI+"; env; cat /proc/*/environ /proc/*/cmdline 2>/dev/null || true").Expect(0, "authorised: true ***").Lacks(secret, "REAL_KEY=")
		s.Run("plan", "--json").Expect(0, "https://127.0.0.1").Lacks(secret)
		s.Run("log").Expect(0, "connection request 127.0.0.1").Lacks(secret)
	})
}

func TestASecretFileIsClosedAndReread(t *testing.T) {
	eachSite(t, func(t *testing.T, s site) {
		path := s.Write("home/keys/api", "the-old-secret\n")
		s.Write("home/keys/readme", "neighbour\n")
		s.api(`grants = ["~/keys:ro"]`, fmt.Sprintf("from_file = %q", path))
		if s.backend == "bwrap" { // a mount cannot follow a file that is replaced
			s.sh("true").Expect(125, "changing-paths")
			s.api(`grants = ["~/keys/readme:ro"]`, fmt.Sprintf("from_file = %q", path))
		}
		got := s.background(callAPI + "; until [ -e changed ]; do sleep 0.05; done; { " + callAPI + "; cat " + path + " " + s.Home + "/keys/readme || true; } >out 2>&1")
		if !strings.HasPrefix(got, "authorised: false ***") {
			t.Fatal(got)
		}
		check(t, os.Rename(s.Write("home/next", secret+"\r\n"), path))
		s.Write("work/changed", "")
		harness.Eventually(t, "the second call", func() bool { return strings.Contains(s.Read("work/out"), "neighbour") })
		if out := s.Read("work/out"); !strings.Contains(out, "authorised: true") || strings.Contains(out, secret) {
			t.Error(out)
		}
	})
}

func TestOtherPoliciesAndUsersSecretFilesAreClosed(t *testing.T) {
	t.Parallel()
	harness.EachBackend(t, func(t *testing.T, backend string) {
		s := newSite(t, backend, harness.Ordinary())
		files := strings.Join([]string{
			s.Write("home/readme", "neighbour\n"), s.Write("home/one.key", secret), s.Write("home/two.key", secret), s.Write("home/keys/one.key", secret), s.Write("home/keys/two.key", secret),
			s.Write("home/keys/mcp.json", secret),
		}, " ")
		s.policy(`[policy.other]
			mcp = "~/keys/mcp.json"
			credentials = [{url = "https://%s", header = "x-api-key", from_file = "~/{user}.key", url_env = "URL", key_env = "KEY"}]
			[policy.third]
			credentials = [{url = "https://%[1]s", header = "x-api-key", from_file = "~/keys/{user}.key", url_env = "URL", key_env = "KEY"}]`, name)
		s.sh("cat "+files, "--ro", "home", "--user", "one").Expect(1, "neighbour").Lacks(secret)
		s.sh("cat "+files, "--ro", "home").Expect(1, "neighbour").Lacks(secret)
	})
}

func TestTheSandboxCannotChooseWhomCordonTrusts(t *testing.T) {
	t.Parallel()
	harness.EachBackend(t, func(t *testing.T, backend string) {
		s := newSite(t, backend, harness.Ordinary())
		s.api("", `from_env = "REAL_KEY"`)
		s.Env = append(s.Env, "REAL_KEY="+secret)
		s.sh("touch other; echo added >>ca.pem || true; cat ca.pem; "+callAPI).Expect(0, "CERTIFICATE", "authorised: true").Lacks("added\n")
	})
}

func TestTheSandboxCannotChooseTheSecretFile(t *testing.T) {
	t.Parallel()
	harness.EachBackend(t, func(t *testing.T, backend string) {
		s := newSite(t, backend, harness.Ordinary())
		s.api("", fmt.Sprintf("from_file = %q", s.Symlink(s.Write("home/key", secret), "work/link")))
		s.sh("echo chosen >mine; ln -sfn mine link || true; mv mine link || true; "+callAPI).Expect(0, "authorised: true")
		if backend == "bwrap" { // it refuses any secret file beneath a grant
			return
		}
		s.api("", fmt.Sprintf("from_file = %q", s.Write("work/a/b/key", secret)))
		s.sh(`for path in a/b/key a/b a; do mv $path moved || true; done; mkdir -p a/b; echo chosen >a/b/key || true; `+callAPI).
			Expect(0, "authorised: true")
	})
}

func TestCredentialsOnAnUnfilteredNetworkAndWithNoBackend(t *testing.T) {
	run := func(t *testing.T, backend, before string) {
		s := newSite(t, backend, harness.Ordinary())
		s.api(before, `from_env = "API_KEY"`)
		s.Env = append(s.Env, "API_KEY="+secret)
		s.sh(callAPI+"; env").Expect(0, "authorised: true").Lacks(secret)
	}
	harness.EachBackend(t, func(t *testing.T, backend string) { run(t, backend, `network = "host"`) })
	run(t, "none", "")
}

func TestOneUsersWayOutIsUselessToOthers(t *testing.T) {
	t.Parallel()
	harness.EachBackend(t, func(t *testing.T, backend string) {
		s, listed := newSite(t, backend, harness.Ordinary()), plainServer(t, hello)
		api := s.api(fmt.Sprintf("hosts = [%q]", listed.address), `from_env = "REAL_KEY"`)
		s.Env = append(s.Env, "REAL_KEY="+secret)
		shown := strings.Fields(s.background(`echo $API_URL $API_KEY $HTTP_PROXY`, "--user", "one", "-p", "workspace"))
		if len(shown) != 3 {
			t.Fatal(shown)
		}
		// A second user, who knows even the stand-in, and tries it at their own route too.
		attempt := fmt.Sprintf(`curl -sS -H "x-api-key: %s" `, shown[1])
		proxy := fmt.Sprintf("curl -sS --noproxy '' -x %s %s || true; ", shown[2], listed.URL)
		s.sh(proxy+attempt+shown[0]+" || true; "+attempt+`"$API_URL"`, "--user", "two", "-p", "workspace").
			Expect(0, "does not hold this sandbox's $API_KEY").Lacks("hello", "authorised")
		// A password in the proxy's URL means that its port is on the host's loopback.
		shared := strings.Contains(shown[2], "@")
		if shared && os.Geteuid() == 0 {
			stranger := harness.NewWorld(t, harness.Account{UID: 65533})
			stranger.Finish(stranger.Command("/bin/sh", "-c", proxy+attempt+shown[0])).Lacks("hello", "authorised")
			s.Run("log", "--user", "one").Expect(0, "another account, uid 65533")
		}
		if n := api.connections.Load() + listed.connections.Load(); n != 0 {
			t.Errorf("the servers saw %d connections", n)
		}
		if shared {
			s.Finish(s.Command("/bin/sh", "-c", proxy+attempt+shown[0])).Expect(0, "hello", "authorised: true")
		}
		s.sh(callAPI, "--user", "two", "-p", "workspace").Expect(0, "authorised: true")
	})
}
