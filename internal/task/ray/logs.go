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
)

// isLog takes a path below the TempDir. Task events are packed apart from the logs.
func isLog(name string) bool {
	if archive.IsRayExport(filepath.Base(name)) {
		return false
	}
	return strings.Contains(name, "/logs/") || filepath.Ext(name) == ".log"
}

// packLogs writes the content of LogsFile.
func (d TempDir) packLogs(out *os.File) error {
	zipped, _ := gzip.NewWriterLevel(out, gzip.BestSpeed)
	packed := tar.NewWriter(zipped)
	room := keptInTotal
	err := filepath.WalkDir(string(d), func(path string, entry fs.DirEntry, _ error) error {
		name, _ := filepath.Rel(string(d), path)
		if entry == nil || !entry.Type().IsRegular() || !isLog(name) {
			return nil
		}
		file, err := safefile.OpenRegular(path, syscall.O_NOFOLLOW)
		if err != nil {
			return nil // the other logs are still worth having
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
