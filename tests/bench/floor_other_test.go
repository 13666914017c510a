//go:build !linux

package bench_test

import "github.com/cordon/cordon/tests/harness"

func bareLandlock(*harness.World, func() error) contender { return contender{} }
