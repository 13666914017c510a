// Package everyday runs ordinary tools under cordon run with no configuration, as a
// new user would, on each backend.
package everyday
