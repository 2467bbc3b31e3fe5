package wrapper

import (
	"os"
	"path/filepath"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/base/environ"
	"github.com/gpuwrap/gpuwrap/internal/stored/archive"
	"github.com/gpuwrap/gpuwrap/internal/stored/job"
	"github.com/gpuwrap/gpuwrap/internal/task/ray"
)

// exportRayEvents has Ray write its task events on this node. Under --ray the
// cluster's directory takes them, and otherwise one that is made here.
func (w *wrapping) exportRayEvents(env environ.List) environ.List {
	if !w.settings.RayEvents {
		return env
	}
	go guarded(func() {
		for range time.Tick(5 * time.Second) {
			if facts := w.record.snapshot().Ray; facts != nil {
				ray.TempDir(facts.TempDir).KeepEvents()
			}
		}
	})
	if env = ray.WithEventExport(env); w.settings.Ray || w.command.isSlurmLauncher() {
		return env
	}
	dir := ray.JobTempDir(w.task.ID)
	if own := env.Get("RAY_TMPDIR"); own != "" && own != string(dir) {
		Warn("RAY_TMPDIR is set, so Ray's task events are not archived; gpuwrap timeline can read them in %s", own)
		return env
	}
	var err error
	if w.rayDir, err = dir.Enter(); err != nil {
		Warn("Ray's task events are not archived: %v", err)
		return env
	}
	w.record.change(func(run *job.Run) { run.Ray = &job.Ray{TempDir: string(dir)} })
	if _, err := w.workspace.open(0); err == nil {
		go guarded(w.workspace.rescueOrphans)
	}
	return env.With("RAY_TMPDIR=" + string(dir))
}

// collectRayEvents leaves a Ray that outlives its command, as after a plain
// "ray start", to the Epilog.
func (w *wrapping) collectRayEvents() {
	if w.rayDir == nil {
		return
	}
	temp := ray.TempDir(w.record.snapshot().Ray.TempDir)
	for deadline := time.Now().Add(3 * time.Second); ; time.Sleep(100 * time.Millisecond) {
		if living, _ := w.family.Workload(); len(living) == 0 {
			break
		} else if time.Now().After(deadline) {
			Warn("Ray is still running, so its task events stay in %s; an Epilog archives them", temp)
			return
		}
	}
	_ = w.rayDir.Close()
	dir, err := w.workspace.open(0)
	if err == nil {
		err = temp.Remove(dir, false)
	}
	w.archiveRayFiles(dir, err)
}

// archiveRayFiles sends on what clearing up after Ray has left in dir.
func (w *wrapping) archiveRayFiles(dir string, err error) {
	if err != nil {
		Warn("clearing up after Ray: %v", err)
	}
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		if entry.Name() == ray.LogsFile || archive.IsRayExport(entry.Name()) {
			w.workspace.save(filepath.Join(dir, entry.Name()))
		}
		if entry.Name() == ray.LogsFile {
			Warn("Ray's logs of %s are kept as %s", w.task.Node, filepath.Join(w.workspace.archiveDir, ray.LogsFile))
		}
	}
}
