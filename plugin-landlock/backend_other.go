//go:build !linux

package landlock

import (
	"context"
	"errors"

	"github.com/cordon/cordon/sdk"
)

const onlyLinux = "Landlock is part of Linux"

func (backend) Describe(_ context.Context, query sdk.Query) (sdk.Description, error) {
	_, err := sdk.DecodeOptions[options](query.Options)
	return sdk.Description{Summary: "Landlock", Problem: onlyLinux, Remedy: "use the backend for this system"}, err
}

func (backend) Prepare(context.Context, sdk.Request) (sdk.Launch, error) {
	return sdk.Launch{}, errors.New(onlyLinux)
}
