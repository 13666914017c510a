package landlock

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/cordon/cordon/sdk/policy"
	"github.com/cordon/cordon/sdk/role"
	"golang.org/x/sys/unix"
)

// repeater makes one call many times, and prints the nanoseconds that took.
const repeater role.Role = "repeat"

func TestMain(m *testing.M) {
	repeater.Run(func(args []string) error {
		open := func(flags int) func() {
			return func() { must(unix.Close(get(unix.Open(args[1], flags|unix.O_CLOEXEC, 0o600)))) }
		}
		call := map[string]func(){
			"read":    open(unix.O_RDONLY),
			"write":   open(unix.O_WRONLY | unix.O_CREAT),
			"create":  func() { open(unix.O_WRONLY | unix.O_CREAT | unix.O_EXCL)(); must(unix.Unlink(args[1])) },
			"chmod":   func() { must(unix.Chmod(args[1], 0o600)) },
			"connect": func() { get(fetch("tcp", args[1])) },
		}[args[0]]
		start := time.Now()
		for range get(strconv.Atoi(args[2])) {
			call()
		}
		fmt.Println(time.Since(start).Nanoseconds())
		return nil
	})
	m.Run()
}

// BenchmarkTrap reports what a trapped call costs more than an unconfined one.
// The work of whole commands is measured in tests/bench.
func BenchmarkTrap(b *testing.B) {
	server := get(net.Listen("tcp", "127.0.0.1:0"))
	serve(b, server, "")
	for _, c := range []struct{ name, call, target string }{
		{"open let through, absolute", "read", "$/home/old/file"},
		{"open let through, relative", "read", "home/old/file"},
		{"open performed", "read", "home/note"},
		{"open for writing performed", "write", "home/note"},
		{"create and remove let through", "create", "home/old/new"},
		{"create and remove performed", "create", "home/new"},
		{"chmod", "chmod", "home/note"},
		{"connect", "connect", server.Addr().String()},
	} {
		b.Run(c.name, func(b *testing.B) {
			box := newSandbox(b, native(b), home().files, home().rules)
			box.request.Policy.Ports = []policy.Port{{Inside: uint16(portOf(server)), Host: uint16(portOf(server))}}
			argv := repeater.Argv(get(os.Executable()), c.call, strings.Replace(c.target, "$", box.root, 1), strconv.Itoa(b.N))
			each := func(cmd *exec.Cmd) float64 {
				cmd.Dir = box.root
				return get(strconv.ParseFloat(strings.TrimSpace(string(get(cmd.Output()))), 64)) / float64(b.N)
			}
			confined, free := each(box.command(argv...)), each(exec.Command(argv[0], argv[1:]...))
			b.ReportMetric(confined, "ns/op")
			b.ReportMetric((confined-free)/1000, "µs-more/op")
		})
	}
}

// BenchmarkLaunch starts a command with many entries in a split directory, or many rules.
func BenchmarkLaunch(b *testing.B) {
	for _, c := range []struct{ entries, rules int }{{0, 0}, {1000, 0}, {10000, 0}, {0, 100}, {0, 1000}} {
		b.Run(fmt.Sprintf("%+v", c), func(b *testing.B) {
			s := home()
			for i := range c.entries {
				s.files = append(s.files, fmt.Sprint("home/entry", i, strings.Repeat("/", i%2)))
			}
			for i := range c.rules {
				s.files = append(s.files, fmt.Sprint("home/ruled", i, "/closed/"))
				s.rules[fmt.Sprint("home/ruled", i, "/closed")] = policy.Closed
			}
			box := newSandbox(b, native(b), s.files, s.rules)
			var cpu time.Duration
			for b.Loop() {
				cmd := box.command("/bin/true")
				must(cmd.Run())
				box.refusals()
				cpu += cmd.ProcessState.UserTime() + cmd.ProcessState.SystemTime()
			}
			b.ReportMetric(cpu.Seconds()*1000/float64(b.N), "cpu-ms/op")
		})
	}
}
