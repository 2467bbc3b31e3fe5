package prolog

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/gpuwrap/gpuwrap/internal/base/text"
	"github.com/gpuwrap/gpuwrap/internal/config"
	"github.com/gpuwrap/gpuwrap/internal/node/upkeep"
	"github.com/gpuwrap/gpuwrap/internal/stored/job"
	"github.com/gpuwrap/gpuwrap/internal/system/dcgm"
	"github.com/gpuwrap/gpuwrap/internal/system/gpu"
)

// confirmTime is what settle leaves to confirmLease, which may need the ledger's lock.
const confirmTime = 300 * time.Millisecond

// asksForLease looks for config.LeaseWord among the words of a job's comment.
func asksForLease(comment string) bool {
	isSeparator := func(r rune) bool {
		return !unicode.IsLetter(r) && !unicode.IsDigit(r) && !strings.ContainsRune(":-_", r)
	}
	return slices.Contains(strings.FieldsFunc(strings.ToLower(comment), isSeparator), config.LeaseWord)
}

// asksThroughPlugin recognises --gpuwrap=counters. The user can put anything in the variable, so it is only compared.
func asksThroughPlugin(getenv func(string) string) bool {
	return getenv("SPANK_GPUWRAP") == string(config.ProfileCounters)
}

// planLease decides on the lease that the job should get.
func planLease(hook upkeep.Hook, devices []gpu.Device) *job.Counters {
	node := hook.Node
	policy := node.Config.CounterLease
	forbidden := dcgm.AdminOnly(node.Proc) && hook.Job.UID != 0
	allGPM := gpu.AllHaveGPM(devices)
	counters := &job.Counters{
		Asked:      policy == config.LeaseAlways || asksForLease(hook.Env("SLURM_JOB_COMMENT")) || asksThroughPlugin(hook.Env),
		NeedsPause: !forbidden && !allGPM && node.DCGM.Installed(),
	}
	switch {
	case forbidden:
		counters.Obstacle = job.NoPermission
	case policy == config.LeaseNever:
		if counters.NeedsPause {
			counters.Obstacle = job.LeaseRefused
		}
	case counters.Asked:
		counters.LeaseUntil = time.Now().Add(node.Config.LeaseLimit).UTC()
		if !allGPM && dcgm.FindEngines(node.Proc).EmbeddedExporter {
			counters.Obstacle = job.EmbeddedExporter
		}
	case counters.NeedsPause:
		counters.Obstacle = job.NoLease
	}
	return counters
}

// awaitsPause reports whether the job is to get a lease that holds only once DCGM has been paused.
func awaitsPause(manifest job.Manifest) bool {
	counters := manifest.Counters
	return counters != nil && counters.NeedsPause && !counters.LeaseUntil.IsZero()
}

// beforePause is the manifest that is true until DCGM has been paused, and stays true if the Prolog gets no further.
func beforePause(manifest job.Manifest) job.Manifest {
	if awaitsPause(manifest) {
		manifest.Counters = withoutLease(*manifest.Counters, "the Prolog ended before it had paused DCGM")
	}
	return manifest
}

func withoutLease(counters job.Counters, detail string) *job.Counters {
	counters.LeaseUntil = time.Time{}
	counters.Obstacle = cmp.Or(counters.Obstacle, job.PauseFailed)
	counters.Detail = text.Clip(detail, 300)
	return &counters
}

// settle pauses DCGM for this job's lease, or resumes it after a reclaimed job's.
func settle(ctx context.Context, node upkeep.Node) error {
	ctx, cancel := upkeep.Leaving(ctx, confirmTime)
	defer cancel()
	err := node.Settle(ctx)
	if err != nil {
		node.Warn(err)
	}
	return err
}

// confirmLease returns the job's counters, with the lease only if the ledger has granted it.
func confirmLease(ctx context.Context, node upkeep.Node, manifest job.Manifest, reserveErr, settleErr error) *job.Counters {
	planned := manifest.Counters
	if reserveErr != nil {
		return withoutLease(*planned, reserveErr.Error())
	}
	lease, err := node.Ledger().Confirm(ctx, manifest.Job)
	if lease != nil {
		node.Note("it has the counter lease until %s", planned.LeaseUntil.Format(time.RFC3339))
		return planned
	}
	if cause := cmp.Or(settleErr, err); cause != nil {
		return withoutLease(*planned, cause.Error())
	}
	return withoutLease(*planned, "")
}
