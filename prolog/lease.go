package prolog

import (
	"cmp"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/gpuwrap/gpuwrap/internal/base/text"
	"github.com/gpuwrap/gpuwrap/internal/config"
	"github.com/gpuwrap/gpuwrap/internal/node/ledger"
	"github.com/gpuwrap/gpuwrap/internal/node/upkeep"
	"github.com/gpuwrap/gpuwrap/internal/stored/job"
	"github.com/gpuwrap/gpuwrap/internal/system/dcgm"
	"github.com/gpuwrap/gpuwrap/internal/system/gpu"
	"github.com/gpuwrap/gpuwrap/internal/system/proc"
)

// asksForLease finds the word among any others, whatever separates them.
func asksForLease(comment string) bool {
	return slices.Contains(strings.FieldsFunc(strings.ToLower(comment), func(r rune) bool {
		return !unicode.IsLetter(r) && !unicode.IsDigit(r) && !strings.ContainsRune(":-_", r)
	}), config.LeaseWord)
}

// planLease decides on the lease that the job should get.
func planLease(call upkeep.Hook, devices []gpu.Device) *job.Counters {
	policy := call.Config.CounterLease
	forbidden := dcgm.AdminOnly(proc.Host) && call.UID != 0
	allGPM := gpu.AllHaveGPM(devices)
	counters := &job.Counters{
		Asked:      policy == config.LeaseAlways || asksForLease(call.Env("SLURM_JOB_COMMENT")),
		NeedsPause: !forbidden && !allGPM && dcgm.Of(call.Config).Installed(),
	}
	switch {
	case forbidden:
		counters.Obstacle = job.NoPermission
	case policy == config.LeaseNever && counters.NeedsPause:
		counters.Obstacle = job.LeaseRefused
	case policy == config.LeaseNever:
	case counters.Asked:
		counters.LeaseUntil = time.Now().Add(call.Config.LeaseLimit).UTC()
		if !allGPM && dcgm.FindEngines(proc.Host).EmbeddedExporter {
			counters.Obstacle = job.EmbeddedExporter
		}
	case counters.NeedsPause:
		counters.Obstacle = job.NoLease
	}
	return counters
}

// confirmLease leaves the lease in the manifest only if the ledger has granted it.
func confirmLease(node upkeep.Node, manifest *job.Manifest, failure error) {
	counters := manifest.Counters
	if counters == nil || counters.LeaseUntil.IsZero() || !counters.NeedsPause {
		return
	}
	granted := false
	err := node.Update(func(l *ledger.Ledger) { granted = l.Confirm(manifest.Job) != nil })
	if granted {
		node.Note("it has the counter lease until %s", counters.LeaseUntil.Format(time.RFC3339))
		return
	}
	counters.LeaseUntil, counters.Obstacle = time.Time{}, cmp.Or(counters.Obstacle, job.PauseFailed)
	if failure = cmp.Or(failure, err); failure != nil {
		counters.Detail = text.Clip(failure.Error(), 300)
	}
}
