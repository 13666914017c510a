// Package policy holds the resolved policy that Cordon hands to a backend, and
// the one function that says what it allows.
//
// It imports almost nothing, so that a launcher can use it before the rest of
// its binary has initialised (see package role).
package policy

// Policy is everything that a backend must enforce. Every path in it is
// absolute and clean, and crosses no symbolic link.
type Policy struct {
	// Paths decides file access. What no rule covers is closed.
	Paths Rules
	// Links are the symbolic links on the way to granted paths, such as /bin or
	// /etc/resolv.conf. They grant nothing, but must resolve inside.
	Links []Link
	// HostNetwork leaves IP traffic unfiltered. Otherwise the sandbox reaches
	// only its own servers and Ports.
	HostNetwork bool
	// Ports are the TCP ports of the host's 127.0.0.1 that may be connected to.
	// It is empty for a backend with PrivateNetwork.
	Ports []Port
	// Published are the loopback TCP ports on which the sandbox serves the host.
	Published []uint16
	// Sockets are the host's unix sockets that may be connected to, whatever
	// Paths says of them. All others are closed, even beneath a grant.
	Sockets []string
	// HideProcesses closes the command lines and other details of processes
	// outside the sandbox.
	HideProcesses bool
}

// Link is a symbolic link and its unresolved content.
type Link struct {
	Path   string
	Target string
}

// Port leads connections to 127.0.0.1:Inside to the host's 127.0.0.1:Host. The
// two differ only for a backend with PortRedirect.
type Port struct {
	Inside uint16
	Host   uint16
}
