package upkeep

import (
	"slices"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/node/ledger"
	"github.com/gpuwrap/gpuwrap/internal/node/tally"
	"github.com/gpuwrap/gpuwrap/internal/stored/job"
	"github.com/gpuwrap/gpuwrap/internal/stored/spool"
)

// SamplerCommand is the subcommand of "gpuwrap hook" that runs the node's sampler, and StartFlag has it try systemd first.
const (
	SamplerCommand = "sampler"
	StartFlag      = "prefer-systemd"
)

// shortJob is a time within which a sound sampler may not have seen a job.
const shortJob = 5 * time.Second

// EnsureSampler leaves the sampler's start, or a hung one's replacement, to a detached process.
func (n Node) EnsureSampler() {
	if n.NeedsSampler() {
		n.WarnIf("starting the sampler", n.Detach(SamplerCommand, "--config", n.ConfigFile, "--"+StartFlag))
	}
}

// NeedsSampler reports whether a sampler would have work, and none is at it.
func (n Node) NeedsSampler() bool {
	if !n.Config.NodeSampler || !n.Config.Enabled {
		return false
	}
	switch tally.In(n.Config.StateDir).Condition() {
	case tally.Running:
		return false
	case tally.Resting:
		return n.hasGPUJobs()
	}
	// Even without a job, its textfile has to be emptied.
	return true
}

// hasGPUJobs leaves out a job that is ending, and so has lost its manifest.
func (n Node) hasGPUJobs() bool {
	current, _ := n.Ledger().Read()
	return slices.ContainsFunc(current.Reservations, func(r ledger.Reservation) bool {
		manifest, err := spool.Announced(n.Config.StateDir, r.Job)
		return err == nil && manifest.StartedAt.Equal(r.Since)
	})
}

// sumsOf returns what the sampler has of an ended job. If that is nothing, it says why.
func (n Node) sumsOf(manifest job.Manifest) (sums *tally.Job, whyUnseen string) {
	if sums := tally.In(n.Config.StateDir).Read().Find(manifest); sums != nil {
		return sums, ""
	}
	switch {
	case !n.Config.NodeSampler:
		whyUnseen = "node_sampler is off"
	case manifest.BootID != n.Proc.BootID():
		whyUnseen = "the sampler's figures were lost in a reboot"
	case manifest.EndedAt.Sub(manifest.StartedAt) < shortJob:
		whyUnseen = "the job ended before its first sample"
	default:
		whyUnseen = "the node's sampler did not run"
	}
	return tally.NewJob(manifest), whyUnseen
}
