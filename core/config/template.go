package config

import (
	_ "embed"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
)

//go:embed template.toml
var template string

// Create writes a new config in which everything is a comment. It never replaces a file.
func Create(path string) error {
	at := Origin{File: path}
	var file *os.File
	err := os.MkdirAll(filepath.Dir(path), 0o700)
	if err == nil {
		if file, err = os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600); errors.Is(err, fs.ErrExist) {
			return at.Errorf("this file exists, and was left as it is").Fix("edit it, or name a new one with --config")
		}
	}
	if err == nil {
		_, err = file.WriteString(template)
		if err = errors.Join(err, file.Close()); err != nil {
			_ = os.Remove(path)
		}
	}
	if err != nil {
		return at.Errorf("cannot write the config: %v", err).Fix("name a place where this account can write with --config")
	}
	return nil
}
