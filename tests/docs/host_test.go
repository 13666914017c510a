package docs_test

import (
	"net"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/cordon/cordon/sdk/testenv"
	"github.com/cordon/cordon/tests/harness"
)

// config defines what the pages take for granted. Its agent answers each line in a file.
const config = `[policy.agent]
exchange = "/tmp/answers/{user}"
command  = ["sh", "-c", 'while read -r line; do echo "$line" > "$CORDON_EXCHANGE/answer.md"; done']
`

// host is the machine that the pages speak of, in a scratch world. The reader's home is
// /home/me, and the checkout /srv/app.
type host struct {
	*harness.World
	t *testing.T
}

func newHost(t *testing.T) host {
	harness.NeedBackend(t, harness.Backends()[0])
	h := host{harness.NewWorld(t, harness.Ordinary()), t}
	h.Work = h.Mkdir("srv/app")
	h.Configure(h.localise(config))
	for _, dir := range []string{
		"srv/app/deploy", "srv/shared", "srv/checkout", "srv/out", "usr/lib/cordon/plugins", "run/user/1000",
		"home/style-guide", "home/.local/lib/cordon",
	} {
		h.Mkdir(dir)
	}
	for _, file := range []string{
		"srv/app/deploy/key", "home/.ssh/id_ed25519", "home/.ssh/known_hosts", "home/.claude/skills/helper/SKILL.md",
		"home/.config/cordon/claude-token",
	} {
		h.Write(file, "dummy-content\n")
	}
	h.Write("home/.config/cordon/mcp.json", `{"mcpServers": {"supabase": {"command": "true"}}}`)
	h.Write("srv/app/examples/app-host/config.toml", read(t, "examples/app-host/config.toml"))

	// The real ones would go to the network.
	for _, program := range []string{"claude", "codex", "git", "go", "npm", "curl"} {
		h.Write("home/.local/bin/"+program, "#!/bin/sh\n")
	}
	h.Write("opt/sdk/bin/cc", "#!/bin/sh\n")
	h.Write("home/.local/bin/make", h.localise("#!/bin/sh\n[ $# = 1 ] || exec /opt/sdk/bin/cc 2>/dev/null\n"))
	h.Symlink(harness.Cordon(t), "bin/cordon")

	agent := h.Path("run/user/1000/ssh-agent.socket")
	listener, err := net.Listen("unix", agent)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = listener.Close() })
	h.Env = append(h.Env, "PATH="+h.Home+"/.local/bin:"+h.Path("bin")+":"+tmuxDir()+":/usr/bin:/bin", "SHELL=/bin/sh", "NO_COLOR=1",
		"CORDON_RUNTIME_DIR="+h.Path("runtime"), // the pages use /run
		"SSH_AUTH_SOCK="+agent, "ANTHROPIC_API_KEY=dummy-anthropic", "OPENAI_API_KEY=dummy-openai", "SUPABASE_ACCESS_TOKEN=dummy-supabase")
	return h
}

var hostPath = regexp.MustCompile(`([\s"'=])(/(?:srv|opt|run|var|tmp|usr/lib/cordon)/)`)

// localise moves the absolute paths of a page into the world.
func (h host) localise(text string) string {
	return hostPath.ReplaceAllString(text, "${1}"+h.Top+"$2")
}

// generalise turns output into what the reader would see.
func (h host) generalise(text string) string {
	return strings.NewReplacer(h.Home, "/home/me", h.Top, "", "\r", "").Replace(text)
}

func tmuxDir() string {
	for _, dir := range filepath.SplitList(os.Getenv("PATH")) {
		if _, err := os.Stat(dir + "/tmux"); err == nil {
			return dir
		}
	}
	return "/usr/bin"
}

// useTmux ends the world's sessions and its tmux server with the test.
func (h host) useTmux() string {
	tmux := testenv.Need(h.t, "tmux")
	h.t.Cleanup(func() {
		h.Run("session", "stop", "--user", "alice", "--grace", "100ms")
		h.Finish(h.Command(tmux, "kill-server"))
	})
	return tmux
}
