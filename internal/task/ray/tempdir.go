package ray

import (
	"archive/tar"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/klauspost/compress/gzip"

	"github.com/gpuwrap/gpuwrap/internal/base/safefile"
	"github.com/gpuwrap/gpuwrap/internal/base/units"
	"github.com/gpuwrap/gpuwrap/internal/stored/archive"
)

const (
	tempPrefix = "ray-gw"
	// longestTempDir leaves room for Ray's sockets below it, whose paths are limited to 107 bytes.
	longestTempDir = 36
	// LogsFile holds the logs of a failed cluster, in a run's directory.
	LogsFile = "ray-logs.tar.gz"
	// The end of each log is kept, until the total is reached.
	keptPerLog = 2 * units.MiB
	keptLogs   = 256 * units.MiB
)

// TempDir is a cluster's directory. It has the same path on every node, and the
// tasks on a node share it.
type TempDir string

func newTempDir(preferred string) TempDir {
	name := tempPrefix + strings.ToLower(rand.Text()[:8])
	if path := filepath.Join(preferred, name); filepath.IsAbs(path) && len(path) <= longestTempDir {
		return TempDir(path)
	}
	return TempDir(filepath.Join("/tmp", name))
}

// forRay lies one level down, because Ray opens its own directory to everybody.
func (d TempDir) forRay() string { return filepath.Join(string(d), "ray") }

// isOurs guards every removal, as the path may come from a stored record.
func (d TempDir) isOurs() bool {
	return strings.HasPrefix(filepath.Base(string(d)), tempPrefix) && safefile.IsOwn(string(d))
}

// Enter makes the directory, and marks it as in use until the result is closed.
func (d TempDir) Enter() (*os.File, error) {
	if err := os.MkdirAll(string(d), 0o700); err != nil {
		return nil, err
	}
	if !d.isOurs() {
		return nil, fmt.Errorf("%s belongs to somebody else", d)
	}
	return d.lock(func(dir *os.File) error { return safefile.Lock(context.Background(), dir, safefile.Shared) })
}

func (d TempDir) lock(take func(*os.File) error) (*os.File, error) {
	dir, err := os.Open(string(d))
	if err != nil {
		return nil, err
	}
	// Where there are no locks, each task acts as if it were the last.
	if err := take(dir); errors.Is(err, safefile.ErrLocked) {
		_ = dir.Close()
		return nil, err
	}
	return dir, nil
}

// Salvage is Remove for a task that was killed.
func (d TempDir) Salvage(runDir string) error { return d.Remove(runDir, true) }

// Remove packs Ray's task events and perhaps its logs into runDir, and removes the
// directory, unless a task still uses it.
func (d TempDir) Remove(runDir string, keepLogs bool) error {
	if !d.isOurs() {
		return nil
	}
	last, err := d.lock(func(dir *os.File) error { return safefile.TryLock(dir, safefile.Exclusive) })
	if err != nil {
		return nil
	}
	defer last.Close()
	if err := d.packEvents(runDir); err != nil {
		return err
	}
	if keepLogs {
		err = safefile.Write(filepath.Join(runDir, LogsFile), d.packLogs)
	}
	return errors.Join(err, os.RemoveAll(string(d)))
}

func (d TempDir) packLogs(out *os.File) error {
	zipped, _ := gzip.NewWriterLevel(out, gzip.BestSpeed)
	packed, room := tar.NewWriter(zipped), keptLogs
	err := filepath.WalkDir(string(d), func(path string, entry fs.DirEntry, _ error) error {
		name, _ := filepath.Rel(string(d), path)
		if entry == nil || !entry.Type().IsRegular() || !strings.Contains(name, "/logs/") && filepath.Ext(name) != ".log" || archive.IsRayExport(entry.Name()) {
			return nil
		}
		file, err := safefile.OpenRegular(path, syscall.O_NOFOLLOW)
		if err != nil {
			return nil
		}
		defer file.Close()
		info, err := file.Stat()
		if err != nil {
			return err
		}
		size := min(info.Size(), keptPerLog, room)
		room -= size
		if err := packed.WriteHeader(&tar.Header{Name: name, Mode: 0o600, Size: size, ModTime: info.ModTime()}); err != nil {
			return err
		}
		_, err = io.Copy(packed, io.NewSectionReader(file, info.Size()-size, size))
		return err
	})
	return errors.Join(err, packed.Close(), zipped.Close())
}
