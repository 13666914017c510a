package ruleset

import (
	"encoding/binary"

	"github.com/cordon/cordon/sdk/policy"
	"golang.org/x/sys/unix"
)

// FileID names a file while it exists. A rule keeps its file's id from reuse.
type FileID struct{ Device, Inode uint64 }

// IDOf gives the id of the file that stat describes.
func IDOf(stat *unix.Stat_t) FileID { return FileID{stat.Dev, stat.Ino} }

// Entries says which single files, and which entries of split directories, have a kernel rule.
type Entries struct {
	Ruled map[FileID]policy.Access
	// Movable lists the directories among them.
	Movable []Directory
}

// Directory is where a directory was when it got its rule.
type Directory struct {
	ID   FileID
	Path string
}

// AppendTo adds the bytes that Restore reads, in another start of this binary.
func (e *Entries) AppendTo(out []byte) []byte {
	numbers := func(values ...uint64) {
		for _, n := range values {
			out = binary.NativeEndian.AppendUint64(out, n)
		}
	}
	numbers(uint64(len(e.Ruled)))
	for id, access := range e.Ruled {
		numbers(id.Device, id.Inode, uint64(access))
	}
	for _, dir := range e.Movable {
		numbers(dir.ID.Device, dir.ID.Inode, uint64(len(dir.Path)))
		out = append(out, dir.Path...)
	}
	return out
}

// Restore reads all of data.
func (e *Entries) Restore(data []byte) {
	take := func(size uint64) (taken []byte) {
		taken, data = data[:size], data[size:]
		return taken
	}
	number := func() uint64 { return binary.NativeEndian.Uint64(take(8)) }
	for range number() {
		id := FileID{number(), number()}
		e.Ruled[id] = policy.Access(number())
	}
	for len(data) > 0 {
		e.Movable = append(e.Movable, Directory{FileID{number(), number()}, string(take(number()))})
	}
}
