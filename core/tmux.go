package core

import (
	"os"
	"path/filepath"

	"github.com/cordon/cordon/core/internal/resolve"
)

// TmuxSocket returns the socket of the tmux server for sessions: the config's, else
// that of the account's usual server. It may not exist yet.
func (h *Host) TmuxSocket() (string, error) {
	if cfg := h.options.Config; cfg.Tmux.Socket != "" {
		socket, err := h.path(cfg.Items("tmux.socket", cfg.Tmux.Socket)[0])
		return resolve.Real(socket), err
	}
	dir := inTmp("tmux")
	if chosen := h.getenv("TMUX_TMPDIR"); filepath.IsAbs(chosen) {
		if _, err := os.Stat(chosen); err == nil { // tmux too passes over one that is missing
			dir = filepath.Join(chosen, filepath.Base(dir))
		}
	}
	// Anyone may have made the last directory, so a link there is not followed.
	return filepath.Join(resolve.Real(filepath.Dir(dir)), filepath.Base(dir), "default"), nil
}
