// Package conformance holds the tests that run the conformance kit on the built-in
// backends, and those that test the kit itself.
package conformance
