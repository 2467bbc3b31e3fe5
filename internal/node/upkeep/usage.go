package upkeep

import (
	"os"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/node/tally"
	"github.com/gpuwrap/gpuwrap/internal/stored/job"
	"github.com/gpuwrap/gpuwrap/internal/stored/series"
	"github.com/gpuwrap/gpuwrap/internal/stored/spool"
)

// leaveUsage puts what the sampler has measured in an ended job's spool. The archiver
// then takes it to the job's owner as any other run. announced is nil if this caller has not ended the job.
func (n Node) leaveUsage(one spool.Spool, announced *job.Manifest) {
	if !n.Config.ArchiveUsage {
		return
	}
	manifest, err := one.Manifest()
	if err != nil || len(manifest.GPUs) == 0 || !manifest.EndedAt.IsZero() {
		return
	}
	manifest.EndedAt = time.Now().UTC()
	if announced != nil {
		manifest.WaitStatus = announced.WaitStatus
	}
	sums, _ := n.sumsOf(manifest)
	// Without its names, an element of an array would be filed apart from its wrappers' runs, and be listed twice.
	if one.WasUsed(manifest) && sums.Names == nil {
		return
	}
	seriesFile := tally.In(n.Config.StateDir).SeriesFile(sums)
	// A job that ended before its first sample has no such file.
	usage, _ := os.ReadFile(seriesFile)
	run := sums.AsRun(manifest, series.Resume(seriesFile))
	n.WarnIf("leaving the job's usage for its owner", one.LeaveRun(run, usage))
}
