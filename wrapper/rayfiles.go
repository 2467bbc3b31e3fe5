package wrapper

import (
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/base/units"
	"github.com/gpuwrap/gpuwrap/internal/task/ray"
)

const (
	keepInterval = 2 * time.Second
	// copyRest is how many times as long as a copy of Ray's logs took the next one waits, up to longestCopyRest.
	copyRest        = 200
	longestCopyRest = 30 * time.Second
)

// rayFiles brings Ray's events and logs to the work directory while Ray runs. That bounds the events, and
// lets the Epilog find both even where it cannot see the job's /tmp.
type rayFiles struct {
	// mu is held for a whole round.
	mu        sync.Mutex
	keeper    *ray.Keeper
	nextCopy  time.Time
	hasWarned bool
	isStopped bool
}

// keepRayFiles makes rounds until stopKeepingRayFiles.
func (w *wrapping) keepRayFiles() {
	for range time.Tick(keepInterval) {
		if !w.roundOfRayFiles(false) {
			return
		}
	}
}

// stopKeepingRayFiles makes the last round.
func (w *wrapping) stopKeepingRayFiles() { w.roundOfRayFiles(true) }

// roundOfRayFiles reports whether another is to follow.
func (w *wrapping) roundOfRayFiles(isLast bool) bool {
	files := &w.rayFiles
	files.mu.Lock()
	defer files.mu.Unlock()
	if files.isStopped {
		return false
	}
	files.isStopped = isLast
	facts := w.record.snapshot().Ray
	if facts == nil || facts.TempDir == "" {
		return true
	}
	// Without a work directory, the events are still held to their bound.
	workDir, err := w.workspace.open(0)
	if err != nil {
		workDir = os.DevNull
	}
	temp := ray.TempDir(facts.TempDir)
	if files.keeper == nil {
		files.keeper = ray.NewKeeper(temp, workDir, w.settings.RayEventsSize)
	}
	sweep := files.keeper.Sweep
	if isLast && w.settings.RayEvents {
		sweep = files.keeper.Finish
	}
	files.warnOfLoss(sweep(), w.task.Node, w.settings.RayEventsSize)
	if began := time.Now(); !isLast && w.workspace.inSpool() && began.After(files.nextCopy) {
		_ = temp.CopyLogs(workDir) // the logs themselves are still there
		files.nextCopy = time.Now().Add(min(copyRest*time.Since(began), longestCopyRest))
	}
	return true
}

// warnOfLoss speaks once, when events are first dropped.
func (f *rayFiles) warnOfLoss(sweepErr error, node string, limit int64) {
	if f.hasWarned || f.keeper.Dropped() == 0 {
		return
	}
	f.hasWarned = true
	if sweepErr != nil {
		Warn("Ray's task events on %s are dropped from now on, as they cannot be saved: %v", node, sweepErr)
	} else {
		Warn("Ray's task events on %s have reached --ray-events-size, %s; later tasks are counted, but left out of the timeline", node, units.Size(limit))
	}
}

// dropCopyOfRayLogs is for a run that was not killed, and so can keep the logs themselves if it needs them.
func (w *wrapping) dropCopyOfRayLogs() {
	if dir := w.workspace.dir(); dir != "" {
		_ = os.Remove(filepath.Join(dir, ray.LogsFile))
	}
}
