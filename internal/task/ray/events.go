package ray

import (
	"bufio"
	"cmp"
	"fmt"
	"hash/crc32"
	"io"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/klauspost/compress/gzip"

	"github.com/gpuwrap/gpuwrap/internal/base/environ"
	"github.com/gpuwrap/gpuwrap/internal/base/safefile"
	"github.com/gpuwrap/gpuwrap/internal/stored/archive"
)

// exportVariable makes Ray write each task's events to the disk of the node that ran it.
const exportVariable = "RAY_enable_export_api_write_config"

const (
	// intervalVariable is how often workers write their events. One that is killed loses the rest.
	intervalVariable = "RAY_task_events_report_interval_ms"
	// keptDir holds a link to each export file, since Ray deletes the oldest as it rotates them.
	keptDir = "kept-events"
)

// WithEventExport adds the task events to whatever the user has Ray export.
func WithEventExport(env environ.List) environ.List {
	if env.Get(intervalVariable) == "" {
		env = env.With(intervalVariable + "=200")
	}
	if kinds := env.Get(exportVariable); kinds == "" {
		return env.With(exportVariable + "=EXPORT_TASK")
	} else if !strings.Contains(kinds, "EXPORT_TASK") {
		return env.With(exportVariable + "=" + kinds + ",EXPORT_TASK")
	}
	return env
}

// JobTempDir is for a Ray that the workload starts itself. Ray gives every node
// the head's path, so all tasks of the job must arrive at the same one.
func JobTempDir(jobID string) TempDir {
	return TempDir(fmt.Sprintf("/tmp/%s%08x", tempPrefix, crc32.ChecksumIEEE(fmt.Append(nil, os.Getuid(), " ", jobID))))
}

// KeepEvents links the export files that are new. It is cheap, and must be called
// more often than Ray can write the 2 GB that it keeps for one process.
func (d TempDir) KeepEvents() {
	if !d.isOurs() {
		return
	}
	paths, _ := filepath.Glob(filepath.Join(d.forRay(), "session_2*/logs/export_events", archive.RayExportPrefix+"*"))
	for _, path := range paths {
		info, err := os.Lstat(path)
		if err != nil || info.Size() == 0 || info.Sys().(*syscall.Stat_t).Nlink > 1 {
			continue
		}
		writer, _, _ := strings.Cut(info.Name(), ".")
		_ = os.Mkdir(filepath.Join(string(d), keptDir), 0o700)
		// A link that fails is tried again next time.
		_ = os.Link(path, filepath.Join(string(d), keptDir, fmt.Sprintf("%s-%d.log", writer, info.Sys().(*syscall.Stat_t).Ino)))
	}
}

// packEvents compresses the export files into runDir. What an earlier try finished is not done again.
func (d TempDir) packEvents(runDir string) error {
	d.KeepEvents()
	entries, _ := os.ReadDir(filepath.Join(string(d), keptDir))
	for _, entry := range entries {
		packed := filepath.Join(runDir, entry.Name()+".gz")
		if _, err := os.Lstat(packed); err == nil {
			continue
		}
		source, err := safefile.OpenRegular(filepath.Join(string(d), keptDir, entry.Name()), syscall.O_NOFOLLOW)
		if err != nil {
			continue
		}
		err = safefile.Write(packed, func(out *os.File) error {
			buffered := bufio.NewWriter(out)
			zipped, _ := gzip.NewWriterLevel(buffered, gzip.BestSpeed)
			_, err := io.Copy(zipped, source)
			return cmp.Or(err, zipped.Close(), buffered.Flush())
		})
		if _ = source.Close(); err != nil {
			return fmt.Errorf("Ray's task events stay in %s: %w", d, err) //nolint:staticcheck // a name
		}
	}
	return nil
}
