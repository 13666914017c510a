//go:build !linux

package conformance

import (
	"github.com/cordon/cordon/sdk/conformance/internal/probe"
	"github.com/cordon/cordon/sdk/policy"
)

// secondAddress is on the loopback, but is not 127.0.0.1.
const secondAddress = "[::1]"

// These rest on calls that only Linux has.

func inodeFlags(string) uint32                                         { return 0 }
func systemContentChanges() []action                                   { return nil }
func systemMetadataChanges() []action                                  { return nil }
func systemWaysRound(wayRound) []testCase                              { return nil }
func systemUsable(policy.Feature, string) []testCase                   { return nil }
func systemCases() []testCase                                          { return nil }
func abstractSocketCases() []testCase                                  { return nil }
func hiddenProcessCases() []testCase                                   { return nil }
func unwatchable(policy.Feature, string) []testCase                    { return nil }
func raceCases(policy.Feature, string, string, ...probe.Op) []testCase { return nil }
