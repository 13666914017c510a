package core

import (
	"io/fs"
	"net"
	"net/netip"
	"path/filepath"
	"slices"
	"strings"

	"github.com/cordon/cordon/core/internal/resolve"
	"github.com/cordon/cordon/sdk/policy"
	"github.com/cordon/cordon/sdk/refusal"
)

const (
	tooBroad = "a grant would open too much"
	// maxSurveyed is the size of the largest tree that is searched for secrets, and
	// so of the largest that is suggested.
	maxSurveyed = 30_000
)

// The lists are words, of which each is a pattern for filepath.Match.
const (
	secretNames = `.env .env.* *.env .envrc .netrc _netrc .npmrc .pypirc .pgpass .htpasswd .git-credentials .ssh .gnupg .aws .kube .docker
		id_rsa* id_dsa* id_ecdsa* id_ed25519* *.key *key.pem *key*.json *.p12 *.pfx *.jks *.keystore *.kdbx *.keytab *.gpg *.age *.tfstate *.tfvars
		credentials credentials.json credentials.toml credentials.y*ml .credentials* auth.json kubeconfig *_history
		secret secrets .secret* secret.txt secrets.txt secret*.json secret*.toml secret*.y*ml *.secret
		token .token *-token *_token token.txt token*.json password passwords password*.txt`
	// gatheringPlaces hold the files of many programs, or all of a kind. "~" is the home.
	gatheringPlaces = `/* /var/* /run/* /run/user/* /home/* /Users/* /media/* /mnt/* /Volumes/* /private/* /private/var/* /usr/local
		~/.config ~/.cache ~/.local ~/.local/share ~/.local/state ~/Desktop ~/Documents ~/Downloads ~/Pictures ~/Library ~/Library/*`
	systemPlaces = `/bin /boot /etc /lib /lib32 /lib64 /sbin /sys /usr /nix /gnu /var/spool /private/etc /Library /System`
	// probedPaths are tried by C libraries, runtimes and shells as they start.
	probedPaths = `/etc/gai.conf /etc/host.conf /etc/ld.so.preload /etc/locale.alias /etc/profile.d
		/etc/bash_completion* /etc/netsvc.conf /etc/selinux /etc/gnutls /etc/gcrypt /etc/gss /etc/java*/jvm-*.cfg
		/sys/fs/cgroup /sys/fs/selinux /sys/devices/system/node /sys/kernel/mm /proc/* /dev/tty /dev/dtracehelper /dev/log
		/run/nscd /var/run/nscd /run/systemd/userdb /run/systemd/journal /run/systemd/resolve /tmp/hsperfdata_*`
)

func matches(patterns, text string) bool {
	for pattern := range strings.FieldsSeq(patterns) {
		if ok, _ := filepath.Match(pattern, text); ok {
			return true
		}
	}
	return false
}

func within(patterns, path string) bool {
	for ; filepath.IsAbs(path) && path != "/"; path = filepath.Dir(path) {
		if matches(patterns, path) {
			return true
		}
	}
	return false
}

func (a *adviser) isProbe(r refusal.Refusal) bool {
	switch r.Operation {
	case refusal.Connect:
		// A resolver tries DNS before the proxy is asked, and a client waits for the sandbox's own server.
		host, port, _ := net.SplitHostPort(r.Target)
		return port == "53" || port == "0" || !a.failed && net.ParseIP(host).IsLoopback()
	case refusal.Read:
		if policy.Contains(r.Target, a.resolved.Dir) { // looking upwards for a project's root
			return true
		}
	case refusal.Write:
		if strings.Contains(r.Target+"/", "/__pycache__/") {
			return true
		}
	}
	return r.Note == "" && within(probedPaths, r.Target)
}

func isMetadataService(host string) bool {
	address, err := netip.ParseAddr(host)
	return err == nil && address.IsLinkLocalUnicast() || matches("metadata metadata.* instance-data* 100.100.100.200 168.63.129.16 fd00:ec2::*", host)
}

