package core

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"

	"github.com/cordon/cordon/core/config"
	"github.com/cordon/cordon/core/internal/resolve"
	"github.com/cordon/cordon/core/internal/stack"
	"github.com/cordon/cordon/sdk/policy"
)

// Lesson is the policy that a command lacked.
type Lesson struct {
	// Name is one that the config does not use yet.
	Name string `json:"name"`
	// Policy extends the ones that the command ran under. It holds Spec.Policy too,
	// so the lesson of a later round contains those of the earlier ones.
	Policy config.Policy `json:"-"`
	// Hints has every refusal, also those that Policy does not answer.
	Hints []Hint   `json:"hints"`
	Notes []string `json:"notes,omitempty"`
	// Err is what the command ended with. A command that failed has probably
	// stopped at its first refusal: apply the lesson and learn again.
	Err error `json:"-"`
}

// Learn starts a sandbox, as confined as any other, calls run, and closes it. It
// gives an error only if it could not get that far.
func (h *Host) Learn(ctx context.Context, spec Spec, run func(*Sandbox) error) (*Lesson, error) {
	lesson := &Lesson{Name: "learned"}
	for n := 2; slices.Contains(h.options.Config.PolicyNames(), lesson.Name); n++ {
		lesson.Name = fmt.Sprint("learned-", n)
	}
	traced, err := h.tracing(ctx, spec)
	if err != nil {
		return nil, err
	}
	if len(traced.provided) > 0 {
		lesson.Notes = append(lesson.Notes, "under "+traced.backend+" closed paths do not exist, so attempts on them were not seen; try --backend auto")
	}
	sandbox, err := h.Start(ctx, traced.spec)
	if err != nil {
		return nil, err
	}
	lesson.Err = run(sandbox)
	if err := sandbox.Close(); err != nil {
		return nil, err
	}
	refusals := sandbox.Refusals()
	if len(refusals) >= maxRefusals {
		lesson.Notes = append(lesson.Notes, fmt.Sprintf("only the first %d refusals were kept", maxRefusals))
	}
	lesson.Hints = append([]Hint{}, sandbox.advise(append(refusals, sandbox.offPath(lesson.Err)...), lesson.Err != nil)...)
	lesson.write(sandbox.launch, spec.Policy)
	return lesson, nil
}

// tracing chooses the backend. One that builds a file system of its own leaves the
// closed paths out, and so refuses nothing that could be seen.
func (h *Host) tracing(ctx context.Context, spec Spec) (*view, error) {
	spec.Trace = true
	v, err := h.newView(ctx, spec)
	switch {
	case err != nil:
		return nil, err
	case v.backend == stack.None:
		return nil, errors.New("backend none refuses nothing, so there is nothing to learn\n  use --backend auto")
	case v.problem != "" && h.backendName(v.launch) != stack.Auto:
		return nil, errors.New(v.problem + "\n  use --backend auto")
	case len(v.provided) == 0 || h.backendName(v.launch) != stack.Auto:
		return v, nil
	}
	for _, choice := range h.backends.Auto {
		spec.Policy.Backend = choice.Backend
		if other, err := h.newView(ctx, spec); err == nil && other.problem == "" && len(other.provided) == 0 {
			return other, nil
		}
	}
	return v, nil
}

func withChanges(p config.Policy, hints []Hint) config.Policy {
	for _, hint := range hints {
		if hint.Change == nil {
			continue
		}
		if hint.Change.Remove != nil {
			p = hint.Change.Remove.from(p)
		}
		p = hint.Change.Apply(p)
	}
	return p
}

// write makes a policy that means in a config what given meant as arguments.
func (lesson *Lesson) write(l *launch, given config.Policy) {
	given.Grants = slices.DeleteFunc(slices.Clone(given.Grants), func(grant string) bool { return lesson.covers(l, grant) })
	p := withChanges(given, lesson.Hints)
	p.Backend = ""
	p.Extends = slices.DeleteFunc(slices.Concat(l.profile.policies, p.Extends), func(name string) bool { return name == "base" })
	for _, paths := range []*[]string{&p.Grants, &p.Deny, &p.ReadOnly, &p.Private, &p.Own, &p.Sockets, &p.Skills} {
		*paths = slices.Clone(*paths)
		for i, value := range *paths {
			// In a config, a relative path would start at the file.
			path, _ := config.SplitAccess(value)
			if first, _, _ := strings.Cut(path, "/"); !slices.Contains([]string{"", "~", "home", "cwd", "**", "{profile}", "{grant}"}, first) {
				(*paths)[i] = "cwd/" + value
			}
		}
	}
	p.Env = slices.DeleteFunc(slices.Clone(p.Env), func(variable string) bool {
		name, _, sets := strings.Cut(variable, "=")
		if sets {
			lesson.Notes = append(lesson.Notes, "the value given for "+name+" is left out, since it may be a secret")
		}
		return sets
	})
	lesson.Policy = p
}

// covers reports whether a new grant makes a given one needless.
func (lesson *Lesson) covers(l *launch, grant string) bool {
	written, access := config.SplitAccess(grant)
	path, err := l.place.Path(config.Item{Value: written})
	resolved := resolve.Real(path)
	return err == nil && slices.ContainsFunc(lesson.Hints, func(h Hint) bool {
		return h.Change != nil && policy.Contains(h.Change.Value, resolved) && policy.Contains(h.Change.Value, path) &&
			(h.Change.Flag == "--rw" || h.Change.Flag == "--ro" && access == policy.Read)
	})
}

// TOML is the policy as a block for a config, with the other refusals as comments.
// It is safe to print on a terminal.
func (lesson *Lesson) TOML() string {
	const maxComments, maxProbes = 40, 8
	var block strings.Builder
	comment := func(text string) { block.WriteString("# " + Escape(text) + "\n") }
	fmt.Fprintf(&block, "\n[policy.%s]\n", lesson.Name)
	for field, value := range reflect.ValueOf(lesson.Policy).Fields() {
		if isList := value.Kind() == reflect.Slice; !value.IsZero() && (!isList || value.Len() > 0) {
			encoder := toml.NewEncoder(&block).SetTablesInline(true).SetArraysMultiline(isList && value.Len() > 1)
			_ = encoder.Encode(map[string]any{field.Tag.Get("toml"): value.Interface()}) // a policy has only what TOML can hold
		}
	}
	var probes []string
	comments := 0
	for _, hint := range lesson.Hints {
		switch {
		case hint.Change != nil:
		case hint.Probe:
			probes = append(probes, hint.Target)
		default:
			if comments++; comments <= maxComments {
				comment(fmt.Sprintf("not granted: %s %s: %s", hint.Operation, hint.Target, hint.Reason))
			}
		}
	}
	if comments > maxComments {
		comment(fmt.Sprintf("and %d more, which --json lists", comments-maxComments))
	}
	// They are of interest only when nothing else explains a failure.
	if lesson.Err != nil && len(probes) == len(lesson.Hints) {
		for _, probe := range probes[max(len(probes)-maxProbes, 0):] {
			comment("not granted, since programs try it anyway: " + probe)
		}
	}
	for _, note := range lesson.Notes {
		comment(note)
	}
	return block.String()
}
