package supervisor

import (
	"os"
	"strconv"

	"github.com/cordon/cordon/plugin-landlock/internal/plan"
	"golang.org/x/sys/unix"
)

// actOnProcess passes on a call that signals or adjusts the sandbox's own
// processes. They are named in registers, which cannot change meanwhile.
func (c *call) actOnProcess() error {
	if err := c.checkTarget(); err != nil {
		return err
	}
	return pass
}

func (c *call) checkTarget() error {
	switch c.number {
	case unix.SYS_KILL:
		if c.arg(0) == -1 {
			return unix.EPERM
		}
		return c.checkProcessOrGroup(c.arg(0))
	case unix.SYS_FCNTL:
		return c.checkProcessOrGroup(c.arg(2))
	case unix.SYS_SETPRIORITY, unix.SYS_IOPRIO_SET:
		which, who := c.arg(0), c.arg(1)
		if c.number == unix.SYS_IOPRIO_SET {
			which-- // it counts from 1
		}
		switch {
		case which == unix.PRIO_PROCESS && who == 0:
			return nil
		case which == unix.PRIO_PROCESS:
			return c.checkProcess(who)
		case which == unix.PRIO_PGRP:
			return c.checkGroup(who)
		}
		return unix.EPERM
	case unix.SYS_TKILL, unix.SYS_TGKILL, unix.SYS_RT_SIGQUEUEINFO, unix.SYS_RT_TGSIGQUEUEINFO, unix.SYS_PRLIMIT64,
		unix.SYS_SCHED_SETAFFINITY, unix.SYS_SCHED_SETPARAM, unix.SYS_SCHED_SETSCHEDULER, unix.SYS_SCHED_SETATTR:
		return c.checkProcess(c.arg(0))
	}
	return unix.ENOSYS
}

func (c *call) checkProcessOrGroup(id int) error {
	if id > 0 {
		return c.checkProcess(id)
	}
	return c.checkGroup(-id)
}

// checkProcess is nil if the process or thread is in the sandbox. We are the
// subreaper, so that is to say that it descends from us.
func (c *call) checkProcess(pid int) error {
	if pid == c.tid() || isThreadOf(pid, c.tid()) {
		return nil
	}
	const maxSteps = 1 << 16
	for at, steps := pid, 0; steps < maxSteps; steps++ {
		if at == c.Guest {
			return nil
		}
		switch parent := number(readStatus(at), "PPid", 10); {
		case parent == c.pid:
			return nil
		case parent > 0:
			at = parent
		case parent < 0 && at == pid:
			return unix.ESRCH
		case parent < 0 && unix.Kill(at, 0) == unix.ESRCH:
			at = pid // an ancestor has just exited
		default:
			return unix.EPERM
		}
	}
	return unix.EPERM
}

// checkGroup is nil if the process group is the sandbox's. A group lies within
// one session, and any session but ours was founded on one side of the wall.
func (c *call) checkGroup(group int) error {
	if group == 0 {
		group, _ = unix.Getpgid(c.tid())
	}
	member, ok := memberOf(group, c.tid())
	if !ok {
		return unix.ESRCH
	}
	ours, _ := unix.Getsid(0)
	if session, err := unix.Getsid(member); err != nil {
		return err
	} else if session == ours {
		return unix.EPERM
	}
	return c.checkProcess(member)
}

func memberOf(group, likely int) (int, bool) {
	isMember := func(pid int) bool {
		its, err := unix.Getpgid(pid)
		return err == nil && its == group
	}
	for _, pid := range []int{likely, group} {
		if pid > 0 && isMember(pid) {
			return pid, true
		}
	}
	if group <= 1 || unix.Kill(-group, 0) == unix.ESRCH {
		return 0, false
	}
	entries, _ := os.ReadDir(plan.Proc) // its leader has gone
	for _, entry := range entries {
		if pid, err := strconv.Atoi(entry.Name()); err == nil && isMember(pid) {
			return pid, true
		}
	}
	return 0, false
}
