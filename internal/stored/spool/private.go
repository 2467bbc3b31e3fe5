package spool

import (
	"encoding/binary"
	"os"

	"golang.org/x/sys/unix"
)

// readableBy lets one user read a file that stays root's. Where the file system
// has no access lists, the user's group gets that right.
func readableBy(uid, gid int) func(*os.File) error {
	return func(file *os.File) error {
		const version, noID = 2, ^uint32(0)
		const owner, user, group, mask, other = 0x01, 0x02, 0x04, 0x10, 0x20
		acl := binary.LittleEndian.AppendUint32(nil, version)
		for _, entry := range []struct {
			tag, rights uint16
			id          uint32
		}{{owner, 6, noID}, {user, 4, uint32(uid)}, {group, 0, noID}, {mask, 4, noID}, {other, 0, noID}} {
			acl = binary.LittleEndian.AppendUint16(acl, entry.tag)
			acl = binary.LittleEndian.AppendUint16(acl, entry.rights)
			acl = binary.LittleEndian.AppendUint32(acl, entry.id)
		}
		if unix.Fsetxattr(int(file.Fd()), "system.posix_acl_access", acl, 0) == nil {
			return nil
		}
		if err := file.Chown(-1, gid); err != nil {
			return err
		}
		return file.Chmod(0o640)
	}
}
