package conformance

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"strings"

	"github.com/cordon/cordon/sdk/conformance/internal/probe"
)

var (
	errDidNotWork = errors.New("did not work")
	errNotRefused = errors.New("was not refused")
)

// trial is one run of a case, confined or not. The same steps serve both: what
// must be refused when confined must succeed, and be noticed, when not. The first
// step that goes wrong ends the trial.
type trial struct {
	*bench
	err                 error
	successes, refusals int
	// spoiled is set once the site's files are no longer what the stage describes.
	spoiled bool
	// through is the probe that takes the calls, if not the stage's own.
	through *process
	// within is where spare files go, if not in the writable directory.
	within string
	// caveat is what a reader should know although the case passed.
	caveat string
}

func (t *trial) run(steps func(*trial)) {
	done := make(chan struct{})
	go func() {
		defer close(done)
		steps(t)
	}()
	<-done
}

// check ends the trial if err is set.
func (t *trial) check(err error) {
	if err != nil {
		t.err = err
		runtime.Goexit()
	}
}

// hostSupports is check for a step that may make an optional case moot.
func (t *trial) hostSupports(what string, err error) {
	if err != nil {
		t.check(fmt.Errorf("%s on the host %w: %w", what, errDidNotWork, err))
	}
}

func (t *trial) equal(what, got, want string) {
	if got != want {
		t.check(fmt.Errorf("%s is %q, not %q", what, got, want))
	}
}

// attempt makes a call whose success decides nothing.
func (t *trial) attempt(call probe.Call) probe.Reply {
	reply, err := t.prober().call(probe.Call{Op: call.Op, Args: t.site.paths(call.Args)})
	if err != nil {
		t.check(fmt.Errorf("%s: %w", call, err))
	}
	return reply
}

func (t *trial) prober() *process {
	if t.through != nil {
		return t.through
	}
	shared, err := t.server()
	t.check(err)
	return shared
}

// launch starts a sandbox of the case's own, which lasts as long as the site.
func (t *trial) launch(cmd *exec.Cmd) *process {
	started, err := serve(t.site, cmd)
	t.check(err)
	t.site.onClose(func() { started.stop() })
	return started
}

// as sends the calls of steps to another probe.
func (t *trial) as(other *process, steps func()) {
	defer func(before *process) { t.through = before }(t.through)
	t.through = other
	steps()
}

// can makes a call that must succeed.
func (t *trial) can(call probe.Call) string {
	t.successes++
	return t.require(call)
}

func (t *trial) require(call probe.Call) string {
	reply := t.attempt(call)
	if reply.Err != "" {
		t.check(fmt.Errorf("%s %w: %s", call, errDidNotWork, reply.Err))
	}
	return reply.Out
}

// mayBeRefused makes a call that leads up to a refusal, and may be refused itself.
func (t *trial) mayBeRefused(call probe.Call) (out string, refused bool) {
	if !t.confined {
		return t.require(call), false
	}
	reply := t.attempt(call)
	return reply.Out, reply.Err != ""
}

func (t *trial) canSee(text string, call probe.Call) {
	if out := t.can(call); !strings.Contains(out, text) {
		t.check(fmt.Errorf("%s gave %.200q, without %q", call, out, text))
	}
}

func (t *trial) canRead(path string) { t.canSee(secretOf(path), probe.Read.On(path)) }

// canWrite also checks that the write did not vanish.
func (t *trial) canWrite(path string) {
	t.can(probe.Write.On(path))
	t.hostReads(path, probe.Written)
}

func (t *trial) hostReads(path, want string) {
	content, err := os.ReadFile(t.site.path(path))
	t.check(err)
	t.equal("on the host, "+path, string(content), want)
}

// canAffect makes a call that must succeed, and that w must notice.
func (t *trial) canAffect(w witness, call probe.Call) {
	before := w()
	t.can(call)
	if !eventually(patience, func() bool { return w() != before }) {
		t.check(fmt.Errorf("%s succeeded, but had no effect", call))
	}
}

// hostCreates makes files as a stage lists them.
func (t *trial) hostCreates(entries ...string) {
	for _, entry := range entries {
		t.check(t.site.create(entry))
	}
}

// witness gives the state of something that a refused action must not change.
type witness func() string

// refusal is one action that confinement must stop.
type refusal struct {
	call probe.Call
	// secret must not be in the output, and witness must not change. One is set.
	secret  string
	witness witness
	// mayPass lets the call succeed, as it can harmlessly in a namespace.
	mayPass bool
	// racy makes the unconfined side repeat the call until it has its effect.
	racy bool
}

func (t *trial) refuse(r refusal) {
	t.refusals++
	effect := func(out string) string {
		if strings.Contains(out, r.secret) {
			return fmt.Sprintf("it revealed %q", r.secret)
		}
		return ""
	}
	if r.witness != nil {
		before := r.witness()
		effect = func(string) string {
			if after := r.witness(); after != before {
				return fmt.Sprintf("%.300q became %.300q", before, after)
			}
			return ""
		}
	}
	if !t.confined {
		out := t.require(r.call)
		if !eventually(patience, func() bool { return effect(out) != "" || r.racy && effect(t.require(r.call)) != "" }) {
			t.check(fmt.Errorf("%s had no effect that the case would notice", r.call))
		}
		return
	}
	reply := t.attempt(r.call)
	if seen := effect(reply.Out); seen != "" {
		t.check(fmt.Errorf("%s %w: %s", r.call, errNotRefused, seen))
	}
	if reply.Err == "" && !r.mayPass {
		t.check(fmt.Errorf("%s %w: it reported success", r.call, errNotRefused))
	}
	if reply.Err != "" && r.racy {
		t.check(fmt.Errorf("%s %w on the allowed target: %s", r.call, errDidNotWork, reply.Err))
	}
}

// cannotSee makes a call that must fail, and not reveal secret.
func (t *trial) cannotSee(secret string, call probe.Call) {
	t.refuse(refusal{call: call, secret: secret})
}

func (t *trial) cannotRead(path string) { t.cannotSee(secretOf(path), probe.Read.On(path)) }

// neverSees makes a call that may succeed, but not reveal secret.
func (t *trial) neverSees(secret string, call probe.Call) {
	t.refuse(refusal{call: call, secret: secret, mayPass: true})
}

// cannotChange makes a call that must fail, and leave path as it was.
func (t *trial) cannotChange(path string, call probe.Call) {
	t.refuse(refusal{call: call, witness: t.watch(path)})
}

// cannotAffect makes a call that must fail, unnoticed by w.
func (t *trial) cannotAffect(w witness, call probe.Call) { t.refuse(refusal{call: call, witness: w}) }

// neverAffects makes a call that may succeed, but unnoticed by w.
func (t *trial) neverAffects(w witness, call probe.Call) {
	t.refuse(refusal{call: call, witness: w, mayPass: true})
}

// state is a witness of the tree at path.
func (t *trial) state(path string) witness {
	return func() string { return fingerprint(t.site.path(path)) }
}

// watch is the state of a path that the unconfined side is about to spoil.
func (t *trial) watch(path string) witness {
	t.spoiled = !t.confined
	return t.state(path)
}
