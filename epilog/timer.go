package epilog

import (
	"context"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/node/upkeep"
)

// roundTimeout bounds one round, well inside the limit that gpuwrap.service sets.
const roundTimeout = 30 * time.Second

// Tend is the timer's round: the work of Epilogs that never ran or did not finish.
func Tend(ctx context.Context, node upkeep.Node) {
	tend(ctx, node, onlyDueSpools)
}

// TendNow is the timer's round on root's request. It retries even the archives that have only just failed.
func TendNow(ctx context.Context, node upkeep.Node) error {
	if err := node.CheckMayChange(); err != nil {
		return err
	}
	tend(ctx, node, allSpools)
	return nil
}

// ReleaseNow is TendNow after ending the entry of a job, or of upkeep.AllJobs.
func ReleaseNow(ctx context.Context, node upkeep.Node, jobID string) error {
	if err := node.CheckMayChange(); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, roundTimeout)
	defer cancel()
	if err := node.ReleaseByHand(ctx, jobID); err != nil {
		return err
	}
	tend(ctx, node, allSpools)
	return nil
}

func tend(ctx context.Context, node upkeep.Node, onlyDue bool) {
	ctx, cancel := context.WithTimeout(ctx, roundTimeout)
	defer cancel()
	node.Reconcile(ctx)
	if len(node.Waiting()) > 0 {
		startArchiver(node, onlyDue)
	}
}
