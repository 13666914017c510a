package sdk

import (
	"context"
	"io"
	"os"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/go-plugin"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/cordon/cordon/sdk/backendpb"
)

// ProtocolVersion is the version of backend.proto that this package speaks.
const ProtocolVersion = 1

// MaxMessageSize bounds a request or a reply.
const MaxMessageSize = 64 << 20

// Handshake is the go-plugin handshake of a backend.
func Handshake() plugin.HandshakeConfig {
	return plugin.HandshakeConfig{ProtocolVersion: ProtocolVersion, MagicCookieKey: "CORDON_PLUGIN", MagicCookieValue: "backend"}
}

// Serve runs backend as a plugin and returns when Cordon has no more use for it.
// Call it from main, and print nothing to standard output before it.
func Serve(backend Backend) {
	ServeNamed(func(string) Backend { return backend })
}

// ServeNamed is Serve for a plugin that carries several backends. Pick returns
// nil for a name that it does not know.
func ServeNamed(pick func(name string) Backend) {
	handshake := Handshake()
	if os.Getenv(handshake.MagicCookieKey) != handshake.MagicCookieValue {
		_, _ = os.Stderr.WriteString("This is a backend plugin, which Cordon starts itself.\n" +
			"Put it in one of the config's plugin_dirs, then run: cordon backend ls\n")
		os.Exit(1)
	}
	// Standard input is a pipe that closes when the host is gone, however it went.
	go func() {
		_, _ = io.Copy(io.Discard, os.Stdin)
		os.Exit(0)
	}()
	plugin.Serve(&plugin.ServeConfig{
		HandshakeConfig: handshake,
		Plugins:         plugin.PluginSet{"backend": &server{pick: pick}},
		Logger:          hclog.New(&hclog.LoggerOptions{Level: hclog.Warn, Output: os.Stderr, JSONFormat: true}),
		GRPCServer: func(options []grpc.ServerOption) *grpc.Server {
			return grpc.NewServer(append(options, grpc.MaxRecvMsgSize(MaxMessageSize))...)
		},
	})
}

type server struct {
	plugin.NetRPCUnsupportedPlugin
	backendpb.UnimplementedBackendServer
	pick func(name string) Backend
}

func (s *server) GRPCServer(_ *plugin.GRPCBroker, registry *grpc.Server) error {
	backendpb.RegisterBackendServer(registry, s)
	return nil
}

func (*server) GRPCClient(context.Context, *plugin.GRPCBroker, *grpc.ClientConn) (any, error) {
	return nil, status.Error(codes.Unimplemented, "the host's side is Connect")
}

func (s *server) backend(name string) (Backend, error) {
	if backend := s.pick(name); backend != nil {
		return backend, nil
	}
	return nil, status.Errorf(codes.NotFound, "this plugin has no backend %q", name)
}

func (s *server) Describe(ctx context.Context, query *backendpb.Query) (*backendpb.Description, error) {
	backend, err := s.backend(query.GetBackend())
	if err != nil {
		return nil, err
	}
	d, err := backend.Describe(ctx, Query{Options: query.GetOptions(), Quick: query.GetQuick()})
	return &backendpb.Description{
		Summary: d.Summary, Features: each(d.Features, toString), Problem: d.Problem, Remedy: d.Remedy,
	}, err
}

func (s *server) Prepare(ctx context.Context, message *backendpb.Request) (*backendpb.Launch, error) {
	backend, err := s.backend(message.GetBackend())
	if err != nil {
		return nil, err
	}
	if len(message.GetPolicy().ProtoReflect().GetUnknown()) > 0 {
		return nil, status.Error(codes.Unimplemented, "the policy has a field that this plugin does not know; rebuild it with a newer sdk")
	}
	launch, err := backend.Prepare(ctx, decodeRequest(message))
	return encodeLaunch(launch), err
}
