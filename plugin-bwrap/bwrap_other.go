//go:build !linux

package bwrap

import (
	"context"
	"errors"

	"github.com/cordon/cordon/sdk"
)

const wrongSystem = "bubblewrap runs only on Linux"

func (backend) Describe(context.Context, sdk.Query) (sdk.Description, error) {
	return sdk.Description{Summary: "bubblewrap", Problem: wrongSystem, Remedy: `use backend = "auto"`}, nil
}

func (backend) Prepare(context.Context, sdk.Request) (sdk.Launch, error) {
	return sdk.Launch{}, errors.New(wrongSystem)
}