// intended says so if a rule was written to refuse just this.
func (a *adviser) intended(r ruling, path string) string {
	switch {
	case r.entry == nil:
		return ""
	case a.isGitConfig(path):
		return "git outside obeys this file, so run what changes it (git remote add, push -u, config) outside the sandbox"
	case r.entry.Mode == resolve.Private:
		return "it is private, and no grant opens it"
	case r.entry.Mode == resolve.Deny && r.entry.Builtin:
		return "it is closed as a secret"
	case r.entry.Mode == resolve.ReadOnly && r.entry.Builtin:
		return "programs outside obey it, so change it outside the sandbox"
	case r.entry.Mode != resolve.Grant || a.resolved.Policy.Paths.Narrows(policy.Rule{Path: r.entry.Path, Access: r.access}):
		return "the rule at " + r.entry.Origin.String() + " refuses it"
	}
	return ""
}

func (l *launch) isGitConfig(path string) bool {
	return slices.ContainsFunc(l.resolved.Entries, func(e resolve.Entry) bool { return e.Path == path && guardsGitConfig(e) })
}

func guardsGitConfig(e resolve.Entry) bool {
	return e.Mode == resolve.ReadOnly && e.Builtin && filepath.Base(e.Path) == "config"
}

func secretDoubt(path string) string {
	for name := range strings.SplitSeq(strings.ToLower(path), "/") {
		if matches(secretNames, name) {
			return "it looks like a secret"
		}
	}
	return ""
}

// doubt says why a grant must not be suggested, or is empty.
func (a *adviser) doubt(grant Change) string {
	doubt, known := a.doubts[grant]
	if !known {
		doubt = a.findDoubt(grant.Value, grant.Allows == "write")
		a.doubts[grant] = doubt
	}
	return doubt
}

func (a *adviser) findDoubt(path string, write bool) string {
	related := func(other string) bool { return policy.Contains(other, path) || policy.Contains(path, other) }
	short := path
	if policy.Contains(a.home, path) && a.home != "/" {
		short = "~" + path[len(a.home):]
	}
	switch {
	case Escape(path) != path || strings.ContainsAny(path, "{}"):
		return "its name cannot be written in a policy"
	case policy.Contains(path, a.home) || policy.Contains(path, filepath.Dir(a.place.Dir)) || matches(gatheringPlaces, path) || matches(gatheringPlaces, short):
		return tooBroad + ": all of " + path
	case within("/dev /proc", path):
		return "a device or a process is not suggested"
	case write && (within(systemPlaces, path) || slices.ContainsFunc(a.searchPath, related) || strings.Contains(path+"/", "/.git/")):
		return "programs outside run what is there"
	case write && strings.HasPrefix(short, "~/.") && !strings.HasPrefix(short, "~/.cache/"):
		return "programs outside obey their settings in the home"
	}
	for _, e := range a.resolved.Entries {
		closes := e.Mode == resolve.Deny || e.Mode == resolve.Private
		if !closes && (!write || e.Mode != resolve.ReadOnly && e.Mode != resolve.Locked) {
			// A toolchain that Cordon opened for reading is run outside too.
			if write && e.Mode == resolve.Grant && e.Builtin && e.Access == policy.Read && related(e.Path) {
				return "programs outside run what is there"
			}
		} else if policy.Contains(path, e.Path) {
			return tooBroad + ": " + path + " holds the protected " + e.Path
		} else if policy.Contains(e.Path, path) && (!closes || a.resolved.Policy.Paths.Access(path) == policy.Closed) {
			return "it lies in the protected " + e.Path
		}
	}
	return a.survey(path)
}

// survey looks through a tree for secrets.
func (a *adviser) survey(top string) (doubt string) {
	seen := 0
	_ = filepath.WalkDir(top, func(path string, entry fs.DirEntry, err error) error {
		switch seen, a.budget = seen+1, a.budget-1; {
		case err != nil:
			return nil // what this account cannot list, a sandbox cannot either
		case seen > maxSurveyed || a.budget < 0 && path != top:
			doubt = tooBroad + ": all of " + top
		case secretDoubt(entry.Name()) != "":
			doubt = tooBroad + ": " + path + " looks like a secret"
		default:
			return nil
		}
		return fs.SkipAll
	})
	return doubt
}
