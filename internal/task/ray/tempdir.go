package ray

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"hash/crc32"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/gpuwrap/gpuwrap/internal/base/safefile"
)

const (
	// A directory's name is tempPrefix, and then tempIDLength letters and digits.
	tempPrefix   = "ray-gw"
	tempIDLength = 8
	// longestTempDir leaves room for Ray's sockets below it, whose paths are limited to 107 bytes.
	longestTempDir = 36
	// markerFile shows that gpuwrap made the directory, and so may remove it.
	markerFile = "made-by-gpuwrap"
)

// TempDir is a cluster's directory. It has the same path on every node, and the
// tasks on a node share it.
type TempDir string

// newTempDir takes the preferred place if it is short enough.
func newTempDir(preferred string) TempDir {
	name := tempPrefix + strings.ToLower(rand.Text()[:tempIDLength])
	if path := filepath.Join(preferred, name); filepath.IsAbs(path) && len(path) <= longestTempDir {
		return TempDir(path)
	}
	return TempDir(filepath.Join("/tmp", name))
}

// JobTempDir is for a Ray that the workload starts itself. Ray gives every node
// the head's path, so all tasks of the job must arrive at the same one.
func JobTempDir(jobID string) TempDir {
	id := crc32.ChecksumIEEE(fmt.Append(nil, os.Getuid(), " ", jobID))
	return TempDir(fmt.Sprintf("/tmp/%s%0*x", tempPrefix, tempIDLength, id))
}

func (d TempDir) path(name string) string { return filepath.Join(string(d), name) }

// forRay is the directory that Ray is given. It lies one level down, because Ray makes it writable by everybody.
func (d TempDir) forRay() string { return d.path("ray") }

// short is a name for the directory that leaves room for Ray's sockets. For a long path, that is a link.
func (d TempDir) short() TempDir {
	if len(d) <= longestTempDir {
		return d
	}
	return TempDir(filepath.Join("/tmp", filepath.Base(string(d))))
}

// hasShortLink is true only for a link that this user has made.
func (d TempDir) hasShortLink() bool {
	target, _ := os.Readlink(string(d.short()))
	info, err := os.Lstat(string(d.short()))
	return err == nil && target == string(d) && int(info.Sys().(*syscall.Stat_t).Uid) == os.Geteuid()
}

// link makes the short name, if the directory needs one.
func (d TempDir) link() error {
	if d.short() == d {
		return nil
	}
	// Another of the node's tasks may have been first.
	err := os.Symlink(string(d), string(d.short()))
	if !d.hasShortLink() {
		return fmt.Errorf("making a short name for %s: %w", d, err)
	}
	return nil
}

// isWellFormed reports whether newTempDir or JobTempDir could have chosen the path.
func (d TempDir) isWellFormed() bool {
	path := string(d)
	id, hasPrefix := strings.CutPrefix(filepath.Base(path), tempPrefix)
	return hasPrefix && len(id) == tempIDLength && filepath.IsAbs(path) && path == filepath.Clean(path)
}

// isOurs reports whether Enter made the directory, for this user. The path may come from a
// stored record, which must not choose what is read or removed, so the name alone is not enough.
func (d TempDir) isOurs() bool {
	if !d.isWellFormed() || !safefile.IsOwn(string(d)) {
		return false
	}
	return safefile.IsOwn(d.path(markerFile)) || d.holdsRaySession()
}

// holdsRaySession stands in for the marker, which a wrapper from before an upgrade did not leave.
func (d TempDir) holdsRaySession() bool {
	if !safefile.IsOwn(d.forRay()) {
		return false
	}
	entries, _ := os.ReadDir(d.forRay())
	return slices.ContainsFunc(entries, func(entry fs.DirEntry) bool { return strings.HasPrefix(entry.Name(), "session_") })
}

// Enter makes the directory, and keeps it from being removed until the result is closed.
func (d TempDir) Enter() (*os.File, error) {
	if !d.isWellFormed() {
		return nil, fmt.Errorf("%q is not a name that gpuwrap gives Ray's directory", d)
	}
	dir, err := d.makeAndLock()
	// The job's previous step may have removed it while this one waited for the lock.
	if errors.Is(err, fs.ErrNotExist) {
		return d.makeAndLock()
	}
	return dir, err
}

func (d TempDir) makeAndLock() (*os.File, error) {
	if err := os.MkdirAll(string(d), 0o700); err != nil {
		return nil, err
	}
	if !safefile.IsOwn(string(d)) {
		return nil, fmt.Errorf("%s belongs to somebody else", d)
	}
	dir, err := os.Open(string(d))
	if err != nil {
		return nil, err
	}
	// On a file system without locks, each task acts as if it were the last.
	_ = safefile.Lock(context.Background(), dir, safefile.Shared)
	marker, err := unix.Openat(int(dir.Fd()), markerFile, unix.O_CREAT|unix.O_WRONLY|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0o600)
	if err != nil {
		_ = dir.Close()
		return nil, &fs.PathError{Op: "create", Path: d.path(markerFile), Err: err}
	}
	_ = unix.Close(marker)
	return dir, nil
}

// Salvage is Remove for a task that was killed.
func (d TempDir) Salvage(runDir string) error { return d.Remove(runDir, true) }

// Remove packs Ray's task events, and its logs if asked, into runDir, and removes the
// directory. It leaves that while a task still uses it, or unless Enter made it.
func (d TempDir) Remove(runDir string, keepLogs bool) error {
	// Nodes may share the directory, but each has its own link.
	if d.isWellFormed() && d.hasShortLink() {
		_ = os.Remove(string(d.short()))
	}
	if !d.isOurs() {
		return nil
	}
	dir, err := os.Open(string(d))
	if err != nil {
		return nil // another task has just removed it
	}
	defer dir.Close()
	if errors.Is(safefile.TryLock(dir, safefile.Exclusive), safefile.ErrLocked) {
		return nil
	}
	if err := NewKeeper(d, runDir, 0).sweep(toTheEnd); err != nil {
		return err
	}
	if keepLogs {
		err = safefile.Write(filepath.Join(runDir, LogsFile), d.packAllLogs)
	}
	return errors.Join(err, d.removeAll())
}

// removeAll takes the marker last, so that a removal that is cut short can be finished later.
func (d TempDir) removeAll() error {
	entries, _ := os.ReadDir(string(d))
	var failures error
	for _, entry := range entries {
		if entry.Name() != markerFile {
			failures = errors.Join(failures, os.RemoveAll(d.path(entry.Name())))
		}
	}
	if failures != nil {
		return failures
	}
	return os.RemoveAll(string(d))
}
