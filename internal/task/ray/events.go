package ray

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/gpuwrap/gpuwrap/internal/base/environ"
	"github.com/gpuwrap/gpuwrap/internal/base/safefile"
	"github.com/gpuwrap/gpuwrap/internal/stored/archive"
)

const (
	// exportVariable makes Ray write each task's events to the disk of the node that ran it.
	exportVariable = "RAY_enable_export_api_write_config"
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
	kinds := env.Get(exportVariable)
	switch {
	case kinds == "":
		return env.With(exportVariable + "=EXPORT_TASK")
	case !strings.Contains(kinds, "EXPORT_TASK"):
		return env.With(exportVariable + "=" + kinds + ",EXPORT_TASK")
	}
	return env
}

// KeepEvents makes a hard link to each export file that is new. It is cheap, and must be
// called more often than Ray can write the 2 GB that it keeps for one process.
func (d TempDir) KeepEvents() {
	if !d.isOurs() {
		return
	}
	kept := d.path(keptDir)
	for _, path := range d.exportFiles("*") {
		info, err := os.Lstat(path)
		if err != nil || info.Size() == 0 {
			continue
		}
		stat := info.Sys().(*syscall.Stat_t)
		if stat.Nlink > 1 {
			continue // kept already
		}
		_ = os.Mkdir(kept, 0o700)
		if !safefile.IsOwn(kept) {
			return
		}
		// Ray gives a rotated file's name to the next one, so the inode tells them apart.
		stem, _, _ := strings.Cut(info.Name(), ".")
		// A link that fails is tried again next time.
		_ = os.Link(path, filepath.Join(kept, fmt.Sprintf("%s-%d.log", stem, stat.Ino)))
	}
}

// exportFiles lists the export files whose names end in a pattern.
func (d TempDir) exportFiles(ending string) []string {
	paths, _ := filepath.Glob(filepath.Join(d.forRay(), "session_2*/logs/export_events", archive.RayExportPrefix+ending))
	return paths
}
