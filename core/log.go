package core

import "github.com/cordon/cordon/core/internal/audit"

// Escape makes text from a sandbox safe to print on a terminal.
func Escape(text string) string { return audit.Escape(text) }
