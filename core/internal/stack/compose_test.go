package stack

import (
	"context"
	"slices"
	"strings"
	"testing"

	"github.com/cordon/cordon/core/config"
	"github.com/cordon/cordon/plugins"
	"github.com/cordon/cordon/sdk"
	"github.com/cordon/cordon/sdk/policy"
)

// recorder is a backend that returns a fixed launch and keeps its request.
type recorder struct {
	sdk.Backend
	launch  sdk.Launch
	request sdk.Request
}

func (r *recorder) Prepare(_ context.Context, request sdk.Request) (sdk.Launch, error) {
	r.request = request
	return r.launch, nil
}

func layer(name string, backend *recorder, without ...policy.Feature) Layer {
	features := slices.DeleteFunc(policy.AllFeatures(), policy.Features(without).Has)
	return Layer{Name: name, Plugin: plugins.Plugin{Backend: backend, Executable: "/nonexistent"}, Description: sdk.Description{Features: features}}
}

var (
	home   = policy.Rule{Path: "/home", Access: policy.Write, Kind: policy.Directory}
	closed = policy.Rule{Path: "/home/dir/private", Kind: policy.Directory}
	own    = policy.Rule{Path: "/home/dir/private/own", Access: policy.Read, Kind: policy.Directory}
	token  = policy.Rule{Path: "/home/token", Kind: policy.File}
	tmp    = policy.Rule{Path: "/tmp", Access: policy.Write, Kind: policy.Directory}
)

func job(builtin bool) Job {
	return Job{
		Policy: policy.Policy{Paths: policy.NewRules(home, closed, own, token), HideProcesses: true},
		Source: func(string) config.Item {
			return config.Item{Builtin: builtin, Origin: config.Origin{File: "f", Line: 7}}
		},
	}
}

func TestTheInnerBackendGetsOnlyWhatTheOuterLeft(t *testing.T) {
	outer := &recorder{launch: sdk.Launch{
		Argv: []string{"/outer"}, Files: [][]byte{{1}}, Provides: []policy.Rule{tmp}, Gaps: []sdk.Gap{{Feature: policy.HostSockets}},
	}}
	inner := &recorder{launch: sdk.Launch{Argv: []string{"/inner"}}}
	stack := Stack{"a+b", []Layer{layer("a", outer, policy.ChangingPaths), layer("b", inner)}}
	launch, err := stack.compose(t.Context(), job(false))
	if err != nil {
		t.Fatal(err)
	}
	if !slices.Equal(launch.Argv, []string{"/outer", "/inner"}) || len(launch.NotHeld) > 0 || inner.request.FirstFD != outer.request.FirstFD+1 {
		t.Errorf("launch %+v, inner descriptors from %d", launch, inner.request.FirstFD)
	}
	if got := inner.request.Policy; !slices.Equal(got.Paths, policy.Rules{home, token, tmp}) || !got.HostNetwork || got.HideProcesses {
		t.Errorf("the inner policy is %+v", got)
	}
	if !slices.Equal(launch.Watched, []string{closed.Path}) {
		t.Errorf("watched: %q", launch.Watched)
	}
	want := policy.Features{
		policy.Files, policy.Metadata, policy.ProtectedPaths, policy.ChangingPaths, policy.HostSockets, policy.OwnServers, policy.Refusals,
	}
	if !slices.Equal(inner.request.Hold, want) {
		t.Errorf("the inner backend holds %v, want %v", inner.request.Hold, want)
	}
}

func TestADirectoryIsAlsoHeldInsideWhereTheSplitWouldNotShow(t *testing.T) {
	for name, rules := range map[string]policy.Rules{
		"beside a closed file":  policy.NewRules(home, token, policy.Rule{Path: "/home/keys", Kind: policy.Directory}),
		"in a read-only grant":  policy.NewRules(policy.Rule{Path: "/home", Access: policy.Read, Kind: policy.Directory}, closed),
		"read-only, not closed": policy.NewRules(home, own),
	} {
		inner, job := &recorder{}, job(false)
		job.Policy.Paths = rules
		launch, err := Stack{"a+b", []Layer{layer("a", &recorder{}, policy.ChangingPaths), layer("b", inner)}}.compose(t.Context(), job)
		if got := inner.request.Policy.Paths; err != nil || len(launch.Watched) > 0 || !slices.Equal(got, rules) {
			t.Errorf("%s: the inner rules are %v, watched %q, error %v", name, got, launch.Watched, err)
		}
	}
}

func TestWhatIsLeftOverIsRefused(t *testing.T) {
	for name, c := range map[string]struct {
		without policy.Feature
		gap     sdk.Gap
		builtin bool
		want    string
	}{
		"a person's rule on a file": {without: policy.ChangingPaths, want: "the rule for /home/token (f:7): it lacks the feature changing-paths"},
		"a built-in rule on a file": {without: policy.ChangingPaths, builtin: true},
		"a built-in rule not held":  {without: policy.ClosedDirectories, builtin: true, want: "/home/dir/private (f:7): it lacks the feature closed-directories"},
		"a needed feature":          {without: policy.HideProcesses, want: "it lacks the feature hide-processes"},
		"a reported rule":           {gap: sdk.Gap{Path: "/home", Reason: "no room"}, builtin: true, want: "/home (f:7): no room"},
		"a reported feature":        {gap: sdk.Gap{Feature: policy.NetworkOff}, want: "it lacks the feature network-off"},
	} {
		t.Run(name, func(t *testing.T) {
			only := layer("a", &recorder{launch: sdk.Launch{Gaps: []sdk.Gap{c.gap}}}, c.without)
			launch, err := Stack{"a", []Layer{only}}.compose(t.Context(), job(c.builtin))
			if c.want == "" && (err != nil || len(launch.NotHeld) != 1) {
				t.Errorf("not held: %v, error: %v", launch.NotHeld, err)
			}
			if c.want != "" && (err == nil || !strings.Contains(err.Error(), c.want)) {
				t.Errorf("got %v, want %q", err, c.want)
			}
		})
	}
}
