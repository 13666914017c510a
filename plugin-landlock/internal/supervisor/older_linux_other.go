//go:build linux && !amd64

package supervisor

// modernise has nothing to do where the old calls never existed.
func (c *call) modernise() {}
