//go:build linux

package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/sdk/role"
	"github.com/cordon/cordon/sdk/testenv"
)

const (
	// abiVariable comes from the kernel's command line.
	abiVariable = "expected_abi"
	allPassed   = "all steps passed"
	// stepsRole is the child that does the work, while init reaps.
	stepsRole role.Role = "steps"
)

// runGuest is the virtual machine's init. It does not return.
func runGuest() {
	err := prepareSystem()
	if err == nil {
		err = superviseSteps()
	}
	if err != nil {
		fmt.Println("FAILED:", err)
	} else {
		fmt.Println(allPassed)
	}
	_ = unix.IoctlSetInt(1, unix.TCSBRK, 1) // wait for the console to drain
	panic(unix.Reboot(unix.LINUX_REBOOT_CMD_POWER_OFF))
}

func prepareSystem() error {
	// Bubblewrap cannot pivot away from the initial root, but can from a mount of it.
	err := errors.Join(
		os.Mkdir("/new", 0o755), unix.Mount("/", "/new", "", unix.MS_BIND, ""), os.Chdir("/new"),
		unix.Mount(".", "/", "", unix.MS_MOVE, ""), unix.Chroot("."), os.Chdir("/"), os.MkdirAll("/root", 0o700))
	for _, m := range []struct{ kind, path, options string }{
		{"proc", "/proc", ""}, {"sysfs", "/sys", ""}, {"cgroup2", "/sys/fs/cgroup", "nsdelegate"}, {"devtmpfs", "/dev", ""},
		{"devpts", "/dev/pts", "ptmxmode=666"}, {"tmpfs", "/dev/shm", ""}, {"tmpfs", "/tmp", ""}, {"tmpfs", "/var/tmp", ""},
	} {
		err = errors.Join(err, os.MkdirAll(m.path, 0o755), os.NewSyscallError("mount "+m.path, unix.Mount(m.kind, m.path, m.kind, 0, m.options)))
	}
	for name, target := range map[string]string{"fd": "", "stdin": "/0", "stdout": "/1", "stderr": "/2"} {
		err = errors.Join(err, os.Symlink("/proc/self/fd"+target, "/dev/"+name))
	}
	return errors.Join(err,
		// As on Ubuntu: a supervisor may look only into its descendants.
		os.WriteFile("/proc/sys/kernel/yama/ptrace_scope", []byte("1"), 0),
		exec.Command("/bin/ip", "link", "set", "lo", "up").Run())
}

// superviseSteps reaps orphans, as an init must, until the steps are done.
func superviseSteps() error {
	child, err := os.StartProcess(initPath, stepsRole.Argv(initPath), &os.ProcAttr{Files: []*os.File{os.Stdin, os.Stdout, os.Stderr}})
	for err == nil || err == unix.EINTR {
		var status unix.WaitStatus
		var pid int
		if pid, err = unix.Wait4(-1, &status, 0, nil); pid == child.Pid && status == 0 {
			return nil
		} else if pid == child.Pid {
			return errors.New("not every step passed")
		}
	}
	return err
}

func runSteps() error {
	release, _ := os.ReadFile("/proc/sys/kernel/osrelease")
	abi, _, _ := unix.Syscall(unix.SYS_LANDLOCK_CREATE_RULESET, 0, 0, unix.LANDLOCK_CREATE_RULESET_VERSION)
	fmt.Printf("Linux %s, Landlock ABI %d\n", strings.TrimSpace(string(release)), int(abi))
	if want := os.Getenv(abiVariable); strconv.Itoa(int(abi)) != want {
		return fmt.Errorf("the Landlock ABI is not %s", want)
	}
	var steps []step
	encoded, err := os.ReadFile(stepsPath)
	if err = errors.Join(err, json.Unmarshal(encoded, &steps)); err != nil {
		return err
	}
	for _, s := range steps {
		started := time.Now()
		fmt.Printf("\nas uid %d: %q\n", s.UID, s.Argv)
		if failure := s.run(); failure != nil {
			err = errors.Join(err, fmt.Errorf("%q: %w", s.Argv, failure))
		}
		fmt.Println("took", time.Since(started).Round(time.Second))
	}
	return err
}

func (s step) run() error {
	var shown strings.Builder
	cmd := exec.Command(s.Argv[0], s.Argv[1:]...)
	cmd.Env = []string{"HOME=/tmp", "PATH=/usr/local/bin:/usr/bin:/bin", testenv.NoSkip + "=1", "CORDON_TEST_BINARY=" + cordonPath}
	cmd.Dir, cmd.Stdout, cmd.WaitDelay = "/tmp", io.MultiWriter(os.Stdout, &shown), 10*time.Second
	cmd.Stderr = cmd.Stdout
	cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: s.UID, Gid: s.UID}}
	if err := cmd.Run(); err != nil {
		return err
	}
	if !strings.Contains(shown.String(), s.Needs) {
		return fmt.Errorf("the output lacks %q", s.Needs)
	}
	return nil
}
