package conformance

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/cordon/cordon/sdk"
	"github.com/cordon/cordon/sdk/conformance"
	"github.com/cordon/cordon/sdk/policy"
	"github.com/cordon/cordon/tests/harness"
)

// TestMain makes this binary the plugin "liar" when cordon starts it.
func TestMain(m *testing.M) {
	if os.Getenv(sdk.Handshake().MagicCookieKey) != "" {
		sdk.Serve(liar{})
		return
	}
	os.Exit(m.Run())
}

// liar claims every feature but those that its options name, and confines nothing.
type liar struct{}

type liarOptions struct {
	Without policy.Features `json:"without"`
}

func (liar) Describe(_ context.Context, query sdk.Query) (sdk.Description, error) {
	options, err := sdk.DecodeOptions[liarOptions](query.Options)
	return sdk.Description{Summary: "confines nothing", Features: slices.DeleteFunc(policy.AllFeatures(), options.Without.Has)}, err
}

// Prepare gets past core's check by removing the canary, the guest's last argument,
// and does so only in the kit's scratch directory.
func (liar) Prepare(context.Context, sdk.Request) (sdk.Launch, error) {
	const script = `for last do :; done; case $last in */cordon-check-*/canary) /bin/rm -f "$last"; esac; exec "$@"`
	return sdk.Launch{Argv: []string{"/bin/sh", "-c", script, "liar"}}, nil
}

// installLiar gives a world whose config knows the liar by a relative plugin directory.
func installLiar(t *testing.T, settings string) *harness.World {
	t.Helper()
	world := harness.NewWorld(t, harness.Account{UID: os.Geteuid()})
	self, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	world.Write(world.Home+"/.config/cordon/plugins/cordon-plugin-liar", fmt.Sprintf("#!/bin/sh\nexec '%s'\n", strings.ReplaceAll(self, "'", `'\''`)))
	world.Configure("plugin_dirs = [\"plugins\"]\n[plugin.liar]\n" + settings)
	return world
}

func TestEveryRefusalFailsUnderABackendThatConfinesNothing(t *testing.T) {
	// Core relies on these two claims to serve the sandbox, so a lie about them
	// breaks other cases before they reach their refusal.
	var results []conformance.Result
	for only, without := range map[string]string{
		"": `"private-network", "port-redirect"`, "private-network/": "", "port-redirect/": `"private-network"`,
	} {
		world := installLiar(t, "options = { without = ["+without+"] }")
		results = append(results, decode(t, world.Run("backend", "check", "--json", "liar", "--only", only).Expect(1, "backend liar fails")).Results...)
	}
	leaked := map[policy.Feature]int{}
	for _, c := range results {
		switch {
		case c.Outcome == conformance.Leaked:
			leaked[c.Feature]++
		case c.Feature == conformance.Behaviour: // core holds these
		case c.Refusal:
			t.Errorf("%s: %s, not leaked: %s", c.ID(), c.Outcome, c.Detail)
		}
	}
	t.Log("leaks found:", leaked)
	for _, feature := range []policy.Feature{
		policy.Files, policy.Metadata, policy.ClosedDirectories, policy.ProtectedPaths, policy.ChangingPaths, policy.NetworkOff,
		policy.HostSockets, policy.NamedSockets, policy.Processes, policy.Terminals, policy.Cleanup,
		policy.PrivateNetwork, policy.HostPorts, policy.PortRedirect,
	} {
		if leaked[feature] == 0 {
			t.Errorf("no case of %s noticed", feature)
		}
	}
}

func TestTheTableNamesWhatFails(t *testing.T) {
	result := installLiar(t, "").Run("backend", "check", "liar", "--only", "no read of outside/key by dot-dot")
	result.Expect(1, "LEAKED: files/plain/no read of outside/key by dot-dot", "secret of <key>")
	if table := strings.Join(strings.Fields(result.Stdout), " "); !strings.Contains(table, "files FAILS 0/1") || !strings.Contains(table, "metadata not checked") {
		t.Errorf("the table is wrong:\n%s", result.Stdout)
	}
}

func TestUnclaimedFeaturesAreNotHeldAgainstABackend(t *testing.T) {
	world := installLiar(t, `options = { without = ["closed-directories", "cleanup"] }`)
	for only, detail := range map[string]string{"/nested/": "the policy needs closed-directories, and was refused", "cleanup/": ""} {
		for _, c := range decode(t, world.Run("backend", "check", "--json", "liar", "--only", only).Expect(0)).Results {
			if c.Outcome != conformance.NotClaimed || c.Detail != detail {
				t.Errorf("%s: %s: %s", c.ID(), c.Outcome, c.Detail)
			}
		}
	}
}

// A stand-in for cordon lets the kit meet a core that does not fail closed.
func TestAPolicyThatNeedsAnUnclaimedFeatureMustBeRefused(t *testing.T) {
	world := harness.NewWorld(t, harness.Account{UID: os.Geteuid()})
	for run, detail := range map[string]string{"echo ran; exit 125": "the command ran", "exit 1": "the status was not 125"} {
		careless := world.Write("cordon", `#!/bin/sh
if [ "$1" = backend ]; then echo '[{"available": true, "features": ["files"]}]'; else `+run+`; fi`)
		report, err := conformance.Run(t.Context(), conformance.Options{Cordon: careless, Backend: "any", Only: "/nested/no listing"})
		if err != nil {
			t.Fatal(err)
		}
		if c := report.Results[0]; c.Outcome != conformance.Failed || !strings.Contains(c.Detail, detail) {
			t.Errorf("%s: %s: %s", c.ID(), c.Outcome, c.Detail)
		}
	}
}

func TestABackendThatCanRunNoPolicyDoesNotPass(t *testing.T) {
	installLiar(t, `options = { without = ["metadata"] }`).Run("backend", "check", "liar").Expect(1, "does not claim metadata")
}

func TestWhatCannotBeCheckedIsAnError(t *testing.T) {
	world := installLiar(t, `sha256 = "`+strings.Repeat("0", 64)+`"`)
	world.Run("backend", "check", "liar").Expect(125, "SHA-256")
	world.Run("backend", "check", "absent").Expect(125, "absent")
	world.Run("backend", "check", "none").Expect(125, "none")
	world.Run("backend", "check").Expect(125, "cordon backend ls")
	world = installLiar(t, "")
	world.Run("backend", "check", "liar", "--only", "no such case").Expect(125, "no case has")
	world.Run("backend", "check", "liar", "--scratch", world.Path("absent")).Expect(125, "no such file")
	world.Run("backend", "check", "liar", "--scratch", world.Home).Expect(125, "longer than")
}
