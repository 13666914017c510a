package seccomp

import "golang.org/x/sys/unix"

const auditArch = unix.AUDIT_ARCH_AARCH64

// archRules is empty: arm64 has only the calls that all architectures share.
func archRules() []Rule { return nil }
