package spool

import (
	"encoding/binary"
	"os"

	"golang.org/x/sys/unix"

	"github.com/gpuwrap/gpuwrap/internal/base/safefile"
)

// readableBy lets one user read a file that stays root's. Where the file system
// has no access lists, the user's group gets that right.
func readableBy(uid, gid int) safefile.Step {
	return func(file *os.File) error {
		if unix.Fsetxattr(int(file.Fd()), "system.posix_acl_access", accessList(uid), 0) == nil {
			return nil
		}
		if err := file.Chown(-1, gid); err != nil {
			return err
		}
		return file.Chmod(0o640)
	}
}

// accessList is "user::rw-,user:UID:r--,group::---,mask::r--,other::---" in the kernel's encoding.
func accessList(uid int) []byte {
	const (
		version = 2
		noID    = ^uint32(0)

		tagOwner = 0x01
		tagUser  = 0x02
		tagGroup = 0x04
		tagMask  = 0x10
		tagOther = 0x20

		read  = 4
		write = 2
	)
	entries := []struct {
		tag, rights uint16
		id          uint32
	}{
		{tagOwner, read | write, noID},
		{tagUser, read, uint32(uid)},
		{tagGroup, 0, noID},
		{tagMask, read, noID},
		{tagOther, 0, noID},
	}
	list := binary.LittleEndian.AppendUint32(nil, version)
	for _, entry := range entries {
		list = binary.LittleEndian.AppendUint16(list, entry.tag)
		list = binary.LittleEndian.AppendUint16(list, entry.rights)
		list = binary.LittleEndian.AppendUint32(list, entry.id)
	}
	return list
}
