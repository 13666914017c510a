//go:build linux

package main

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
)

// fetch gives the image that the meta-package stands for today. Apt checks the
// download against Debian's signed lists.
func (k kernel) fetch(ctx context.Context) (string, error) {
	depends, err := output(ctx, "", "apt-cache", "depends", k.metaPackage)
	_, after, found := strings.Cut(depends, "Depends: linux-image-")
	if err != nil || !found {
		return "", fmt.Errorf("apt does not know %s\n  on Debian 12, run: apt-get update", k.metaPackage)
	}
	release := strings.Fields(after)[0]
	cache, err := os.UserCacheDir()
	if err != nil {
		return "", err
	}
	cache = filepath.Join(cache, "cordon-kernels")
	image := filepath.Join(cache, "vmlinuz-"+release)
	if _, err := os.Stat(image); err == nil {
		return image, nil
	}

	if err := os.MkdirAll(cache, 0o755); err != nil {
		return "", err
	}
	download, err := os.MkdirTemp(cache, "download-")
	if err != nil {
		return "", err
	}
	defer os.RemoveAll(download) //nolint:errcheck // only scratch files would stay
	const unpack = `apt-get download "linux-image-$1" && dpkg-deb --fsys-tarfile ./*.deb | tar -x "./boot/vmlinuz-$1"`
	if _, err := output(ctx, download, "sh", "-c", unpack, "sh", release); err != nil {
		return "", fmt.Errorf("%w  if the package is gone, run: apt-get update", err)
	}
	return image, os.Rename(filepath.Join(download, "boot", "vmlinuz-"+release), image)
}
