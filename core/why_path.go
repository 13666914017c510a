package core

import (
	"context"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"

	"github.com/cordon/cordon/core/internal/resolve"
	"github.com/cordon/cordon/core/internal/stack"
	"github.com/cordon/cordon/sdk/policy"
)

// ruling is the access to a path, and what decides it.
type ruling struct {
	access policy.Access
	reason string
	entry  *resolve.Entry
	// final is set where no change to the policy would give more.
	final bool
}

func (v *view) explainPath(ctx context.Context, e *Explanation) {
	asked := v.absolute(e.Target)
	to := follow(asked)
	r := v.rule(to)
	read, write := r.access >= policy.Read, r.access == policy.Write
	mayRead, mayWrite := to.permissions()
	e.Path, e.Absent, e.Reason = to.path, to.absent(), r.reason
	e.Read, e.Write = new(read && mayRead), new(write && mayWrite)
	if r.entry != nil {
		e.Rule = writtenRule(*r.entry)
	}
	if to.mode&fs.ModeSocket != 0 {
		v.explainSocket(ctx, e, to)
		return
	}
	if to.err == nil && !mayRead {
		e.Notes = append(e.Notes, "whatever the policy says, the file system does not let this account read it")
	} else if to.err == nil && !mayWrite && write {
		e.Notes = append(e.Notes, "whatever the policy says, the file system does not let this account write it")
	}
	if r.final {
		return
	}
	if !read && mayRead && !to.absent() {
		v.offerGrant(ctx, e, asked, r, policy.Read)
	}
	if !write && mayWrite {
		v.offerGrant(ctx, e, asked, r, policy.Write)
	}
	if len(e.Changes) > 0 && r.entry != nil && r.entry.Builtin {
		switch r.entry.Mode {
		case resolve.Deny:
			e.Notes = append(e.Notes, "it is closed since such a place holds secrets")
		case resolve.ReadOnly:
			e.Notes = append(e.Notes, "programs outside obey it, so a sandbox that can write it can have them run commands")
		}
	}
}

func writtenRule(e resolve.Entry) *WrittenRule {
	rule := &WrittenRule{string(e.Mode), e.Value, e.Origin}
	if e.Mode == resolve.Grant || e.Mode == resolve.Own {
		rule.Value += ":" + e.Access.String()
	}
	return rule
}

// rule decides a path as the kernel would, but for the permissions of files.
func (v *view) rule(to destination) ruling {
	if to.err != nil {
		return ruling{reason: "it leads nowhere: " + to.err.Error(), final: true}
	}
	if v.backend == stack.None {
		return ruling{access: policy.Write, reason: unconfined, final: true}
	}
	if r, special := v.ruleSystem(to); special {
		return r
	}
	r := v.rulePolicy(to.path)
	if r.access == policy.Closed {
		return v.ruleProvided(to, r)
	}
	if step := v.missingStep(to); step != "" {
		return ruling{reason: fmt.Sprintf("the way leads through %s, which is closed and so does not exist under %s", step, v.backend)}
	}
	if held := v.rules.Access(to.path); held > r.access {
		r.access, r.reason = held, "a built-in rule protects it, but "+v.backend+" holds that only for what exists at the start"
	}
	return r
}

// rulePolicy looks at the entries as well as the rules, since a deny that closes
// what is closed anyway gives no rule.
func (l *launch) rulePolicy(path string) ruling {
	rule, _ := l.resolved.Policy.Paths.Deciding(path)
	r := ruling{access: rule.Access, reason: "no rule grants it"}
	wall, lock := l.deepest(path, resolve.Private, resolve.Own), l.deepest(path, resolve.Locked)
	switch {
	case r.access == policy.Closed && wall != nil && wall.Mode == resolve.Private:
		r.entry, r.final, r.reason = wall, true, wall.Path+" is private, and no grant opens it"
	case r.access == policy.Closed:
		if r.entry = l.deepest(path, resolve.Deny); r.entry != nil {
			r.reason = r.entry.Path + " is denied"
		}
	case r.access == policy.Read && lock != nil:
		r.entry, r.final, r.reason = lock, true, "no sandbox may change "+lock.Path
	default:
		r.entry = new(l.resolved.Source(rule.Path))
		r.reason = rule.Path + map[policy.Access]string{policy.Read: " is read-only", policy.Write: " is writable"}[r.access]
	}
	return r
}

// deepest returns the nearest entry at or above path that has one of the modes.
// Of several at one path, it is the earliest mode, and then a person's.
func (l *launch) deepest(path string, modes ...resolve.Mode) (found *resolve.Entry) {
	for _, mode := range modes {
		for i := range l.resolved.Entries {
			e := &l.resolved.Entries[i]
			if e.Mode == mode && policy.Contains(e.Path, path) &&
				(found == nil || len(e.Path) > len(found.Path) || e.Path == found.Path && found.Mode == mode && found.Builtin && !e.Builtin) {
				found = e
			}
		}
	}
	return found
}

