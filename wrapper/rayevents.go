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

// rayExitTime is how long Ray's processes get to follow their driver.
const rayExitTime = 3 * time.Second

// exportRayEvents has Ray write its task events on this node. Under --ray the
// cluster's directory takes them, and otherwise one that is made here.
func (w *wrapping) exportRayEvents(env environ.List) environ.List {
	if w.settings.Ray || w.settings.RayEvents {
		go guarded(w.keepRayFiles)
	}
	if !w.settings.RayEvents {
		return env
	}
	env = ray.WithEventExport(env)
	if w.settings.Ray || w.command.isSlurmLauncher() {
		return env
	}
	dir := ray.JobTempDir(w.task.ID)
	own := env.Get("RAY_TMPDIR")
	if own != "" && own != string(dir) {
		Warn("RAY_TMPDIR is set, so Ray's task events are not archived; gpuwrap timeline can read them in %s", own)
		return env
	}
	var err error
	w.rayDir, err = dir.Enter()
	if err != nil {
		Warn("Ray's task events are not archived: %v", err)
		return env
	}
	w.record.change(func(run *job.Run) { run.Ray = &job.Ray{TempDir: string(dir)} })
	w.leaveTrailForRescue()
	return env.With("RAY_TMPDIR=" + string(dir))
}

// collectRayEvents archives the task events once Ray has stopped. A Ray that outlives
// its command, as after a plain "ray start", is left to the Epilog.
func (w *wrapping) collectRayEvents() {
	if w.settings.Ray {
		w.explainRayInit()
	}
	if w.rayDir == nil {
		return
	}
	temp := ray.TempDir(w.record.snapshot().Ray.TempDir)
	hasStopped := w.awaitEmptyWorkload(rayExitTime)
	w.stopKeepingRayFiles()
	w.dropCopyOfRayLogs()
	dir, err := w.workspace.open(0)
	if !hasStopped {
		Warn("Ray is still running, so its further task events stay in %s; an Epilog archives them, unless the job has a /tmp of its own", temp)
	} else if err == nil {
		_ = w.rayDir.Close()
		err = temp.Remove(dir, false)
	}
	w.archiveRayFiles(dir, err)
}

// awaitEmptyWorkload reports whether all the workload's processes ended within the timeout.
func (w *wrapping) awaitEmptyWorkload(timeout time.Duration) bool {
	deadline := time.Now().Add(timeout)
	for {
		living, _ := w.family.Workload()
		if len(living) == 0 {
			return true
		}
		if time.Now().After(deadline) {
			return false
		}
		time.Sleep(100 * time.Millisecond)
	}
}

// archiveRayFiles publishes the events and logs that clearing up after Ray has put
// in dir. err is what went wrong in clearing up.
func (w *wrapping) archiveRayFiles(dir string, err error) {
	if err != nil {
		Warn("clearing up after Ray: %v", err)
	}
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		if entry.Name() == ray.LogsFile || archive.IsRayExport(entry.Name()) || job.IsRayTally(entry.Name()) {
			w.workspace.save(filepath.Join(dir, entry.Name()))
		}
		if entry.Name() == ray.LogsFile {
			Warn("Ray's logs of %s are kept as %s", w.task.Node, filepath.Join(w.workspace.publisher.runDir, ray.LogsFile))
		}
	}
}
