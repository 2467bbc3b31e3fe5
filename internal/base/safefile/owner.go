package safefile

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
)

func owner(info fs.FileInfo) int { return int(info.Sys().(*syscall.Stat_t).Uid) }

// IsOwn reports whether path belongs to the calling user, and is no link.
func IsOwn(path string) bool {
	info, err := os.Lstat(path)
	return err == nil && info.Mode()&os.ModeSymlink == 0 && owner(info) == os.Geteuid()
}

// OthersCanWrite reports whether anybody but root and the calling user can write a file or directory.
func OthersCanWrite(info fs.FileInfo) bool {
	return info.Mode()&0o022 != 0 || isOwnedByAnother(info)
}

// OthersCanReplace reports whether anybody but root and the calling user can replace
// what is in a directory. In a sticky one, such as /tmp, they can only add to it.
func OthersCanReplace(dir fs.FileInfo) bool {
	if dir.Mode()&os.ModeSticky != 0 {
		return isOwnedByAnother(dir)
	}
	return OthersCanWrite(dir)
}

func isOwnedByAnother(info fs.FileInfo) bool {
	return owner(info) != 0 && owner(info) != os.Geteuid()
}

// CheckOwnDir fails unless path is a directory of the calling user's that nobody else can write.
func CheckOwnDir(path string) error {
	info, err := os.Stat(path)
	if err != nil {
		return err
	}
	if !info.IsDir() {
		return fmt.Errorf("%s is not a directory", path)
	}
	if owner(info) != os.Geteuid() || OthersCanWrite(info) {
		return fmt.Errorf("%s is not used, because users other than root can write it", path)
	}
	return nil
}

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
	err = os.Mkdir(path, 0o711)
	if errors.Is(err, fs.ErrExist) {
		return CheckOwnDir(path)
	}
	if err != nil {
		return err
	}
	return os.Chmod(path, 0o711) // whatever slurmd's umask
}
