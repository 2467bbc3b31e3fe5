package findings

import (
	"fmt"

	"github.com/gpuwrap/gpuwrap/internal/analysis/measure"
	"github.com/gpuwrap/gpuwrap/internal/base/units"
)

// findUnexplained tells of idleness that is not the host's doing. It is a note, since no fix is known.
func findUnexplained(w *Worker) *Finding {
	const leastShare = 0.2
	share := w.share(measure.IdleQueued) * w.unsharedIdleness()
	if share < leastShare {
		return nil
	}
	count := w.work().Stalls
	idle := w.work().StallNS
	areShort := 2*idle < w.Steady.Times[measure.IdleQueued]
	if areShort {
		count = w.Steady.Count[measure.IdleQueued]
		idle = w.Steady.Times[measure.IdleQueued]
	}
	meanGap := idle / max(count, 1)
	f := w.warning(unexplainedIdle, share)
	f.Severity = Note
	f.Saving = 0
	f.Summary = fmt.Sprintf("The GPU idles %s of the time, and that is unexplained.", percent(share))
	f.Evidence = fmt.Sprintf("Its next work had been launched, so the host was not late. It stood still %s, for %s on average.",
		units.Plural(count, "time"), duration(meanGap))
	f.Fix = "Look for another process on the GPU, a wait for an event of another GPU, page faults of managed memory, or records that the profiler lost."
	if areShort && meanGap < 20e3 {
		f.Fix = "Gaps so short are the GPU's own, between one kernel and the next. Fewer and larger kernels would have fewer of them."
	}
	f.Show = w.timelineCommand(measure.IdleQueued, nil)
	f.Focus = Focus{[]*Worker{w}, measure.IdleQueued}
	return f
}
