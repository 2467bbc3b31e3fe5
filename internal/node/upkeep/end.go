package upkeep

import (
	"context"
	"fmt"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/node/ledger"
	"github.com/gpuwrap/gpuwrap/internal/stored/job"
	"github.com/gpuwrap/gpuwrap/internal/stored/records"
	"github.com/gpuwrap/gpuwrap/internal/stored/spool"
)

// ByEpilog is the How of a job that ended in the usual way.
const ByEpilog = records.ByEpilog

const byReboot = "the node was rebooted"

// AllJobs stands for every job in ReleaseByHand.
const AllJobs = "all"

// Ending is the decision that a job has left the node.
type Ending struct {
	Job string
	// StartedBy is the start of the attempt that was judged. Slurm may requeue the job
	// under the same id at any moment, and an attempt that began later is left alone.
	StartedBy time.Time
	// How says what ended it, for the accounting line.
	How string
	// WaitStatus is the job's, where an Epilog was told.
	WaitStatus *int
}

// Ended is a job whose manifest has been withdrawn.
type Ended struct {
	job.Manifest
	How string
}

// End withdraws a job's manifest, and then releases its GPUs and lease. In that order,
// no rebuilt ledger brings the job back. DCGM is resumed by the next Settle.
func (n Node) End(ctx context.Context, ending Ending) []Ended {
	ended := n.Withdraw(ending)
	n.Release(ctx, ending)
	return ended
}

// Withdraw is the half of End that needs no lock. It returns the job to just one of any number of callers.
func (n Node) Withdraw(ending Ending) []Ended {
	manifest, err := spool.Withdraw(n.Config.StateDir, ending.Job, ending.StartedBy)
	n.WarnIf("removing the manifest", err)
	if manifest == nil {
		return nil
	}
	manifest.EndedAt = time.Now().UTC()
	manifest.WaitStatus = ending.WaitStatus
	return []Ended{{*manifest, ending.How}}
}

// Release is the half of End that changes the ledger.
func (n Node) Release(ctx context.Context, ending Ending) {
	if n.hasNoState() {
		return
	}
	err := n.Update(ctx, func(l *ledger.Ledger) { l.Release(ending.Job, ending.StartedBy) })
	n.WarnIf("releasing the GPUs", err)
}

// ReleaseByHand ends the entry of one job, or of AllJobs, without proof that it has gone.
func (n Node) ReleaseByHand(ctx context.Context, jobID string) error {
	// A ledger that cannot be read has no entry to end.
	current, _ := n.Ledger().Read()
	if jobID != AllJobs && current.Find(jobID) == nil {
		return fmt.Errorf("job %q holds nothing on this node", jobID)
	}
	for _, r := range current.Reservations {
		if jobID == AllJobs || jobID == r.Job {
			n.Account(n.End(ctx, Ending{Job: r.Job, StartedBy: r.Since, How: "root released it"}), nil)
		}
	}
	return nil
}
