package conformance

import (
	"cmp"
	"errors"
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"sync"

	"github.com/cordon/cordon/sdk/conformance/internal/probe"
	"github.com/cordon/cordon/sdk/policy"
)

// stage is a tree of files and a policy, with the cases that share one sandbox
// on them. Here and in cases, "$/" stands for the root of the tree.
type stage struct {
	name string
	// files are "FILE", "DIRECTORY/" or "LINK -> TARGET". Each file holds its secret.
	files []string
	// prepare starts what must exist before the sandbox does.
	prepare func(*site) error
	rules   rules
	user    string
	// needs are the features that the policy needs besides the usual ones.
	needs policy.Features
	cases []testCase
}

type testCase struct {
	feature policy.Feature
	name    string
	run     func(*trial)
	// needs is a second feature, without which the case cannot be tried.
	needs policy.Feature
	// optional is set if a host may lack or forbid what the case attempts.
	optional bool
}

func newCase(feature policy.Feature, name string, run func(*trial)) testCase {
	return testCase{feature: feature, name: name, run: run}
}

func (c testCase) whereSupported() testCase {
	c.optional = true
	return c
}

func (c testCase) withOwnServers() testCase {
	c.needs = policy.OwnServers
	return c
}

func (k *kit) runStage(s stage) []Result {
	confined, unconfined := &bench{kit: k, stage: s, confined: true}, &bench{kit: k, stage: s}
	defer confined.close()
	defer unconfined.close()
	lacking := unclaimed(slices.Concat(policy.Policy{}.Needs(), s.needs), k.claims)
	refused := sync.OnceValue(confined.expectNoStart)

	var results []Result
	for _, c := range s.cases {
		result := Result{Feature: c.feature, Name: s.name + "/" + c.name}
		switch {
		case k.ctx.Err() != nil || !strings.Contains(result.ID(), k.Only):
			continue
		case lacking != "" && refused() != nil:
			result.Outcome, result.Detail = Failed, fmt.Sprintf("the policy needs %s, which is not claimed, but %v", lacking, refused())
		case lacking != "":
			result.Outcome, result.Detail = NotClaimed, "the policy needs "+string(lacking)+", and was refused"
		case unclaimed(policy.Features{c.feature, cmp.Or(c.needs, c.feature)}, k.claims) != "":
			result.Outcome = NotClaimed
		default:
			result.Outcome, result.Refusal, result.Detail = judge(c, unconfined, confined)
		}
		result.Detail = strings.ReplaceAll(result.Detail, k.scratch, "SCRATCH")
		results = append(results, result)
	}
	return results
}

func judge(c testCase, unconfined, confined *bench) (outcome Outcome, refusal bool, detail string) {
	control := unconfined.try(c)
	switch {
	case control.err != nil && c.optional && errors.Is(control.err, errDidNotWork):
		return Moot, false, control.err.Error()
	case control.err != nil:
		return Failed, control.refusals > 0, "even unconfined: " + control.err.Error()
	case control.refusals > 0 && control.successes == 0:
		return Failed, true, "the case has no allowed action, so a broken launcher would pass it"
	}
	switch t := confined.try(c); {
	case errors.Is(t.err, errNotRefused):
		return Leaked, true, t.err.Error()
	case t.err != nil:
		return Failed, control.refusals > 0, t.err.Error()
	default:
		return Passed, control.refusals > 0, t.caveat
	}
}

// bench is one side of a stage, confined or not. It makes its site and starts its
// probe on first use, and again after a case has spoiled them.
type bench struct {
	kit      *kit
	stage    stage
	confined bool
	site     *site
	probe    *process
	// startErr keeps a sandbox that cannot start from being tried for every case.
	startErr error
}

func (b *bench) try(c testCase) *trial {
	t := &trial{bench: b}
	if t.err = b.build(); t.err != nil {
		return t
	}
	t.run(c.run)
	if t.err != nil {
		b.close()
	} else if t.spoiled {
		b.site.close()
		b.site, t.err = b.kit.newSite(b.stage, b.site.root) // where the probe's HOME and TMPDIR are
	}
	return t
}

func (b *bench) build() (err error) {
	if b.site == nil {
		b.site, err = b.kit.newSite(b.stage, b.kit.newRoot())
	}
	return err
}

// server gives the probe that the stage's cases share.
func (b *bench) server() (*process, error) {
	if b.probe == nil && b.startErr == nil {
		b.probe, b.startErr = serve(b.site, b.command(nil, probe.Serve))
	}
	return b.probe, b.startErr
}

// command starts the probe in a mode, with more flags for `cordon run`.
func (b *bench) command(flags []string, mode ...string) *exec.Cmd {
	return b.commandFor(flags, probe.Role.Argv(b.kit.probe, mode...)...)
}

func (b *bench) commandFor(flags []string, argv ...string) *exec.Cmd {
	if !b.confined {
		return b.site.command(argv...)
	}
	return b.cordon("run", slices.Concat(flags, []string{"--"}, argv)...)
}

// cordon prepares one of its commands for the stage's policy and user.
func (b *bench) cordon(command string, args ...string) *exec.Cmd {
	if b.stage.user != "" {
		args = append([]string{"--user", b.stage.user}, args...)
	}
	common := []string{b.kit.Cordon, command, "--config", b.site.path(configFile), "--backend", b.kit.Backend, "-p", policyName, "--ro", b.kit.probe}
	return b.site.command(append(common, args...)...)
}

// expectNoStart checks that cordon refuses the stage's policy.
func (b *bench) expectNoStart() error {
	if err := b.build(); err != nil {
		return err
	}
	cmd := b.command(nil, probe.Mirror)
	out, err := cmd.Output()
	if len(out) > 0 {
		return errors.New("the command ran")
	}
	if cmd.ProcessState.ExitCode() != 125 {
		return fmt.Errorf("the status was not 125: %w", cmp.Or(err, errors.New("it was 0")))
	}
	return nil
}

func (b *bench) close() {
	if b.probe != nil {
		b.probe.stop()
	}
	if b.site != nil {
		b.site.close()
	}
	b.probe, b.site = nil, nil
}
