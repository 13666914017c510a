package policy

import "slices"

// Feature is one promise that a backend can make. Each field of Policy maps to
// features in Needs, so a plugin that does not know a field cannot claim it.
type Feature string

// The features. Meaning gives the promise behind each.
const (
	Files             Feature = "files"
	Metadata          Feature = "metadata"
	ClosedDirectories Feature = "closed-directories"
	ProtectedPaths    Feature = "protected-paths"
	ChangingPaths     Feature = "changing-paths"
	NetworkOff        Feature = "network-off"
	PrivateNetwork    Feature = "private-network"
	HostPorts         Feature = "host-ports"
	PortRedirect      Feature = "port-redirect"
	PublishedPorts    Feature = "published-ports"
	HostSockets       Feature = "host-sockets"
	NamedSockets      Feature = "named-sockets"
	OwnServers        Feature = "own-servers"
	Processes         Feature = "processes"
	HideProcesses     Feature = "hide-processes"
	Terminals         Feature = "terminals"
	SharedMemory      Feature = "shared-memory"
	Cleanup           Feature = "cleanup"
	Refusals          Feature = "refusals"
	Trace             Feature = "trace"
)

var meanings = [...]struct {
	feature Feature
	meaning string
}{
	{Files, "only granted paths can be read or written"},
	{Metadata, "mode, owner, times and attributes change only in writable paths"},
	{ClosedDirectories, "a directory beneath a grant can be closed"},
	{ProtectedPaths, "beneath a grant, a file can be closed and a path made read-only"},
	{ChangingPaths, "rules hold for paths that the host creates or replaces later"},
	{NetworkOff, "no protocol reaches the network or the host's loopback"},
	{PrivateNetwork, "the sandbox has a loopback interface of its own"},
	{HostPorts, "listed ports of the host's loopback are reachable"},
	{PortRedirect, "such a port can have another number inside"},
	{PublishedPorts, "the sandbox can serve the host on listed loopback ports"},
	{HostSockets, "the host's unix sockets are closed (later ones need changing-paths)"},
	{NamedSockets, "listed unix sockets of the host are reachable"},
	{OwnServers, "the sandbox's own unix and loopback servers work"},
	{Processes, "other processes cannot be signalled, traced or adjusted"},
	{HideProcesses, "other processes' command lines cannot be read"},
	{Terminals, "new terminals work; others are closed and none can be typed into"},
	{SharedMemory, "POSIX shared memory works and is the sandbox's own"},
	{Cleanup, "every process ends with the sandbox, even if the guest is killed"},
	{Refusals, "the refusals that the backend sees are reported"},
	{Trace, "every refused file access can be reported"},
}

// Features is a set of features.
type Features []Feature

// AllFeatures lists every feature that this version knows.
func AllFeatures() Features {
	all := make(Features, len(meanings))
	for i, m := range meanings {
		all[i] = m.feature
	}
	return all
}

// Meaning states the promise in one line.
func (f Feature) Meaning() string {
	for _, m := range meanings {
		if m.feature == f {
			return m.meaning
		}
	}
	return "unknown to this version of cordon"
}

// Has reports whether f is in the set.
func (fs Features) Has(f Feature) bool { return slices.Contains(fs, f) }

// Needs lists the features without which p must not run.
func (p Policy) Needs() Features {
	needs := Features{Files, Metadata, HostSockets, Processes, Terminals}
	need := func(f Feature, needed bool) {
		if needed && !needs.Has(f) {
			needs = append(needs, f)
		}
	}
	for _, rule := range p.Paths {
		need(rule.NestedFeature(), p.Paths.Narrows(rule))
	}
	need(NetworkOff, !p.HostNetwork)
	need(HostPorts, len(p.Ports) > 0)
	for _, port := range p.Ports {
		need(PortRedirect, port.Inside != port.Host)
	}
	need(PublishedPorts, len(p.Published) > 0)
	need(NamedSockets, len(p.Sockets) > 0)
	need(HideProcesses, p.HideProcesses)
	return needs
}

// NestedFeature is the feature that holds r where it narrows a grant.
func (r Rule) NestedFeature() Feature {
	if r.Access == Closed && r.Kind == Directory {
		return ClosedDirectories
	}
	return ProtectedPaths
}
