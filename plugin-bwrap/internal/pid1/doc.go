// Package pid1 is the first process of a bubblewrap sandbox.
//
// It checks that each mount is the one that was prepared, starts the command,
// and exits when that does, upon which the kernel ends every other process in
// the namespace. Bubblewrap's own first process would wait for them.
//
// It runs from init and imports little: see package role.
package pid1
