package network

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"compress/gzip"
	"fmt"
	"net/http"
	"net/http/cgi"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/cordon/cordon/sdk/testenv"
	"github.com/cordon/cordon/tests/harness"
)

// toolFlags opens the tree in which a program is installed.
func toolFlags(t *testing.T, program string) []string {
	resolved, err := filepath.EvalSymlinks(program)
	check(t, err)
	return []string{"--ro", filepath.Dir(filepath.Dir(resolved))}
}

// eachWay runs a script with $URL as a name behind the proxy, and as a loopback
// entry. The client is told nothing but which certificate to trust.
func eachWay(t *testing.T, handler func(site) http.Handler, script, want string, flags ...string) {
	t.Parallel()
	test := func(t *testing.T, backend string) {
		for _, way := range []string{"name", "loopback"} {
			t.Run(way, func(t *testing.T) {
				s := newSite(t, backend, harness.Ordinary())
				server, ca := s.tlsServer(handler(s))
				host := server.address
				if way == "name" {
					host = name
					s.resolve(server.address)
				}
				s.policy(`hosts = [%q]
					env = ["URL=https://%[1]s", "SSL_CERT_FILE=%[2]s", "CURL_CA_BUNDLE=%[2]s", "GIT_SSL_CAINFO=%[2]s", "NODE_EXTRA_CA_CERTS=%[2]s", "PIP_CERT=%[2]s"]`, host, ca)
				s.sh(script, flags...).Expect(0, want)
			})
		}
	}
	harness.EachBackend(t, test)
	// It has neither private-network nor port-redirect, like Seatbelt.
	t.Run("none", func(t *testing.T) { test(t, "none") })
}

// files serves fixed contents, in which {url} stands for the server.
func files(contents map[string]string) func(site) http.Handler {
	return func(site) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if content, ok := contents[r.URL.Path]; ok {
				fmt.Fprint(w, strings.ReplaceAll(content, "{url}", "https://"+r.Host))
			} else {
				http.NotFound(w, r)
			}
		})
	}
}

func zipped(t *testing.T, contents map[string]string) string {
	var out bytes.Buffer
	archive := zip.NewWriter(&out)
	for path, content := range contents {
		file, err := archive.Create(path)
		check(t, err)
		fmt.Fprint(file, content)
	}
	check(t, archive.Close())
	return out.String()
}

func TestCurl(t *testing.T) {
	eachWay(t, files(map[string]string{"/": "hello"}), `curl -sS $URL/; curl -sS -x $CORDON_SOCKS_PROXY $URL/`, "hellohello")
}

// repository makes a repository with one file, outside the sandbox's reach.
func (s site) repository() string {
	dir := filepath.Dir(s.Write("served/repo/file", "from the repository\n"))
	s.Finish(s.Command("/bin/sh", "-ec", "cd "+dir+"; git init -q; git add .; git -c user.name=test -c user.email=test@"+name+" commit -qm first")).Expect(0)
	return dir
}

func TestGitOverHTTPS(t *testing.T) {
	git := testenv.Need(t, "git")
	eachWay(t, func(s site) http.Handler {
		return &cgi.Handler{Path: git, Args: []string{"-c", "safe.directory=*", "http-backend"}, Env: []string{
			"GIT_PROJECT_ROOT=" + s.repository(), "GIT_HTTP_EXPORT_ALL=1", "GIT_CONFIG_GLOBAL=" + s.Write("served/config", "[safe]\ndirectory = *\n"),
		}}
	}, `git clone -q $URL/.git copy; cat copy/file`, "from the repository")
}

func TestNpm(t *testing.T) {
	testenv.Need(t, "npm")
	var packed bytes.Buffer
	const manifest = `{"name": "tiny", "version": "1.0.0", "description": "from the registry"}`
	compressed := gzip.NewWriter(&packed)
	archive := tar.NewWriter(compressed)
	check(t, archive.WriteHeader(&tar.Header{Name: "package/package.json", Mode: 0o644, Size: int64(len(manifest))}))
	fmt.Fprint(archive, manifest)
	check(t, archive.Close())
	check(t, compressed.Close())
	node := testenv.Need(t, "node")
	eachWay(t, files(map[string]string{
		"/tiny":     `{"name": "tiny", "dist-tags": {"latest": "1.0.0"}, "versions": {"1.0.0": {"name": "tiny", "version": "1.0.0", "dist": {"tarball": "{url}/tiny.tgz"}}}}`,
		"/tiny.tgz": packed.String(),
	}), "PATH="+filepath.Dir(node)+`:$PATH; echo {} >package.json
		npm install --registry $URL --cafile $SSL_CERT_FILE --no-audit --no-fund --no-update-notifier --fetch-retries 0 tiny; cat node_modules/tiny/package.json`,
		"from the registry", toolFlags(t, node)...)
}

func TestPip(t *testing.T) {
	// One under the home of whoever runs the tests is closed to the ordinary account.
	pip := testenv.Need(t, "/usr/bin/pip3")
	const wheel = "/tiny-1.0-py3-none-any.whl"
	serve := files(map[string]string{
		"/simple/tiny/": `<!DOCTYPE html><a href="` + wheel + `">tiny</a>`,
		wheel: zipped(t, map[string]string{
			"tiny.py": "# from the index", "tiny-1.0.dist-info/RECORD": "",
			"tiny-1.0.dist-info/METADATA": "Metadata-Version: 2.1\nName: tiny\nVersion: 1.0\n",
			"tiny-1.0.dist-info/WHEEL":    "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
		}),
	})
	eachWay(t, serve, pip+` install --disable-pip-version-check --retries 0 --index-url $URL/simple --target here tiny; cat here/tiny.py`, "from the index")
}

func TestGo(t *testing.T) {
	root, err := exec.Command("go", "env", "GOROOT").Output()
	check(t, err)
	goroot := strings.TrimSpace(string(root))
	eachWay(t, files(map[string]string{
		"/tiny.test/m/@v/v1.0.0.info": `{"Version": "v1.0.0"}`,
		"/tiny.test/m/@v/v1.0.0.mod":  "module tiny.test/m\n",
		"/tiny.test/m/@v/v1.0.0.zip":  zipped(t, map[string]string{"tiny.test/m@v1.0.0/m.go": "package m // from the module proxy"}),
	}), `export GOPROXY=$URL GOSUMDB=off GOMODCACHE=$PWD/cache GOTOOLCHAIN=local
		`+goroot+`/bin/go mod download tiny.test/m@v1.0.0; cat cache/tiny.test/*/m.go`, "from the module proxy", "--ro", goroot)
}

func TestNode(t *testing.T) {
	node := testenv.Need(t, "node")
	if exec.Command(node, "--use-env-proxy", "-e", "").Run() != nil {
		testenv.Missing(t, "a node that honours NODE_USE_ENV_PROXY")
	}
	eachWay(t, files(map[string]string{"/": "hello"}), node+` -e '
		fetch(process.env.URL).then(answer => answer.text()).then(text =>
			require("https").get(process.env.URL, answer => answer.on("data", more => console.log(text + more))))'`,
		"hellohello", toolFlags(t, node)...)
}
