package wrapper

import (
	"os"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/analysis/summarize"
	"github.com/gpuwrap/gpuwrap/internal/stored/archive"
)

// quotaLookTime is how long the tracer waits for the archive to say whether it has room.
const quotaLookTime = 2 * time.Second

// isUnderQuota reports whether trace_quota applies to the run's raw traces.
func (w *wrapping) isUnderQuota() bool {
	isExempt := w.settings.Keep || w.settings.Output != "" || w.record.snapshot().RawDir != ""
	return !isExempt && w.settings.TraceQuota > 0
}

// hasRoomToRetake reports whether the quota leaves room for one more default window. Hung storage has none.
func (w *wrapping) hasRoomToRetake() bool {
	run := archive.Run{Run: w.record.snapshot(), Dir: w.workspace.publisher.runDir}
	if !w.isUnderQuota() {
		return true
	}
	answer := make(chan bool, 1)
	go guarded(func() { answer <- !w.quotaIsFull() && sizeWithOneMoreWindow(run) <= w.settings.TraceQuota })
	select {
	case hasRoom := <-answer:
		return hasRoom
	case <-time.After(quotaLookTime):
		return false
	}
}

// sizeWithOneMoreWindow takes the next window to be as large as the largest so far. A running
// task's own windows count in full, since nothing can be pruned before it has been summarised.
func sizeWithOneMoreWindow(run archive.Run) int64 {
	var total, largest int64
	for _, window := range run.Tracing.Windows {
		if info, err := os.Stat(summarize.Locate(run, window)); err == nil {
			total += info.Size()
			largest = max(largest, info.Size())
		}
	}
	return total + largest
}
