package core

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"syscall"
	"time"

	"github.com/cordon/cordon/core/internal/audit"
	"github.com/cordon/cordon/core/internal/guest/wire"
	"github.com/cordon/cordon/sdk/refusal"
)

// maxRefusals bounds the distinct refusals that a sandbox remembers.
const maxRefusals = 10000

// journal records what happens in a sandbox, in the user's log and in memory.
type journal struct {
	log        *audit.Log
	reports    []*os.File
	reading    sync.WaitGroup
	complained sync.Once

	mutex    sync.Mutex
	refusals []refusal.Refusal
	seen     map[refusal.Refusal]bool
}

func (h *Host) logDir() string { return filepath.Join(h.places.state, "logs") }

func (j *journal) open(s *Sandbox) (err error) {
	j.log, err = audit.Open(s.host.logDir(), s.user)
	return err
}

func (j *journal) close() {
	for _, reports := range j.reports {
		_ = reports.SetReadDeadline(time.Now())
	}
	j.reading.Wait()
	closeAll(j.reports)
	if j.log != nil {
		_ = j.log.Close()
	}
}

func (s *Sandbox) record(event audit.Event) {
	event.Sandbox = s.id
	err := s.journal.log.Record(event)
	if errors.Is(err, os.ErrClosed) { // the exit of a command that closing the sandbox cut short
		var late journal
		if err = late.open(s); err == nil {
			err = late.log.Record(event)
			late.close()
		}
	}
	// A full disk is no reason to end running commands, but the gap must not be silent.
	if err != nil {
		s.journal.complained.Do(func() { s.host.options.Logger.Warn("events are missing from the log", "user", s.user, "error", err) })
	}
}

func (s *Sandbox) recordStart() {
	s.record(audit.Event{Kind: audit.Start, Backend: s.backend, Policy: s.launch.digest()})
}

func (s *Sandbox) recordExit(c *Cmd, status int) {
	if len(c.Args) > 0 {
		s.record(audit.Event{Kind: audit.Exit, Program: c.Args[0], Status: &status})
	}
}

// refused notes a refusal, the first time that it happens.
func (s *Sandbox) refused(r refusal.Refusal) {
	if s.remember(r) {
		s.record(audit.Event{Kind: audit.Refusal, Operation: string(r.Operation), Target: r.Target, Note: r.Note})
	}
}

// remember keeps a refusal for Refusals, and reports whether it is new.
func (s *Sandbox) remember(r refusal.Refusal) bool {
	j := &s.journal
	j.mutex.Lock()
	defer j.mutex.Unlock()
	if j.seen[r] || len(j.refusals) >= maxRefusals {
		return false
	}
	if j.seen == nil {
		j.seen = map[refusal.Refusal]bool{}
	}
	j.seen[r], j.refusals = true, append(j.refusals, r)
	return true
}

// Refusals lists what Cordon saw the sandbox being refused. It is complete after
// Close. Its text comes from the sandbox: pass it through Escape before printing.
func (s *Sandbox) Refusals() []refusal.Refusal {
	s.journal.mutex.Lock()
	defer s.journal.mutex.Unlock()
	return slices.Clone(s.journal.refusals)
}

// listenForRefusals returns the launcher's end of a new report socket.
func (s *Sandbox) listenForRefusals(canary string) (*os.File, error) {
	reports, theirs, err := wire.Pair(syscall.SOCK_DGRAM)
	if err != nil {
		return nil, err
	}
	s.journal.reports = append(s.journal.reports, reports)
	s.journal.reading.Go(func() {
		raw, _ := reports.SyscallConn()
		datagram := make([]byte, refusal.MaxSize)
		for queued := maxRefusals; queued > 0; {
			n, err := reports.Read(datagram)
			if os.IsTimeout(err) { // the sandbox has ended: take what is left
				_ = raw.Control(func(fd uintptr) { n, err = syscall.Read(int(fd), datagram) })
				queued--
			}
			if err != nil {
				return
			}
			if r, ok := refusal.Parse(datagram[:n]); ok && r.Target != canary {
				s.refused(r)
			}
		}
	})
	return theirs, nil
}
