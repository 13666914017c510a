//go:build amd64 || arm64

package seccomp

import "golang.org/x/sys/unix"

// lastCall is the newest call that these rules have been checked against.
const lastCall = unix.SYS_RSEQ_SLICE_YIELD

// SocketType masks the flags out of the type argument of socket and socketpair.
const SocketType = 0xf

func refuse(errno unix.Errno, why string, calls ...uint32) Rule {
	return Rule{Calls: calls, Action: Fail(errno), Why: why}
}

func (r Rule) when(tests ...Test) Rule {
	r.When = tests
	return r
}

func shared(options Options) []Rule {
	const namespaces = unix.CLONE_NEWUSER | unix.CLONE_NEWNS | unix.CLONE_NEWNET | unix.CLONE_NEWPID |
		unix.CLONE_NEWIPC | unix.CLONE_NEWUTS | unix.CLONE_NEWCGROUP
	rules := append(archRules(),
		refuse(unix.ENOSYS, "io_uring's operations pass no filter; its users fall back on ENOSYS",
			unix.SYS_IO_URING_SETUP, unix.SYS_IO_URING_ENTER, unix.SYS_IO_URING_REGISTER),
		refuse(unix.ENOSYS, "keyrings belong to the account, and hold its secrets",
			unix.SYS_ADD_KEY, unix.SYS_REQUEST_KEY, unix.SYS_KEYCTL),
		refuse(unix.EPERM, "these type into a terminal, or take over the console's output", unix.SYS_IOCTL).
			when(Is(1, unix.TIOCSTI, unix.TIOCLINUX, unix.TIOCCONS)),
		refuse(unix.EPERM, "a new namespace brings capabilities back", unix.SYS_CLONE).when(HasAny(0, namespaces)),
		refuse(unix.EPERM, "as for clone", unix.SYS_UNSHARE).when(HasAny(0, namespaces|unix.CLONE_NEWTIME)),
		refuse(unix.ENOSYS, "a filter cannot read clone3's flags; libc falls back to clone", unix.SYS_CLONE3),
		refuse(unix.EPERM, "other namespaces are outside the sandbox", unix.SYS_SETNS, unix.SYS_LISTNS),
		refuse(unix.EPERM, "mounts change what a path means",
			unix.SYS_MOUNT, unix.SYS_UMOUNT2, unix.SYS_PIVOT_ROOT, unix.SYS_CHROOT, unix.SYS_OPEN_TREE, unix.SYS_OPEN_TREE_ATTR,
			unix.SYS_MOVE_MOUNT, unix.SYS_FSOPEN, unix.SYS_FSCONFIG, unix.SYS_FSMOUNT, unix.SYS_FSPICK, unix.SYS_MOUNT_SETATTR),
		refuse(unix.EPERM, "a handle opens a file without a path", unix.SYS_OPEN_BY_HANDLE_AT),
		refuse(unix.EPERM, "fanotify reports the names in directories that cannot be listed", unix.SYS_FANOTIFY_INIT),
		refuse(unix.EPERM, "these watch the rest of the machine, or are common tools of kernel exploits",
			unix.SYS_BPF, unix.SYS_PERF_EVENT_OPEN, unix.SYS_USERFAULTFD, unix.SYS_SYSLOG),
		refuse(unix.EPERM, "these administer the machine",
			unix.SYS_INIT_MODULE, unix.SYS_FINIT_MODULE, unix.SYS_DELETE_MODULE, unix.SYS_KEXEC_LOAD, unix.SYS_KEXEC_FILE_LOAD,
			unix.SYS_REBOOT, unix.SYS_SWAPON, unix.SYS_SWAPOFF, unix.SYS_ACCT, unix.SYS_QUOTACTL, unix.SYS_QUOTACTL_FD,
			unix.SYS_SETTIMEOFDAY, unix.SYS_CLOCK_SETTIME, unix.SYS_VHANGUP),
	)
	if options.NoSystemIPC {
		rules = append(rules, refuse(unix.ENOSYS, "these objects are shared by the whole account",
			unix.SYS_SHMGET, unix.SYS_SHMAT, unix.SYS_SHMCTL, unix.SYS_SEMGET, unix.SYS_SEMOP, unix.SYS_SEMTIMEDOP, unix.SYS_SEMCTL,
			unix.SYS_MSGGET, unix.SYS_MSGSND, unix.SYS_MSGRCV, unix.SYS_MSGCTL, unix.SYS_MQ_OPEN, unix.SYS_MQ_UNLINK))
	}
	return append(rules, socketRules(options)...)
}

