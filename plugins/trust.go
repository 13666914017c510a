package plugins

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
)

// trust refuses an executable that another account could replace. That also
// closes the gap between hashing it and starting it, if target is what is started.
func trust(path, target, pin string) error {
	for _, step := range []string{path, target} {
		for ; ; step = filepath.Dir(step) {
			if err := onlyOurs(step); err != nil {
				return err
			}
			if step == "/" {
				break
			}
		}
	}
	if pin == "" {
		return nil
	}
	sum, err := digest(target)
	if err == nil && !strings.EqualFold(sum, pin) {
		err = fmt.Errorf("%s has the SHA-256 %s, not the pinned %s\n  if you replaced it on purpose, update sha256 in the config", path, sum, pin)
	}
	return err
}

func onlyOurs(path string) error {
	info, err := os.Lstat(path)
	if err != nil {
		return err
	}
	if owner := int(info.Sys().(*syscall.Stat_t).Uid); owner != 0 && owner != os.Geteuid() {
		return fmt.Errorf("%s belongs to another account (uid %d), which could replace the plugin\n  give it to root or to this account", path, owner)
	}
	if info.Mode()&fs.ModeSymlink != 0 {
		target, err := filepath.EvalSymlinks(path)
		if err != nil {
			return err
		}
		return onlyOurs(target)
	}
	// In a sticky directory such as /tmp, others cannot replace what is ours.
	if sticky := info.IsDir() && info.Mode()&fs.ModeSticky != 0; info.Mode().Perm()&0o022 != 0 && !sticky {
		return fmt.Errorf("%s is writable by other accounts, which could replace the plugin\n  run: chmod go-w %s", path, path)
	}
	return nil
}

func digest(path string) (string, error) {
	file, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer file.Close()
	hash := sha256.New()
	_, err = io.Copy(hash, file)
	return hex.EncodeToString(hash.Sum(nil)), err
}
