package epilog

import (
	"time"

	"github.com/gpuwrap/gpuwrap/internal/node/upkeep"
	"github.com/gpuwrap/gpuwrap/internal/stored/job"
	"github.com/gpuwrap/gpuwrap/internal/stored/spool"
)

// findEnding decides which attempt of the job this Epilog ends. Slurm may send an
// Epilog again after it has requeued the job, and started it anew on this node.
func findEnding(hook upkeep.Hook) upkeep.Ending {
	ending := upkeep.Ending{Job: hook.Job.ID, How: upkeep.ByEpilog}
	if status, isTold := hook.Env.Number("SLURM_JOB_EXIT_CODE"); isTold {
		ending.WaitStatus = &status
	}
	// A Prolog announces before it reserves, and these reads go the other way. So
	// a reservation whose manifest is missing belongs to an attempt that has ended.
	current, _ := hook.Node.Ledger().Read()
	manifest, err := spool.Announced(hook.Node.Config.StateDir, hook.Job.ID)
	if r := current.Find(hook.Job.ID); r != nil {
		ending.StartedBy = r.Since
	}
	switch {
	case err != nil:
	case isLaterAttempt(hook, manifest):
		hook.Node.Note("this Epilog is an earlier attempt's, so attempt %d keeps its entry", manifest.Attempt)
		ending.StartedBy = manifest.StartedAt.Add(-time.Nanosecond)
	case manifest.StartedAt.After(ending.StartedBy):
		ending.StartedBy = manifest.StartedAt
	}
	return ending
}

// isLaterAttempt reports whether a manifest is proven to be that of an attempt which is not ending.
func isLaterAttempt(hook upkeep.Hook, manifest job.Manifest) bool {
	if manifest.Attempt == 0 {
		return false
	}
	// Slurm starts an attempt's Epilog only after its Prolog.
	if manifest.StartedAt.After(hook.Started) {
		return true
	}
	// An equal or higher count proves nothing, as Slurm usually raises it before the Epilog.
	restarts, known := hook.Env.Number("SLURM_JOB_RESTART_COUNT")
	if known && restarts < manifest.Attempt {
		return true
	}
	// An attempt's steps end before its Epilog, unless the Epilog runs inside the extern step.
	conf := hook.Node.Slurm
	return !conf.Lists("PrologFlags", "RunInJob") && conf.Steps(hook.Node.Name).Alive(hook.Job.ID)
}

// isEnded reports whether a spool belongs to the attempt that ends, or to one before it.
func isEnded(hook upkeep.Hook, ending upkeep.Ending, one spool.Spool) bool {
	if one.Job() != ending.Job {
		return false
	}
	manifest, err := one.Manifest()
	if err != nil {
		return false
	}
	// Every Epilog ends a first attempt, even if the node's other state is lost.
	isFirstAttempt := manifest.Attempt == 0 && manifest.StartedAt.Before(hook.Started)
	return isFirstAttempt || !manifest.StartedAt.After(ending.StartedBy)
}
