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
	"unsafe"

	"github.com/cordon/cordon/sdk/policy"
	"github.com/cordon/cordon/sdk/role"
	"golang.org/x/sys/unix"
)

// repeater makes one call many times, and prints the nanoseconds that took.
const repeater role.Role = "repeat"

func TestMain(m *testing.M) {
	repeater.Run(func(args []string) error {
		name, cwd := get(unix.BytePtrFromString(args[1])), unix.AT_FDCWD
		raw := func(number, third uintptr) int { // keeps Go's scheduler out of the figures
			n, _, errno := unix.RawSyscall6(number, uintptr(cwd), uintptr(unsafe.Pointer(name)), third, 0o600, 0, 0)
			if errno != 0 {
				panic(errno)
			}
			return int(n)
		}
		open := func(flags uintptr) { must(unix.Close(raw(unix.SYS_OPENAT, flags))) }
		call := map[string]func(){
			"read":    func() { open(unix.O_RDONLY) },
			"write":   func() { open(unix.O_WRONLY | unix.O_CREAT) },
			"create":  func() { open(unix.O_WRONLY | unix.O_CREAT | unix.O_EXCL); raw(unix.SYS_UNLINKAT, 0) },
			"chmod":   func() { raw(unix.SYS_FCHMODAT, 0o600) },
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
			each := func(cmd *exec.Cmd) (wall, cpu float64) {
				cmd.Dir = box.root
				wall = get(strconv.ParseFloat(strings.TrimSpace(string(get(cmd.Output()))), 64))
				return wall / float64(b.N), float64(cmd.ProcessState.UserTime()+cmd.ProcessState.SystemTime()) / float64(b.N)
			}
			confined, confinedCPU := each(box.command(argv...))
			free, freeCPU := each(exec.Command(argv[0], argv[1:]...))
			b.ReportMetric((confinedCPU-freeCPU)/1000, "cpu-µs-more/op")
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
