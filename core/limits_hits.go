package core

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/cordon/cordon/core/config"
	"github.com/cordon/cordon/core/internal/audit"
	"github.com/cordon/cordon/core/internal/cgroup"
)

// limitsInterval is how often a running sandbox is checked for limits that it hit.
const limitsInterval = time.Second

// LimitHit is a limit that held a sandbox back.
type LimitHit struct {
	// Name is "memory", "processes" or "cpus".
	Name   string        `json:"name"`
	Value  string        `json:"value"`
	Origin config.Origin `json:"origin"`
	// Count grows each time that it is hit.
	Count int `json:"count"`
}

func (hit LimitHit) String() string {
	effect := map[cgroup.Limit]string{
		cgroup.Memory: "a process was killed or refused memory", cgroup.Processes: "a new process or thread was refused", cgroup.CPUs: "it was slowed down",
	}[cgroup.Limit(hit.Name)]
	return fmt.Sprintf("the sandbox hit its %s limit of %s (%s): %s", hit.Name, hit.Value, hit.Origin, effect)
}

// meter is what it takes to read a sandbox's hits. It is kept in a file too, for the
// processes that join the sandbox.
type meter struct {
	Dir     string
	Written map[cgroup.Limit]config.Item
}

const meterSuffix = ".limits"

func (m meter) read() (hits []LimitHit) {
	for _, name := range []cgroup.Limit{cgroup.Memory, cgroup.Processes, cgroup.CPUs} {
		if item, set := m.Written[name]; !set {
			continue
		} else if count := cgroup.Hits(m.Dir, name); count > 0 {
			hits = append(hits, LimitHit{string(name), item.Value, item.Origin, count})
		}
	}
	return hits
}

func (lim *limits) meterFile() string {
	return filepath.Join(lim.host.places.ownRuntime, lim.id+meterSuffix)
}

func (lim *limits) startMeter() {
	lim.meter, lim.timer = meter{lim.group.Dir(), lim.written}, time.AfterFunc(limitsInterval, lim.watch)
	encoded, _ := json.Marshal(lim.meter)
	_ = os.WriteFile(lim.meterFile(), encoded, 0o600) // without it, a hit is still logged
}

// watch reports a hit while the sandbox still runs, which may be for days.
func (lim *limits) watch() {
	var owner *Sandbox
	lim.host.mutex.Lock()
	for s := range lim.host.sandboxes {
		if s.id == lim.id && s.launch != nil {
			owner = s
		}
	}
	lim.host.mutex.Unlock()
	lim.mutex.Lock()
	defer lim.mutex.Unlock()
	if owner != nil {
		lim.check(owner)
	}
	if lim.group != nil {
		lim.timer.Reset(limitsInterval)
	}
}

// check reports each limit the first time that it is hit. The caller holds the mutex.
func (lim *limits) check(s *Sandbox) {
	if lim.group == nil {
		return
	}
	for _, hit := range lim.meter.read() {
		if i := slices.IndexFunc(lim.hits, func(old LimitHit) bool { return old.Name == hit.Name }); i >= 0 {
			lim.hits[i] = hit
			continue
		}
		lim.hits = append(lim.hits, hit)
		s.record(audit.Event{Kind: audit.Limit, Operation: hit.Name, Note: hit.Value})
		lim.host.options.Logger.Warn(Escape(hit.String()), "user", s.user)
	}
}

// LimitsHit lists the limits that have held the sandbox back so far. It is complete
// after Close, but for a sandbox from Join, which can be asked only while it runs.
func (s *Sandbox) LimitsHit() []LimitHit {
	if s.launch == nil {
		return s.host.findMeter(s.id).read()
	}
	lim := s.launch.limits
	lim.mutex.Lock()
	defer lim.mutex.Unlock()
	lim.check(s)
	return slices.Clone(lim.hits)
}

func (h *Host) findMeter(id string) (m meter) {
	hosts, _ := os.ReadDir(h.places.runtime)
	for _, host := range hosts {
		if encoded, err := os.ReadFile(filepath.Join(h.places.runtime, host.Name(), id+meterSuffix)); err == nil {
			_ = json.Unmarshal(encoded, &m)
		}
	}
	return m
}
