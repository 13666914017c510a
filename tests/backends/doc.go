// Package backends tests the backends from outside: through the cordon binary,
// against their documentation, and as a third party's plugin.
package backends
