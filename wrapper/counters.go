package wrapper

import (
	"cmp"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/config"
	"github.com/gpuwrap/gpuwrap/internal/stored/job"
	"github.com/gpuwrap/gpuwrap/internal/system/dcgm"
	"github.com/gpuwrap/gpuwrap/internal/system/proc"
	"github.com/gpuwrap/gpuwrap/internal/task/nsys"
	"github.com/gpuwrap/gpuwrap/internal/task/peers"
)

// planCounters decides whether this task's nsys asks for the GPU's counters. It
// returns nil if nobody wants them.
func (w *wrapping) planCounters() *job.CounterUse {
	run := w.record.snapshot()
	site := cmp.Or(w.site, &job.Counters{})
	askedOfProlog := site.Asked && w.settings.MaxProfile == config.ProfileCounters && len(run.Limits.GPUs) > 0
	if w.settings.Profile != config.ProfileCounters && !askedOfProlog {
		return nil
	}
	leased := !site.LeaseUntil.IsZero()
	switch {
	case leased && site.NeedsPause && !time.Now().Before(site.LeaseUntil):
		return &job.CounterUse{Obstacle: job.LeaseExpired}
	case !leased && site.Obstacle != "":
		// To take them now, while another job has DCGM paused, would break its resume.
		return &job.CounterUse{Obstacle: site.Obstacle, Detail: site.Detail}
	case w.mayStartOtherRuns() || !w.electCollector(run.Limits.GPUs):
		return &job.CounterUse{ByOtherTask: true}
	}
	return &job.CounterUse{Collected: true}
}

// electCollector claims all of the task's GPUs for as long as the wrapper lives,
// or none. The order is fixed, so that of two tasks one wins.
func (w *wrapping) electCollector(gpus []job.GPU) bool {
	var names []string
	for _, gpu := range gpus {
		names = append(names, "counters of "+cmp.Or(gpu.Physical(), gpu.Label()))
	}
	slices.Sort(names)
	var held []*peers.Feed
	for _, name := range slices.Compact(names) {
		// If nobody can be elected, nsys itself turns away all but the first.
		claim, holder, _ := peers.Claim(w.task.ID, name)
		if holder != nil {
			_ = holder.Close()
			for _, claim := range held {
				claim.Close()
			}
			return false
		}
		if claim != nil {
			held = append(held, claim)
		}
	}
	return true
}

// leaseEnd is when DCGM takes the counters back, or the zero time if it never does.
func (w *wrapping) leaseEnd() time.Time {
	if w.site != nil && w.site.NeedsPause {
		return w.site.LeaseUntil
	}
	return time.Time{}
}

// whyRefused finds the cause behind nsys's refusal, which names only the symptom.
func whyRefused(said string, site *job.Counters, procfs proc.FS) job.Obstacle {
	says := func(phrase string) bool { return strings.Contains(strings.ToLower(said), phrase) }
	switch {
	case says("insufficient privilege") || says("err_nvgpuctrperm"):
		return job.NoPermission
	case !says("already under profiling") && !says("resource was unavailable"):
		if dcgm.AdminOnly(procfs) && proc.User() != 0 {
			return job.NoPermission
		}
		return job.Unsupported
	case site != nil:
		// The Prolog saw more than a user can, and has paused DCGM if that was needed.
		return cmp.Or(site.Obstacle, job.OtherProfiler)
	}
	engines := dcgm.FindEngines(procfs)
	switch {
	case engines.EmbeddedExporter:
		return job.EmbeddedExporter
	case engines.Hostengine:
		return job.NoLease
	}
	return job.OtherProfiler
}

// countersRefused says why the task goes on with a plain trace.
func (w *wrapping) countersRefused(refusal error) *job.CounterUse {
	said := refusal.Error()
	if full, ok := errors.AsType[nsys.Failure](refusal); ok {
		said = full.Output
	}
	use := &job.CounterUse{Obstacle: whyRefused(said, w.site, proc.Host), Detail: refusal.Error()}
	w.warnOfCounters(use)
	return use
}

func (w *wrapping) warnOfCounters(use *job.CounterUse) {
	if use == nil || use.Obstacle == "" {
		return
	}
	// An obstacle with a detail may be this task's or this node's alone.
	if w.isSpeaker() || use.Detail != "" {
		what, cure := use.Obstacle.Explain()
		Warn("tracing without GPU counters, as %s. %s", what, cure)
	}
}
