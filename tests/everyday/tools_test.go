package everyday

import (
	"archive/zip"
	"cmp"
	"io"
	"os"
	"strings"
	"testing"

	"github.com/cordon/cordon/sdk/pty"
)

func zipped(t *testing.T, files map[string]string) string {
	var out strings.Builder
	archive := zip.NewWriter(&out)
	for name, content := range files {
		file, err := archive.Create(name)
		if err == nil {
			_, err = io.WriteString(file, content)
		}
		if err != nil {
			t.Fatal(err)
		}
	}
	if err := archive.Close(); err != nil {
		t.Fatal(err)
	}
	return out.String()
}

func TestGoBuildsOfflineFromTheHostsModules(t *testing.T) {
	onEachBackend(t, "go", func(t *testing.T, d *desk) {
		const cache, goMod = "home/go/pkg/mod/cache/download/example.com/lib/@v/v1.0.0", "module example.com/lib\n"
		d.Write(cache+".mod", goMod)
		d.Write(cache+".info", `{"Version":"v1.0.0"}`)
		d.Write(cache+".zip", zipped(t, map[string]string{
			"example.com/lib@v1.0.0/go.mod": goMod,
			"example.com/lib@v1.0.0/lib.go": "package lib\n\nconst Word = \"from the module\"\n",
		}))
		d.Write("work/go.mod", "module app\n\ngo 1.22\n\nrequire example.com/lib v1.0.0\n")
		d.Write("work/main.go", "package main\n\nimport \"example.com/lib\"\n\nfunc main() { println(lib.Word) }\n")
		d.Write("work/main_test.go", "package main\n\nimport \"testing\"\n\nfunc TestTemp(t *testing.T) { t.TempDir() }\n")
		d.host("GOMODCACHE=$HOME/scratch GOPROXY=file://$HOME/go/pkg/mod/cache/download GOSUMDB=off go mod tidy")
		d.Mkdir(".git") // a repository above the project, which stays closed

		// Compiling the runtime is slow enough to do just once.
		if d.inside("go list -deps .").Expect(0, "example.com/lib"); d.backend == "landlock" || d.backend == "seatbelt" {
			d.inside("go build; ./app; go test -vet=off", "-p", "go", "--env", "GOPROXY=off").Expect(0, "from the module", "PASS")
		}
		d.keeps([]string{cache + ".zip"})
		if d.Exists("home/go/pkg/mod/example.com") || !d.Exists("home/.local/state/cordon/profiles/default/go/pkg/mod/example.com") {
			t.Error("the module was not unpacked in the profile alone")
		}
	})
}

func TestNodeWithADevServer(t *testing.T) {
	onEachBackend(t, "node npm", func(t *testing.T, d *desk) {
		d.Write("work/lib/package/package.json", `{"name": "lib", "version": "1.0.0"}`)
		d.Write("work/lib/package/index.js", `module.exports = "from the package"`)
		d.Write("work/package.json", `{"name": "app", "scripts": {"start": "node app.js"}, "dependencies": {"lib": "file:lib.tgz"}}`)
		d.Write("work/app.js", `
			const server = require("http").createServer((_, out) => out.end(require("lib"))).listen(0, "127.0.0.1", () =>
				require("child_process").execFile(process.execPath,
					["-e", "fetch(process.argv[1]).then(r => r.text()).then(console.log)", "http://127.0.0.1:" + server.address().port],
					(error, text) => { console.log(error || text); process.exit() }))`)
		d.Write("home/.npmrc", "//example.com/:_authToken="+secret+"\n")
		d.quietly("tar -C lib -czf lib.tgz package; npm install --offline --no-audit --no-update-notifier; npm start --no-update-notifier", "from the package")
		if d.Exists("home/.npm") {
			t.Error("npm wrote in the real home")
		}
	})
}

func TestPython(t *testing.T) {
	onEachBackend(t, "python3", func(t *testing.T, d *desk) {
		d.Write("work/lib-1.0-py3-none-any.whl", zipped(t, map[string]string{
			"lib.py":                     "def square(n): return n * n\n",
			"lib-1.0.dist-info/METADATA": "Metadata-Version: 2.1\nName: lib\nVersion: 1.0\n",
			"lib-1.0.dist-info/WHEEL":    "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
			"lib-1.0.dist-info/RECORD":   "",
		}))
		d.Write("work/app.py", `
import lib, mimetypes, multiprocessing
if __name__ == "__main__":
    for method in "spawn", "forkserver":
        with multiprocessing.get_context(method).Pool(2) as pool:
            print(method, pool.map(lib.square, [2, 3]), mimetypes.guess_type("a.html")[0])
`)
		d.quietly("python3 -m venv .venv; . .venv/bin/activate; pip install -q --no-index ./*.whl; python app.py",
			"spawn [4, 9] text/html", "forkserver [4, 9]")
	})
}

func TestCargo(t *testing.T) {
	onEachBackend(t, "cargo cc", func(_ *testing.T, d *desk) {
		d.Env = append(d.Env, "RUSTUP_HOME="+cmp.Or(os.Getenv("RUSTUP_HOME"), os.Getenv("HOME")+"/.rustup"))
		d.Write("home/.cargo/config.toml", "[alias]\nstart = \"run -q\"\n")
		d.Work = d.Mkdir("home/app")
		d.quietly("cargo init -q --vcs none; cargo run -q", "Hello, world!")
		d.hides([]string{"home/.cargo/credentials.toml"})
	})
}

func TestMakeAndTheShell(t *testing.T) {
	onEachBackend(t, "make cc bash", func(_ *testing.T, d *desk) {
		d.Write("work/app.c", "#include <stdio.h>\nint main(void) { puts(\"compiled\"); }\n")
		d.Write("work/Makefile", "run: app\n\t./app\n")
		d.quietly("make -j2", "compiled")
		d.quietly(`f=$(mktemp); echo temporary > "$f"; mv "$f" moved; cat moved; rmdir "$(mktemp -d)"`, "temporary")
		d.quietly(`bash -lc 'cat <(echo substituted) - <<< here'; id -un`, "substituted\nhere")
		d.inside("no-such-program").Expect(127)
	})
}

func TestEditorAndPager(t *testing.T) {
	onEachBackend(t, "vim less", func(t *testing.T, d *desk) {
		d.Write("work/notes", "first\n")
		screen := d.onTerminal("vim", "-c", "normal osecond", "-c", "wq", "notes") + d.onTerminal("less", "-F", "notes")
		if d.Read("work/notes") != "first\nsecond\n" || !strings.Contains(screen, "second") || strings.Contains(screen, "Error") {
			t.Errorf("the file holds %q, and the screen %q", d.Read("work/notes"), screen)
		}
	})
}

func (d *desk) onTerminal(argv ...string) string {
	cmd := d.Cordon(append([]string{"run", "--backend", d.backend, "--timeout", "1m", "--"}, argv...)...)
	cmd.SysProcAttr.Setsid, cmd.SysProcAttr.Setctty = true, true
	terminal, err := pty.Attach(24, 80, func(slave *os.File) error {
		cmd.Stdin, cmd.Stdout, cmd.Stderr = slave, slave, slave
		return cmd.Start()
	})
	if err != nil {
		d.t.Fatal(err)
	}
	defer terminal.Close()
	screen, _ := io.ReadAll(terminal)
	if err := cmd.Wait(); err != nil {
		d.t.Fatalf("%q: %v: %s", argv, err, screen)
	}
	return string(screen)
}
