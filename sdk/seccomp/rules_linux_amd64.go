package seccomp

import "golang.org/x/sys/unix"

const auditArch = unix.AUDIT_ARCH_X86_64

func archRules() []Rule {
	return []Rule{
		refuse(unix.EPERM, "these reach hardware ports", unix.SYS_IOPL, unix.SYS_IOPERM),
		refuse(unix.ENOSYS, "only 16-bit and a.out programs need these", unix.SYS_MODIFY_LDT, unix.SYS_USELIB),
	}
}
