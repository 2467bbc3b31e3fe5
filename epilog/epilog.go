// Package epilog is what gpuwrap does on a node, as root, after a job ends: Slurm's
// Epilog, the timer that makes up for a missed one, and the archiver that both start.
//
// An Epilog may run twice, or without its Prolog, and Slurm's GPU variables may
// be wrong by then. So it works from saved state alone, and each step is harmless
// when there is nothing to do.
package epilog

import (
	"context"
	"sync"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/node/upkeep"
	"github.com/gpuwrap/gpuwrap/internal/stored/spool"
	"github.com/gpuwrap/gpuwrap/internal/system/gpu"
)

const (
	// finishTime is kept free of waiting, for the files and log lines that come last.
	finishTime = 700 * time.Millisecond
	// meterTimeout keeps the node from waiting long for a figure that is only logged.
	meterTimeout = 1500 * time.Millisecond
)

// Run is the Epilog. It takes each step whatever became of the ones before it.
func Run(ctx context.Context, hook upkeep.Hook) {
	node := hook.Node
	ctx, cancel := upkeep.Leaving(ctx, finishTime)
	defer cancel()

	ending := findEnding(hook)
	own := node.Withdraw(ending)

	// These wait for different things: the ledger and DCGM, NVML, and the spool's disk.
	sideBySide(node.Log,
		func() { release(ctx, node, ending) },
		func() { account(ctx, node, own) },
		func() {
			archiveLater(node, own, func(s spool.Spool) bool { return isEnded(hook, ending, s) || node.IsOrphan(s) })
		},
	)
}

func sideBySide(log upkeep.Log, steps ...func()) {
	var running sync.WaitGroup
	for _, step := range steps {
		running.Go(func() {
			defer log.Recover()
			step()
		})
	}
	running.Wait()
}

// release frees the job's GPUs and lease, and those of any job that left without its Epilog.
func release(ctx context.Context, node upkeep.Node, ending upkeep.Ending) {
	node.Release(ctx, ending)
	reclaimed := node.Reclaim(ctx)
	node.EnsureSampler()
	if err := node.Settle(ctx); err != nil {
		node.Warn(err)
	}
	if len(reclaimed) > 0 {
		node.Account(reclaimed, nil)
		archiveLater(node, reclaimed, nil)
	}
}

// account records the job, with the energy that it used and the ECC errors that it met.
func account(ctx context.Context, node upkeep.Node, own []upkeep.Ended) {
	var devices []gpu.Device
	if len(own) > 0 && len(own[0].StartEnergy)+len(own[0].StartECC) > 0 {
		ctx, cancel := context.WithTimeout(ctx, meterTimeout)
		defer cancel()
		devices, _ = node.ListGPUs(ctx) // after a failure, the energy is logged as unknown
	}
	node.Account(own, devices)
}

// archiveLater closes spools as Node.CloseSpools does, and starts the archiver if any holds files.
func archiveLater(node upkeep.Node, ended []upkeep.Ended, also func(spool.Spool) bool) {
	if node.CloseSpools(ended, also) {
		startArchiver(node, onlyDueSpools)
	}
}
