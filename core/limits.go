package core

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"github.com/cordon/cordon/core/config"
	"github.com/cordon/cordon/core/internal/cgroup"
	"github.com/cordon/cordon/core/internal/guest/inside"
	"github.com/cordon/cordon/core/internal/resolve"
	"github.com/cordon/cordon/internal/excerpt"
	"github.com/cordon/cordon/sdk/policy"
)

// limits bounds what a whole sandbox may use.
type limits struct {
	cgroup.Limits
	host    *Host
	id      string
	written map[cgroup.Limit]config.Item
	// origin is where the last of them was written.
	origin config.Origin

	mutex sync.Mutex
	group *cgroup.Group
	timer *time.Timer
	meter meter
	hits  []LimitHit
}

// parseLimits checks the limits, and creates nothing.
func (h *Host) parseLimits(l *launch) (*limits, error) {
	lim := &limits{host: h, id: l.id}
	for _, layer := range l.layers {
		if !setsLimits(layer) {
			continue
		}
		if err := lim.add(layer); err != nil {
			return nil, err
		}
	}
	if lim.written == nil {
		return lim, nil
	}
	return lim, lockCgroups(l.resolved)
}

func setsLimits(layer config.Layer) bool { return layer.Limits != config.Limits{} }

// asWritten gives the last value of each limit.
func (lim *limits) asWritten() config.Limits {
	return config.Limits{Memory: lim.written[cgroup.Memory].Value, Processes: lim.Processes, CPUs: lim.CPUs}
}

func (lim *limits) add(layer config.Layer) (err error) {
	if lim.origin = layer.Origin("limits"); lim.written == nil {
		lim.written = map[cgroup.Limit]config.Item{}
	}
	note := func(name cgroup.Limit, value string) config.Origin {
		lim.written[name] = layer.Item("limits."+string(name), value)
		return lim.written[name].Origin
	}
	if size := layer.Limits.Memory; size != "" {
		at := note(cgroup.Memory, size)
		if lim.Memory, err = cgroup.ParseSize(size); err == nil && lim.Memory < cgroup.MinMemory {
			err = fmt.Errorf("it is less than %dMiB, in which little would start", cgroup.MinMemory>>20)
		}
		if err != nil {
			return at.Errorf("cannot limit memory to %.40q: %v", size, err).Fix(`write a size such as "512MiB" or "4GiB"`)
		}
	}
	if count := layer.Limits.Processes; count != 0 {
		lim.Processes = count
		if at := note(cgroup.Processes, fmt.Sprint(count)); count < cgroup.MinProcesses || count > cgroup.MaxProcesses {
			return at.Errorf("cannot limit processes to %d", count).
				Fix("write a number from %d to %d, such as 512; threads count too", cgroup.MinProcesses, cgroup.MaxProcesses)
		}
	}
	if cpus := layer.Limits.CPUs; cpus != 0 {
		lim.CPUs = cpus
		if at, inRange := note(cgroup.CPUs, fmt.Sprint(cpus)), cpus >= cgroup.MinCPUs && cpus <= cgroup.MaxCPUs; !inRange {
			return at.Errorf("cannot limit cpus to %v", cpus).Fix("write a number from %v to %d, such as 0.5 or 2", cgroup.MinCPUs, cgroup.MaxCPUs)
		}
	}
	return nil
}

// lockCgroups keeps a sandbox, whose account owns its cgroup, from changing or leaving that.
func lockCgroups(r *resolve.Resolved) error {
	for _, mount := range cgroup.Mounts() {
		for _, e := range r.Entries {
			if e.Access == policy.Write && policy.Contains(mount, e.Path) {
				return e.Origin.Errorf("%s %q would let the sandbox change its own limits", e.Mode, e.Value).Fix("grant it :ro, or remove the limits")
			}
		}
		r.Lock(mount, "built-in: the sandbox's limits")
	}
	return nil
}

// start starts a launcher within the limits. It is called again if that one fails.
func (lim *limits) start(launcher *exec.Cmd) (err error) {
	if lim.written == nil {
		return launcher.Start()
	}
	lim.mutex.Lock()
	defer lim.mutex.Unlock()
	lim.closeGroup()
	lim.group, err = lim.host.startLimited(launcher, lim.id, lim.Limits)
	if unavailable, ok := errors.AsType[*cgroup.Unavailable](err); ok {
		return lim.origin.Errorf("cannot enforce the limits: %s", unavailable.Problem).Fix("%s", unavailable.Remedy)
	} else if err == nil {
		lim.startMeter()
	}
	return err
}

func (h *Host) startLimited(launcher *exec.Cmd, id string, bounds cgroup.Limits) (*cgroup.Group, error) {
	return cgroup.Start(launcher, cgroup.Options{
		Limits: bounds, ID: id, Binary: h.options.Binary, Lock: filepath.Join(h.places.runtime, "cgroup.lock"),
		Variable: inside.LimitsVariable, Getenv: h.getenv,
	})
}

// release runs after the launcher has ended, while the log is still open.
func (lim *limits) release(s *Sandbox) {
	lim.mutex.Lock()
	defer lim.mutex.Unlock()
	lim.check(s)
	lim.closeGroup()
}

func (lim *limits) closeGroup() {
	if lim.group == nil {
		return
	}
	lim.timer.Stop()
	_ = os.Remove(lim.meterFile())
	if err := lim.group.Close(); err != nil {
		lim.host.options.Logger.Warn("the sandbox's cgroup is left for the next start to remove", "error", err)
	}
	lim.group = nil
}

// diagnoseLimits tries all three limits on a process that does nothing.
func (h *Host) diagnoseLimits(context.Context) Finding {
	if _, err := h.openRunDir(); err != nil {
		return finding("limits", "", err, Lacking)
	}
	trial := &exec.Cmd{Args: []string{"/bin/sh", "-c", ":"}, Stderr: new(excerpt.Buffer)}
	group, err := h.startLimited(trial, strings.ToLower(rand.Text()[:10]), cgroup.Limits{Memory: 1 << 30, Processes: 512, CPUs: 1})
	if err != nil {
		return finding("limits", "", err, Lacking)
	}
	return finding("limits", "memory, processes and cpus, through "+group.Route, cmp.Or(trial.Wait(), group.Close()), Lacking)
}
