package upkeep

import (
	"slices"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/node/ledger"
	"github.com/gpuwrap/gpuwrap/internal/node/tally"
	"github.com/gpuwrap/gpuwrap/internal/stored/spool"
)

// SamplerCommand is the subcommand of "gpuwrap hook" that runs the node's sampler, and StartFlag has it try systemd first.
const (
	SamplerCommand = "sampler"
	StartFlag      = "prefer-systemd"
)

// shortJob is a time within which a sound sampler may not have seen a job.
const shortJob = 3 * time.Second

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

// whyUnmeasured is for a job of which the sampler has left nothing.
func (n Node) whyUnmeasured(e Ended) string {
	switch {
	case !n.Config.NodeSampler:
		return "node_sampler is off"
	case e.EndedAt.Sub(e.StartedAt) < shortJob:
		return "the job ended before its first sample"
	}
	return "the node's sampler did not run"
}
