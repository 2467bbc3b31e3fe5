package spool

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	"golang.org/x/sys/unix"
)

// EnsureOwnDir creates a directory that users can pass through but not list, or
// checks the one that is there.
func EnsureOwnDir(path string) error {
	err := CheckOwnDir(path)
	if !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if _, err := os.Stat(filepath.Dir(path)); errors.Is(err, fs.ErrNotExist) {
		if err := EnsureOwnDir(filepath.Dir(path)); err != nil {
			return err
		}
	}
	if err := os.Mkdir(path, 0o711); errors.Is(err, fs.ErrExist) {
		return CheckOwnDir(path)
	} else if err != nil {
		return err
	}
	return os.Chmod(path, 0o711) // whatever slurmd's umask
}

// CheckOwnDir fails unless only the calling user can change the directory's entries.
func CheckOwnDir(path string) error {
	info, err := os.Stat(path)
	if err != nil {
		return err
	}
	if !info.IsDir() {
		return fmt.Errorf("%s is not a directory", path)
	}
	if int(info.Sys().(*syscall.Stat_t).Uid) != os.Geteuid() || info.Mode()&0o022 != 0 {
		return fmt.Errorf("%s is not used, because users other than root can write it", path)
	}
	return nil
}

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
