package landlock

import (
	"os/exec"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/cordon/cordon/plugin-landlock/internal/plan"
	"github.com/cordon/cordon/sdk"
	"github.com/cordon/cordon/sdk/policy"
	"github.com/cordon/cordon/sdk/testenv"
)

func TestOnlyNeededDutiesAreTaken(t *testing.T) {
	grant := policy.Rule{Path: "/w", Access: policy.Write}
	for name, c := range map[string]struct {
		abi  int
		rule policy.Rule
		want plan.Duty
	}{
		"grants alone":     {plan.ABIUnixPaths, grant, 0},
		"an older kernel":  {plan.ABIScopes, grant, plan.Sockets},
		"a read-only path": {plan.ABIUnixPaths, policy.Rule{Path: "/w/a", Access: policy.Read}, plan.Writes | plan.Metadata | plan.Sockets},
		"a closed path":    {plan.ABIUnixPaths, policy.Rule{Path: "/r/a"}, plan.Reads | plan.Watches},
	} {
		paths := policy.NewRules(grant, policy.Rule{Path: "/r", Access: policy.Read}, c.rule)
		request := sdk.Request{Policy: policy.Policy{Paths: paths, HostNetwork: true}, Hold: policy.Features{policy.Files, policy.HostSockets}}
		equal(t, name, newPlan(request, kernel{c.abi, true}).Duties, c.want)
	}
}

func TestEveryPolicyFieldIsAccountedFor(t *testing.T) {
	held := []string{"Paths", "HostNetwork", "Ports", "Sockets", "HideProcesses"}
	free := []string{"Links", "Published"} // the sandbox shares the host's tree and loopback
	for field := range reflect.TypeFor[policy.Policy]().Fields() {
		if !slices.Contains(append(held, free...), field.Name) {
			t.Errorf("newPlan must hold Policy.%s, or this test say why it need not", field.Name)
		}
	}
}

func TestPlanSurvivesEncodingAndRefusesAPart(t *testing.T) {
	want := &plan.Plan{
		ABI: 6, Duties: plan.Trace, ReportFD: 5, Paths: policy.Rules{{Path: "/\xff\n", Access: policy.Write, Kind: policy.File}},
		Ports: []policy.Port{{Inside: 1, Host: 65535}}, Sockets: []string{"/s"}, Filter: []byte{0, 1},
	}
	data := want.Encode()
	if got, _, err := plan.Decode(data); err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, %v", got, err)
	}
	for size := range data {
		if _, _, err := plan.Decode(data[:size]); err == nil {
			t.Errorf("the first %d bytes were accepted", size)
		}
	}
}

func TestUnknownOptionIsRefused(t *testing.T) {
	if _, err := New().Describe(t.Context(), sdk.Query{Options: sdk.Options(`{"fast":true}`)}); err == nil || !strings.Contains(err.Error(), "fast") {
		t.Errorf("got %v", err)
	}
}

func TestLauncherImportsStayFew(t *testing.T) {
	imports := strings.Fields(string(get(exec.Command(testenv.Need(t, "go"), "list", "-deps", "./internal/launcher").Output())))
	for _, slow := range []string{"net", "net/netip", "runtime/debug", "os/exec", "encoding/json", "google.golang.org/grpc", "github.com/cordon/cordon/sdk"} {
		if slices.Contains(imports, slow) {
			t.Errorf("the launcher would wait for %s to initialise", slow)
		}
	}
}