func socketRules(options Options) []Rule {
	ip, local := Is(0, unix.AF_INET, unix.AF_INET6), Is(0, unix.AF_UNIX)
	rules := []Rule{
		refuse(unix.EAFNOSUPPORT, "other families, such as vsock, pass by namespaces and Landlock", unix.SYS_SOCKET).
			when(Not(Is(0, unix.AF_UNIX, unix.AF_INET, unix.AF_INET6, unix.AF_NETLINK))),
		refuse(unix.EAFNOSUPPORT, "as for socket", unix.SYS_SOCKETPAIR).when(Not(local)),
		refuse(unix.EPROTONOSUPPORT, "getifaddrs needs the routing table; other netlink protocols reach processes", unix.SYS_SOCKET).
			when(Is(0, unix.AF_NETLINK), Not(Is(2, unix.NETLINK_ROUTE))),
		refuse(unix.EPROTONOSUPPORT, "raw, SCTP and DCCP sockets are exempt from rules for TCP", unix.SYS_SOCKET).
			when(ip, Not(Masked(1, SocketType, unix.SOCK_STREAM, unix.SOCK_DGRAM))),
		refuse(unix.EPROTONOSUPPORT, "so are MPTCP and SMC; Go falls back to TCP on this error", unix.SYS_SOCKET).
			when(ip, Not(Is(2, 0, unix.IPPROTO_TCP, unix.IPPROTO_UDP, unix.IPPROTO_ICMP, unix.IPPROTO_ICMPV6))),
	}
	if options.NoUnixSockets {
		rules = append(rules,
			refuse(unix.EACCES, "it could connect to the host's", unix.SYS_SOCKET).when(local),
			refuse(unix.EACCES, "even half a pair can send to any address", unix.SYS_SOCKETPAIR).
				when(Not(Masked(1, SocketType, unix.SOCK_STREAM, unix.SOCK_SEQPACKET))))
	}
	if options.OnlyTCP {
		rules = append(rules,
			refuse(unix.EPROTONOSUPPORT, "datagrams are sent without connecting", unix.SYS_SOCKET).
				when(ip, Not(Masked(1, SocketType, unix.SOCK_STREAM))),
			refuse(unix.EOPNOTSUPP, "Fast Open connects as it sends", unix.SYS_SENDTO, unix.SYS_SENDMMSG).when(HasAny(3, unix.MSG_FASTOPEN)),
			refuse(unix.EOPNOTSUPP, "as for sendto", unix.SYS_SENDMSG).when(HasAny(2, unix.MSG_FASTOPEN)),
			refuse(unix.EPERM, "a source route or an interface sends loopback packets elsewhere", unix.SYS_SETSOCKOPT).
				when(Is(1, unix.SOL_IP), Is(2, unix.IP_OPTIONS, unix.IP_UNICAST_IF)),
			refuse(unix.EPERM, "as for IPv4", unix.SYS_SETSOCKOPT).
				when(Is(1, unix.SOL_IPV6), Is(2, unix.IPV6_RTHDR, unix.IPV6_2292RTHDR, unix.IPV6_2292PKTOPTIONS, unix.IPV6_UNICAST_IF)),
			refuse(unix.EPERM, "as for IPv4", unix.SYS_SETSOCKOPT).
				when(Is(1, unix.SOL_SOCKET), Is(2, unix.SO_BINDTODEVICE, unix.SO_BINDTOIFINDEX)),
		)
	}
	return rules
}
