// Package network tests the allowlist, forwards, credentials and the log end to
// end, with real clients in real sandboxes. Every server is the test's own, on
// loopback: names are served by a proxy that the test sets as the host's.
package network