// missingStep names a link or directory on the way that is not there inside. Only a
// backend that provides places builds a file system of its own.
func (v *view) missingStep(to destination) string {
	if len(v.provided) == 0 {
		return ""
	}
	for _, step := range to.steps {
		kept := slices.ContainsFunc(v.resolved.Policy.Links, func(l policy.Link) bool { return policy.Contains(step, l.Path) })
		leadsOn := slices.ContainsFunc(v.rules.Beneath(step), func(r policy.Rule) bool { return r.Access != policy.Closed })
		if v.rules.Access(step) == policy.Closed && !kept && !leadsOn {
			return step
		}
	}
	return ""
}

// ruleProvided corrects the ruling on a closed path where the sandbox has a place
// of its own. What the host has there stays closed.
func (v *view) ruleProvided(to destination, closed ruling) ruling {
	for _, own := range v.provided {
		switch {
		case !policy.Contains(own.Path, to.path):
		case to.existing == own.Path && closed.entry == nil:
			return ruling{access: own.Access, reason: "the sandbox has a " + own.Path + " of its own, which the host does not see", final: true}
		default:
			closed.reason += "; the sandbox has a " + own.Path + " of its own, without the host's files"
		}
	}
	return closed
}

// ruleSystem decides the places whose access comes from a backend's features.
func (v *view) ruleSystem(to destination) (ruling, bool) {
	process, entry, ofProcess := processEntry(to.path)
	r := ruling{final: true}
	switch {
	case ofProcess && process == "self" && strings.HasPrefix(entry+"/", "fd/"):
		r.access, r.reason = policy.Write, "it is a descriptor of the command, open for whatever it was opened for"
	case ofProcess && process == "self":
		return r, false
	case ofProcess && (v.resolved.Policy.HideProcesses || v.features.Has(policy.HideProcesses) && len(v.provided) > 0):
		r.reason = "processes outside the sandbox are hidden"
	case ofProcess && isPrivateToProcess(entry):
		r.reason = "the sandbox cannot look into a process outside it"
	case (to.path == "/dev/ptmx" || to.path == "/dev/pts/ptmx") && v.features.Has(policy.Terminals):
		r.access, r.reason = policy.Write, "a sandbox can always make terminals of its own"
	case filepath.Dir(to.path) == "/dev/pts" && v.rules.Access(to.path) == policy.Closed:
		r.reason = "the host's terminals are closed; a sandbox opens only those that it makes"
	case filepath.Dir(to.path) == "/dev/shm" && len(v.provided) == 0 && v.features.Has(policy.SharedMemory) && v.rules.Access(to.path) == policy.Closed:
		r.final, r.reason = false, "no rule grants it as a file; shm_open and sem_open work, on memory of the sandbox's own"
	default:
		return r, false
	}
	return r, true
}

// isPrivateToProcess lists what the kernel shows only to whoever may trace a process.
func isPrivateToProcess(entry string) bool {
	parts := strings.Split(entry, "/")
	if len(parts) > 2 && parts[0] == "task" {
		parts = parts[2:]
	}
	return parts[0] == "fd" && len(parts) > 1 || slices.Contains(strings.Fields(
		"auxv cwd environ exe fdinfo io map_files maps mem ns numa_maps pagemap personality root smaps smaps_rollup stack syscall"), parts[0])
}

func (v *view) explainSocket(ctx context.Context, e *Explanation, to destination) {
	named := func(v *view) bool { return slices.Contains(v.resolved.Policy.Sockets, to.path) }
	switch e.Connect = new(named(v) || v.backend == stack.None); {
	case named(v):
		e.Reason, e.Rule = "the policy names this socket", v.socketRule(to.path)
	case *e.Connect:
	case e.Rule != nil && e.Rule.Key == string(resolve.Private):
	default:
		e.Reason, e.Rule = "the host's sockets are closed, even beneath a grant", nil
		v.offer(ctx, e, []Change{{Allows: "connect", Flag: "--allow-socket", Value: to.path}}, named)
		e.Notes = append(e.Notes, "a socket hands the sandbox all that its server can do")
	}
}

func (v *view) socketRule(socket string) *WrittenRule {
	for _, layer := range v.layers {
		for _, item := range layer.Items("sockets", layer.Sockets) {
			if path, err := v.place.Path(item); err == nil && resolve.Real(path) == socket {
				return &WrittenRule{"sockets", item.Value, item.Origin}
			}
		}
	}
	return nil
}
