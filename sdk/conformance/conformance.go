// Package conformance checks that a backend holds the features that it claims.
//
// It treats Cordon as a black box: it runs a cordon binary with a scratch config,
// home and state, and confines the calling executable as its probe. It needs no
// other program, and touches only the files, sockets and processes that it made.
//
// Every case that expects a refusal runs twice. Unconfined, the action must
// succeed and its effect be seen. Confined, a neighbouring action must succeed
// and the refused one leave no effect.
//
// Package conformancetest runs it from `go test`. Linking it costs nothing at
// start-up, and it imports nothing of Cordon's but the sdk.
package conformance

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/cordon/cordon/sdk/policy"
)

// Options says what to check.
type Options struct {
	// Cordon is the path of the cordon binary.
	Cordon string
	// Backend is a name as --backend takes it, such as "bwrap+landlock".
	Backend string
	// PluginDirs and Plugins are the config's plugin_dirs and [plugin.NAME] tables.
	PluginDirs []string
	Plugins    map[string]Plugin
	// Scratch is where the temporary files go. Sockets lie in it, so its path may
	// have 24 bytes at most. The default is /tmp.
	Scratch string
	// Only, if set, limits the run to the cases whose ID contains it.
	Only string
}

// Plugin holds the settings of one backend.
type Plugin struct {
	SHA256  string         `toml:"sha256,omitempty"`
	Options map[string]any `toml:"options,omitempty"`
}

const maxScratch = 24

// kit is one run.
type kit struct {
	Options
	ctx     context.Context
	probe   string
	scratch string
	claims  policy.Features
	serial  atomic.Int64
}

// Run checks a backend. An error means that it could not be checked at all; a
// case that fails is in the report.
func Run(ctx context.Context, options Options) (Report, error) {
	k := &kit{Options: options, ctx: ctx}
	if err := k.locate(); err != nil {
		return Report{}, err
	}
	defer os.RemoveAll(k.scratch) //nolint:errcheck // only scratch files would stay
	report, err := k.describe()
	if err != nil {
		return Report{}, err
	}
	k.claims = report.Claims

	stages := allStages(k.claims)
	results := make([][]Result, len(stages))
	slots := make(chan struct{}, min(runtime.GOMAXPROCS(0), 4))
	var running sync.WaitGroup
	for i, stage := range stages {
		slots <- struct{}{}
		running.Go(func() {
			results[i] = k.runStage(stage)
			<-slots
		})
	}
	running.Wait()
	if report.Results = slices.Concat(results...); len(report.Results) == 0 && ctx.Err() == nil {
		return Report{}, fmt.Errorf("no case has %q in its name\n  run without that filter to see the names", k.Only)
	}
	return report, ctx.Err()
}

func allStages(claims policy.Features) []stage {
	return slices.Concat(
		[]stage{plainStage(), nestedStage(), checkoutStage(), homeStage(), changingStage(), movedStage(), replacedStage()},
		deploymentStages(), networkStages(claims), behaviourStages())
}

// locate finds the two executables and makes the scratch directory.
func (k *kit) locate() (err error) {
	if k.Cordon == "" || k.Backend == "" {
		return errors.New("conformance: Options needs both Cordon and Backend")
	}
	if k.Cordon, err = filepath.Abs(k.Cordon); err != nil {
		return err
	}
	if k.probe, err = os.Executable(); err != nil {
		return err
	}
	parent, err := filepath.Abs(cmp.Or(k.Scratch, "/tmp"))
	if err == nil {
		parent, err = filepath.EvalSymlinks(parent)
	}
	if err == nil && len(parent) > maxScratch {
		err = fmt.Errorf("%s is longer than %d bytes, which leaves no room for the names of sockets", parent, maxScratch)
	}
	if err == nil {
		k.scratch = filepath.Join(parent, "cordon-check-"+rand.Text()[:5])
		err = os.Mkdir(k.scratch, 0o700)
	}
	if err != nil {
		return fmt.Errorf("no place for scratch files: %w\n  name a writable directory with a short path", err)
	}
	return nil
}

// describe asks cordon what the backend claims.
func (k *kit) describe() (Report, error) {
	site, err := k.newSite(stage{}, k.newRoot())
	if err != nil {
		return Report{}, err
	}
	defer site.close()
	var complaint strings.Builder
	list := site.command(k.Cordon, "backend", "ls", "--config", site.path(configFile), "--json", k.Backend)
	list.Stderr = &complaint
	out, err := list.Output()
	var backends []struct {
		Summary, Problem, Remedy string
		Available                bool
		Features                 policy.Features
	}
	if json.Unmarshal(out, &backends) != nil || len(backends) != 1 {
		why := cmp.Or(strings.TrimPrefix(strings.TrimSpace(complaint.String()), "cordon: "), fmt.Sprintf("%v: %q", err, out))
		return Report{}, fmt.Errorf("cannot describe backend %s: %s", k.Backend, why)
	}
	backend := backends[0]
	if !backend.Available || !backend.Features.Has(policy.Files) {
		return Report{}, &UnavailableError{k.Backend, cmp.Or(backend.Problem, "it does not claim to confine files"), cmp.Or(backend.Remedy, "choose another from: cordon backend ls")}
	}
	return Report{Backend: k.Backend, Summary: backend.Summary, Claims: backend.Features}, nil
}

// UnavailableError says that a backend cannot confine anything on this host.
type UnavailableError struct {
	Backend, Problem, Remedy string
}

func (e *UnavailableError) Error() string {
	return fmt.Sprintf("backend %s cannot be checked here: %s\n  %s", e.Backend, e.Problem, e.Remedy)
}
