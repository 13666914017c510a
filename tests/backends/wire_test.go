package backends

import (
	"bytes"
	"context"
	"encoding/hex"
	"os"
	"reflect"
	"strings"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"

	"github.com/cordon/cordon/sdk"
	"github.com/cordon/cordon/sdk/policy"
)

// fixture reads hexadecimal with comments. These files are the wire format of
// version 1, on which plugins already built depend: add to them, but change nothing.
func fixture(t *testing.T, name string) []byte {
	t.Helper()
	text, err := os.ReadFile("testdata/v1-" + name + ".hex")
	if err != nil {
		t.Fatal(err)
	}
	var digits string
	for line := range strings.Lines(string(text)) {
		line, _, _ = strings.Cut(line, "#")
		digits += strings.Join(strings.Fields(line), "")
	}
	message, err := hex.DecodeString(digits)
	if err != nil {
		t.Fatal(err)
	}
	return message
}

// recording stands for a plugin that expects one call and has one answer.
type recording struct {
	grpc.ClientConnInterface
	t                     *testing.T
	method, asked, answer string
}

func (r recording) Invoke(_ context.Context, method string, request, reply any, _ ...grpc.CallOption) error {
	sent, err := proto.MarshalOptions{Deterministic: true}.Marshal(request.(proto.Message))
	if want := fixture(r.t, r.asked); err != nil || method != r.method || !bytes.Equal(sent, want) {
		r.t.Errorf("sent %s %x (%v)\nwant %s %x", method, sent, err, r.method, want)
	}
	return proto.Unmarshal(fixture(r.t, r.answer), reply.(proto.Message))
}

func TestDescribeOnTheWire(t *testing.T) {
	plugin := sdk.Connect(recording{t: t, method: "/cordon.backend.v1.Backend/Describe", asked: "query", answer: "description"}, "x")
	got, err := plugin.Describe(t.Context(), sdk.Query{Options: sdk.Options("{}"), Quick: true})
	want := sdk.Description{Summary: "s", Features: policy.Features{policy.Files}, Problem: "p", Remedy: "r"}
	if err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, %v", got, err)
	}
}

func TestPrepareOnTheWire(t *testing.T) {
	plugin := sdk.Connect(recording{t: t, method: "/cordon.backend.v1.Backend/Prepare", asked: "request", answer: "launch"}, "x")
	got, err := plugin.Prepare(t.Context(), sdk.Request{
		Options: sdk.Options("{}"), Hold: policy.Features{policy.Files}, Wraps: true, FirstFD: 6, ReportFD: 5,
		Policy: policy.Policy{
			Paths: policy.Rules{
				{Path: "/w", Access: policy.Write, Kind: policy.Directory},
				{Path: "/w/a", Access: policy.Read, Kind: policy.File},
				{Path: "/w/b", Access: policy.Read, Kind: policy.Symlink},
				{Path: "/w/\xff", Access: policy.Closed, Kind: policy.Absent},
			},
			Links:       []policy.Link{{Path: "/l", Target: "w"}},
			HostNetwork: true, Ports: []policy.Port{{Inside: 80, Host: 8080}}, Published: []uint16{3000},
			Sockets: []string{"/s"}, HideProcesses: true,
		},
	})
	want := sdk.Launch{
		Argv: []string{"/j", "--"}, Env: []string{"A=b"}, Files: [][]byte{{0, 1}},
		Gaps:     []sdk.Gap{{Path: "/w/a", Reason: "r"}, {Feature: policy.Files, Changing: true}},
		Provides: []policy.Rule{{Path: "/tmp", Access: policy.Write, Kind: policy.Directory}},
	}
	if err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, %v", got, err)
	}
}

func TestHandshakeOfVersion1(t *testing.T) {
	if h := sdk.Handshake(); h.ProtocolVersion != 1 || h.MagicCookieKey != "CORDON_PLUGIN" || h.MagicCookieValue != "backend" {
		t.Errorf("got %+v", h)
	}
}
