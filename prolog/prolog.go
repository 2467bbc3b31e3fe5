// Package prolog is what gpuwrap does on a node, as root, before a job starts.
package prolog

import (
	"fmt"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/base/safefile"
	"github.com/gpuwrap/gpuwrap/internal/node/ledger"
	"github.com/gpuwrap/gpuwrap/internal/node/upkeep"
	"github.com/gpuwrap/gpuwrap/internal/stored/job"
	"github.com/gpuwrap/gpuwrap/internal/stored/spool"
)

// lastSteps is the time kept for the spool and the manifest, whatever hangs before them.
const lastSteps = 700 * time.Millisecond

// Run takes each step whatever became of the ones before it.
func Run(call upkeep.Hook) {
	if !call.Config.Serves(call.Partition) {
		return
	}
	node := upkeep.NodeOf(call)
	manifest := describe(call, node)
	if err := reserve(node, manifest); err != nil {
		call.Warn(fmt.Errorf("reserving the GPUs: %w", err))
	}
	ended := node.Reclaim()

	ctx, cancel := call.Within(lastSteps)
	defer cancel()
	err := node.Settle(ctx)
	if err != nil {
		call.Warn(err)
	}
	confirmLease(node, &manifest, err)

	made, err := spool.Create(call.Config.SpoolDir, manifest)
	if err != nil {
		call.Warn(fmt.Errorf("making the spool: %w", err))
	}
	manifest.Spool = string(made)
	if err := spool.Announce(call.Config.StateDir, manifest); err != nil {
		call.Warn(fmt.Errorf("writing the manifest: %w", err))
	}

	node.Account(ended, nil)
	if len(ended) > 0 {
		node.CloseSpools(func(s spool.Spool) bool { return upkeep.Includes(ended, s) })
	}
}

func reserve(node upkeep.Node, manifest job.Manifest) error {
	if err := safefile.EnsureOwnDir(node.Config.StateDir); err != nil {
		return err
	}
	// What an earlier attempt left must not be taken for this one's.
	if _, err := spool.Withdraw(node.Config.StateDir, manifest.Job); err != nil || len(manifest.GPUs) == 0 {
		return err
	}
	reservation := ledger.ReservationOf(manifest)
	if lease := reservation.Lease; lease != nil {
		lease.Pending = lease.Pauses
	}
	return node.Update(func(l *ledger.Ledger) { l.Reserve(reservation) })
}
