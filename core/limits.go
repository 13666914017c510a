package core

import (
	"context"
	"os/exec"

	"github.com/cordon/cordon/core/config"
)

// limits bounds what a whole sandbox may use.
type limits struct{}

// parseLimits checks the limits, and creates nothing.
func (h *Host) parseLimits(l *launch) (*limits, error) {
	for _, layer := range l.layers {
		if layer.Limits != (config.Limits{}) {
			return nil, layer.Origin("limits").Errorf("this build cannot enforce limits").Fix("remove them")
		}
	}
	return &limits{}, nil
}

// start starts a launcher within the limits. It is called again if that one fails.
func (*limits) start(launcher *exec.Cmd) error { return launcher.Start() }

// release runs after the launcher has ended, while the log is still open.
func (*limits) release(*Sandbox) {}

func (h *Host) diagnoseLimits(context.Context) Finding {
	return Finding{Name: "limits", State: Lacking, Detail: "this build cannot enforce limits"}
}
