//go:build !linux || !(amd64 || arm64)

package seccomp

const (
	auditArch = 0
	lastCall  = 0
)

func shared(Options) []Rule { return nil }
