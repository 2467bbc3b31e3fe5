// Package epilog is what gpuwrap does on a node, as root, after a job ends.
//
// An Epilog may run twice, or without its Prolog, and Slurm's GPU variables may
// be wrong by then. So it works from saved state alone, and each step is harmless
// when there is nothing to do.
package epilog

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/node/upkeep"
	"github.com/gpuwrap/gpuwrap/internal/stored/spool"
	"github.com/gpuwrap/gpuwrap/internal/system/gpu"
)

// meterTimeout keeps the node from waiting long for a figure that is only logged.
const meterTimeout = 1500 * time.Millisecond

// Run takes each step whatever became of the ones before it.
func Run(call upkeep.Hook) {
	node := upkeep.NodeOf(call)
	own := node.End(call.ID, upkeep.ByEpilog)
	ended := append(node.Reclaim(), own...)

	var slow sync.WaitGroup
	defer slow.Wait()
	slow.Go(func() {
		defer call.Recover()
		ctx, cancel := call.Within(time.Second)
		defer cancel()
		if err := node.Settle(ctx); err != nil {
			call.Warn(err)
		}
	})
	slow.Go(func() {
		defer call.Recover()
		var devices []gpu.Device
		if len(own) > 0 && len(own[0].StartEnergy) > 0 {
			devices, _ = upkeep.ListGPUs(meterTimeout) // the energy is then logged as unknown
		}
		node.Account(ended, devices)
	})

	if node.CloseSpools(func(s spool.Spool) bool { return s.Job() == call.ID || upkeep.Includes(ended, s) || node.IsOrphan(s) }) {
		if err := detachArchiver(call.ConfigFile, false); err != nil {
			call.Warn(fmt.Errorf("starting the archiver: %w", err))
		}
	}
}

// Tend is what the timer does: the work of Epilogs that never ran or did not finish.
// atOnce retries even the archives that have only just failed.
func Tend(node upkeep.Node, configFile string, atOnce bool) {
	ctx, cancel := context.WithTimeout(context.Background(), 30*time.Second)
	defer cancel()
	node.Reconcile(ctx)
	if len(node.Waiting()) > 0 {
		if err := detachArchiver(configFile, atOnce); err != nil {
			node.Warn(fmt.Errorf("starting the archiver: %w", err))
		}
	}
}
