package upkeep

import (
	"os"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/node/tally"
	"github.com/gpuwrap/gpuwrap/internal/stored/job"
	"github.com/gpuwrap/gpuwrap/internal/stored/series"
	"github.com/gpuwrap/gpuwrap/internal/stored/spool"
)

// leaveUsage puts what the sampler has measured in the spool of a job that no wrapper has used. The
// archiver then takes it to the job's owner as any other run. announced is nil if this caller has not ended the job.
func (n Node) leaveUsage(one spool.Spool, announced *job.Manifest) {
	if !n.Config.ArchiveUsage {
		return
	}
	manifest, err := one.Manifest()
	if err != nil || one.WasUsed(manifest) {
		return
	}
	manifest.EndedAt = time.Now().UTC()
	if announced != nil {
		manifest.WaitStatus = announced.WaitStatus
	}
	dir := tally.In(n.Config.StateDir)
	sums := dir.Read().Find(manifest)
	if sums == nil {
		return
	}
	// A job that ended before its first sample has no such file.
	usage, _ := os.ReadFile(dir.SeriesFile(sums))
	run := sums.AsRun(manifest, series.Resume(dir.SeriesFile(sums)))
	n.WarnIf("leaving the job's usage for its owner", one.LeaveRun(run, usage))
}
