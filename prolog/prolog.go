// Package prolog is what gpuwrap does on a node before a job starts: Slurm's Prolog,
// which runs as root, and its optional TaskProlog, which runs as the user.
package prolog

import (
	"context"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/node/ledger"
	"github.com/gpuwrap/gpuwrap/internal/node/upkeep"
	"github.com/gpuwrap/gpuwrap/internal/stored/job"
	"github.com/gpuwrap/gpuwrap/internal/stored/spool"
)

// finishTime is kept free of waiting, for the files and log lines that come last.
const finishTime = 500 * time.Millisecond

// Run is the Prolog. It takes each step whatever became of the ones before it.
func Run(ctx context.Context, hook upkeep.Hook) {
	node := hook.Node
	if !node.Config.Serves(hook.Job.Partition) {
		return
	}
	ctx, cancel := upkeep.Leaving(ctx, finishTime)
	defer cancel()

	// The job gets its spool and manifest before any step that waits for a lock.
	manifest := describe(ctx, hook)
	manifest.Spool = makeSpool(node, beforePause(manifest))
	announce(node, beforePause(manifest))

	reserveErr := reserve(ctx, node, manifest)
	node.EnsureSampler()
	reclaimed := node.Reclaim(ctx)
	settleErr := settle(ctx, node)
	if awaitsPause(manifest) {
		manifest.Counters = confirmLease(ctx, node, manifest, reserveErr, settleErr)
		republish(node, manifest)
	}

	node.Account(reclaimed, nil)
	if len(reclaimed) > 0 {
		node.CloseSpools(reclaimed, nil)
	}
}

// makeSpool returns the path of the job's new spool, or "".
func makeSpool(node upkeep.Node, manifest job.Manifest) string {
	made, err := spool.Create(node.Config.SpoolDir, manifest)
	node.WarnIf("making the spool", err)
	if err == nil {
		node.SyncLater(made)
	}
	return string(made)
}

func announce(node upkeep.Node, manifest job.Manifest) {
	err := spool.Announce(node.Config.StateDir, manifest)
	node.WarnIf("writing the manifest", err)
	if err != nil {
		// The tasks must not take an earlier attempt's manifest for their own.
		node.Withdraw(upkeep.Ending{Job: manifest.Job, StartedBy: manifest.StartedAt.Add(-time.Nanosecond)})
	}
}

// republish replaces both copies of the manifest.
func republish(node upkeep.Node, manifest job.Manifest) {
	announce(node, manifest)
	if own := spool.Spool(manifest.Spool); own != "" {
		node.WarnIf("writing the spool's manifest", own.WriteManifest(manifest))
		node.SyncLater(own)
	}
}

// reserve enters the job's GPUs in the ledger. A lease that needs a pause stays pending until settle.
func reserve(ctx context.Context, node upkeep.Node, manifest job.Manifest) error {
	if len(manifest.GPUs) == 0 {
		return nil
	}
	reservation := ledger.ReservationOf(manifest)
	if awaitsPause(manifest) {
		reservation.Lease.Pending = true
	}
	err := node.Update(ctx, func(l *ledger.Ledger) { l.Reserve(reservation) })
	node.WarnIf("reserving the GPUs", err)
	return err
}
