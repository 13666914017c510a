//go:build linux

// Command kernels boots older kernels under QEMU, with no network device, and runs
// the conformance kit and the tests listed in root-tests.txt in each.
//
//	go run ./tests/kernels
//
// It needs Debian 12's package lists, and the packages qemu-system-x86,
// busybox-static, cpio and bubblewrap. It needs neither root nor KVM.
package main

import (
	"bufio"
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"
)

// kernel is a series that Debian ships, and the Landlock ABI that it must have.
type kernel struct {
	series, metaPackage string
	abi                 int
}

var kernels = []kernel{
	{"6.1", "linux-image-cloud-amd64", 2},
	{"6.12", "linux-image-6.12-cloud-amd64", 6},
}

type settings struct {
	series, backends, only, tests string
	timeout                       time.Duration
}

func main() {
	if os.Getpid() == 1 && os.Args[0] == initPath {
		runGuest()
	}
	stepsRole.Run(func([]string) error { return runSteps() })
	var s settings
	flag.StringVar(&s.series, "kernel", "", "boot only this `series`: 6.1 or 6.12")
	flag.StringVar(&s.backends, "backends", "landlock,bwrap,bwrap+landlock", "check these `backends`; empty for none")
	flag.StringVar(&s.only, "only", "", "run just the kit's cases whose name contains this `text`")
	flag.StringVar(&s.tests, "tests", "tests/kernels/root-tests.txt", "run the tests that this `file` lists; empty for none")
	flag.DurationVar(&s.timeout, "timeout", 20*time.Minute, "give up after this long")
	if flag.Parse(); flag.NArg() > 0 {
		flag.Usage()
		os.Exit(2)
	}
	if err := run(s); err != nil {
		fmt.Fprintln(os.Stderr, "kernels:", err)
		os.Exit(1)
	}
}

func run(s settings) error {
	chosen := slices.DeleteFunc(slices.Clone(kernels), func(k kernel) bool { return s.series != "" && k.series != s.series })
	if len(chosen) == 0 {
		return fmt.Errorf("there is no kernel %q\n  choose 6.1 or 6.12", s.series)
	}
	for _, program := range []string{"qemu-system-x86_64", "busybox", "cpio", "bwrap", "apt-get"} {
		if _, err := exec.LookPath(program); err != nil {
			return fmt.Errorf("%w\n  on Debian 12, run: apt-get install qemu-system-x86 busybox-static cpio bubblewrap", err)
		}
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	ctx, cancel := context.WithTimeout(ctx, s.timeout)
	defer cancel()
	scratch, err := os.MkdirTemp("", "cordon-kernels-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(scratch) //nolint:errcheck // only scratch files would stay
	initramfs, err := buildInitramfs(ctx, scratch, s)
	if err != nil {
		return err
	}

	failures := make([]error, len(chosen))
	var running sync.WaitGroup
	for i, k := range chosen {
		running.Go(func() {
			if err := k.boot(ctx, initramfs); err != nil {
				failures[i] = fmt.Errorf("on Linux %s: %w", k.series, err)
			}
		})
	}
	running.Wait()
	return errors.Join(failures...)
}

// boot relays the console, and succeeds only if the guest says that all passed.
func (k kernel) boot(ctx context.Context, initramfs string) error {
	image, err := k.fetch(ctx)
	if err != nil {
		return err
	}
	qemu := exec.CommandContext(ctx, "qemu-system-x86_64",
		// With a thread for each processor, one can run code that the kernel has just patched away, and crash.
		"-accel", "tcg,thread=single", "-smp", "2", "-m", "1536",
		"-nic", "none", "-nodefaults", "-display", "none", "-serial", "stdio", "-no-reboot",
		"-kernel", image, "-initrd", initramfs,
		"-append", fmt.Sprintf("console=ttyS0 loglevel=2 panic=-1 mitigations=off no_timer_check %s=%d", abiVariable, k.abi))
	qemu.Stderr = os.Stderr
	console, err := qemu.StdoutPipe()
	if err != nil {
		return err
	}
	if err := qemu.Start(); err != nil {
		return err
	}
	verdict := errors.New("the guest did not pass; see its output above")
	for lines := bufio.NewScanner(console); lines.Scan(); {
		line := strings.TrimSpace(lines.Text())
		if fmt.Printf("%-4s | %s\n", k.series, strings.TrimRight(lines.Text(), "\r")); line == allPassed {
			verdict = nil
		}
	}
	return errors.Join(qemu.Wait(), ctx.Err(), verdict)
}

// output runs a program in dir, and puts what it complained of into the error.
func output(ctx context.Context, dir string, argv ...string) (string, error) {
	var complaints strings.Builder
	cmd := exec.CommandContext(ctx, argv[0], argv[1:]...)
	cmd.Dir, cmd.Stderr = dir, &complaints
	cmd.Env = append(os.Environ(), "LC_ALL=C", "CGO_ENABLED=0", "GOOS=linux", "GOARCH=amd64")
	out, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("%s: %w\n%s", strings.Join(argv, " "), err, complaints.String())
	}
	return string(out), nil
}
