package sdk

import (
	"context"

	"google.golang.org/grpc"

	"github.com/cordon/cordon/sdk/backendpb"
)

// Connect is the host's side of Serve: the backend of that name at the other
// end of conn.
func Connect(conn grpc.ClientConnInterface, name string) Backend {
	return remote{backendpb.NewBackendClient(conn), name}
}

type remote struct {
	client backendpb.BackendClient
	name   string
}

func (r remote) Describe(ctx context.Context, query Query) (Description, error) {
	d, err := r.client.Describe(ctx, &backendpb.Query{Backend: r.name, Options: query.Options, Quick: query.Quick})
	return Description{
		Summary: d.GetSummary(), Features: each(d.GetFeatures(), toFeature), Problem: d.GetProblem(), Remedy: d.GetRemedy(),
	}, err
}

func (r remote) Prepare(ctx context.Context, request Request) (Launch, error) {
	launch, err := r.client.Prepare(ctx, encodeRequest(r.name, request), grpc.MaxCallRecvMsgSize(MaxMessageSize))
	return decodeLaunch(launch), err
}
