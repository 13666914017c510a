package pid1

import (
	"errors"
	"syscall"

	"golang.org/x/sys/unix"
)

// Stage is where bubblewrap puts the host's directories for BindRead and BindWrite, each at
// its own path beneath it. It belongs to an outer user namespace and cannot be unmounted, so
// it must be closed after the last of them.
const Stage = "/dev/.cordon-stage"

// bindStaged follows no link, on either side.
func bindStaged(path string, readOnly bool) error {
	source, err := open(Stage + path)
	if err != nil {
		return err
	}
	defer syscall.Close(source)
	target, err := open(path)
	if err != nil {
		return err
	}
	defer syscall.Close(target)
	const wholeTree = unix.AT_EMPTY_PATH | unix.AT_RECURSIVE
	tree, err := unix.OpenTree(source, "", wholeTree|unix.OPEN_TREE_CLONE|unix.OPEN_TREE_CLOEXEC)
	if err != nil {
		return err
	}
	defer syscall.Close(tree)
	if readOnly {
		err = unix.MountSetattr(tree, "", wholeTree, &unix.MountAttr{Attr_set: unix.MOUNT_ATTR_RDONLY})
	}
	return errors.Join(err, unix.MoveMount(tree, "", target, "", unix.MOVE_MOUNT_F_EMPTY_PATH|unix.MOVE_MOUNT_T_EMPTY_PATH))
}
