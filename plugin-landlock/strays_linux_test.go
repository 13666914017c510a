package landlock

import (
	"os"
	"os/exec"
	"syscall"
	"testing"
	"time"

	"github.com/cordon/cordon/sdk/policy"
	"github.com/cordon/cordon/sdk/pty"
	"golang.org/x/sys/unix"
)

// The kit shows that a directory which has strayed opens nothing. This shows what a wary
// supervisor does in the kernel's place.
func TestAWarySupervisorAnswersAsTheKernelWould(t *testing.T) {
	s := home()
	s.files = append(s.files, "home/removed/", "home/moved/")
	s.rules["/dev/tty"] = policy.Write
	s.inside = func(t *testing.T) {
		wary := func() bool {
			time.Sleep(20 * time.Millisecond)
			return errorOf(os.Open("/proc/self/ns/net")) != nil // only the kernel can follow this link
		}
		answers := func() {
			fails(t, "open", errorOf(os.Open("home/old/absent")), unix.ENOENT)
			fails(t, "open in nothing", write("home/old/absent/file", ""), unix.ENOENT)
			fails(t, "mkdir", unix.Mkdir("home/old/file", 0o700), unix.EEXIST)
			fails(t, "unlink", unix.Unlink("home/old/absent"), unix.ENOENT)
			fails(t, "unlink of a dot", unix.Unlink("home/old/."), unix.EISDIR)
			fails(t, "rmdir of a dot", unix.Rmdir("home/old/."), unix.EINVAL)
			fails(t, "rmdir of two", unix.Rmdir("home/old/.."), unix.ENOTEMPTY)
			fails(t, "rename", unix.Rename("home/old/absent", "home/old/other"), unix.ENOENT)
			fails(t, "link", unix.Link("home/old/absent", "home/old/other"), unix.ENOENT)
			fails(t, "no terminal", errorOf(os.Open("/dev/tty")), unix.ENXIO)
			equal(t, "a pipe by name", string(get(exec.Command("sh", "-c", "echo piped > /proc/self/fd/1").Output())), "piped\n")
			shell := exec.Command("sh", "-c", "printf x > /dev/tty")
			master := get(pty.Attach(24, 80, func(slave *os.File) error {
				shell.Stdin, shell.SysProcAttr = slave, &syscall.SysProcAttr{Setsid: true, Setctty: true}
				return shell.Run()
			}))
			defer master.Close()
			shown := make([]byte, 1)
			get(master.Read(shown))
			equal(t, "on the terminal", string(shown), "x")
		}
		must(os.Remove("home/removed"))
		must(os.Rename("home/moved", "home/old/moved"))
		equal(t, "wary after a removal and a move of its own", wary(), false)
		answers()
		must(os.Rename("home/old/moved", "home/old/unseen"))
		equal(t, "wary after a move that the kernel made", wary(), true)
		answers()
	}
	s.run(t)
}

// No read is trapped here, and without pidfd_getfd the ruleset of the supervisor allows any.
func TestAStrayedDirectoryCannotBeReadWhereOnlyWritingIsSplit(t *testing.T) {
	scenario{
		files: []string{"work/.git/config", "work/staged/file", "closed/"},
		rules: map[string]policy.Access{"work": policy.Write, "work/.git/config": policy.Read},
		before: func(b *sandbox) {
			go func() {
				for b.Context().Err() == nil {
					if _, err := os.Lstat(b.path("work/started")); err == nil {
						must(os.Rename(b.path("work/staged"), b.path("closed/staged")))
						return
					}
					time.Sleep(5 * time.Millisecond)
				}
			}()
		},
		inside: func(t *testing.T) {
			equal(t, "before the move", string(get(os.ReadFile("work/staged/file"))), "work/staged/file")
			must(write("work/started", ""))
			eventually(t, "the host has moved it", func() bool { return errorOf(os.Lstat("closed/staged")) == nil })
			time.Sleep(50 * time.Millisecond)
			must(write("work/later", ""))
			fails(t, "the moved file", errorOf(os.ReadFile("closed/staged/file")), unix.EACCES)
		},
	}.run(t)
}
