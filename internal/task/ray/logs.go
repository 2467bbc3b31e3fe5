package ray

import (
	"archive/tar"
	"errors"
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

// LogsFile holds the logs of a failed cluster, in a run's directory.
const LogsFile = "ray-logs.tar.gz"

// The end of each log is kept, until the total is reached.
const (
	keptPerLog  = 2 * units.MiB
	keptInTotal = 256 * units.MiB
	// copiedInTotal is for the copy that is made again and again while Ray runs.
	copiedInTotal = 16 * units.MiB
)

// isLog takes a path below the TempDir. Task events are packed apart from the logs.
func isLog(name string) bool {
	if archive.IsRayExport(filepath.Base(name)) {
		return false
	}
	return strings.Contains(name, "/logs/") || filepath.Ext(name) == ".log"
}

// logs lists the paths of the logs.
func (d TempDir) logs() (paths []string) {
	_ = filepath.WalkDir(string(d), func(path string, entry fs.DirEntry, _ error) error {
		name, _ := filepath.Rel(string(d), path)
		if entry != nil && entry.Type().IsRegular() && isLog(name) {
			paths = append(paths, path)
		}
		return nil
	})
	return paths
}

// CopyLogs writes a short LogsFile while Ray runs. Where the job has a /tmp of its own,
// as under job_container/tmpfs, that is all that an Epilog can find after a kill.
func (d TempDir) CopyLogs(runDir string) error {
	if !d.isOurs() {
		return nil
	}
	logs := d.logs()
	perLog := min(keptPerLog, copiedInTotal/int64(max(len(logs), 1)))
	return safefile.Write(filepath.Join(runDir, LogsFile), func(out *os.File) error { return d.packLogs(out, logs, perLog) })
}

func (d TempDir) packAllLogs(out *os.File) error { return d.packLogs(out, d.logs(), keptPerLog) }

// packLogs writes the content of LogsFile.
func (d TempDir) packLogs(out *os.File, paths []string, perLog int64) error {
	zipped, _ := gzip.NewWriterLevel(out, gzip.BestSpeed)
	packed := tar.NewWriter(zipped)
	room := keptInTotal
	add := func(path string) error {
		name, _ := filepath.Rel(string(d), path)
		file, err := safefile.OpenRegular(path, syscall.O_NOFOLLOW)
		if err != nil {
			return nil // the other logs are still worth having
		}
		defer file.Close()
		info, err := file.Stat()
		if err != nil {
			return err
		}
		size := min(info.Size(), perLog, room)
		room -= size
		if err := packed.WriteHeader(&tar.Header{Name: name, Mode: 0o600, Size: size, ModTime: info.ModTime()}); err != nil {
			return err
		}
		_, err = io.Copy(packed, io.NewSectionReader(file, info.Size()-size, size))
		return err
	}
	for _, path := range paths {
		if err := add(path); err != nil {
			return err
		}
	}
	return errors.Join(packed.Close(), zipped.Close())
}
