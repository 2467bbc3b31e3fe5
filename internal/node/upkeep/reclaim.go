package upkeep

import (
	"context"
	"errors"
	"io/fs"
	"slices"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/base/safefile"
	"github.com/gpuwrap/gpuwrap/internal/node/ledger"
	"github.com/gpuwrap/gpuwrap/internal/stored/spool"
	"github.com/gpuwrap/gpuwrap/internal/system/slurm"
)

const (
	// prologGrace is how long the site's other prologs may delay a job's extern step.
	prologGrace = 30 * time.Minute
	// hookGrace is far longer than any hook lives.
	hookGrace = time.Minute
)

// Reconcile is the timer's round. It does the work of Epilogs that never ran or did not finish.
func (n Node) Reconcile(ctx context.Context) {
	if !n.hasNoState() {
		// This writes the exporter's mapping again, should it have been lost.
		n.WarnIf("updating the ledger", n.Update(ctx, func(*ledger.Ledger) {}))
	}
	ended := n.Reclaim(ctx)
	if err := n.Settle(ctx); err != nil {
		n.Warn(err)
	}
	n.Account(ended, nil)
	n.CloseSpools(ended, n.IsOrphan)
	n.EnsureSampler()
	// Account has just done this if it had a line.
	if !slices.ContainsFunc(ended, func(e Ended) bool { return len(e.GPUs) > 0 }) {
		n.tendRecords()
	}
}

// Reclaim ends the jobs that are proven to have left the node without their Epilog.
// It takes the ledger's lock only if it has something to change.
func (n Node) Reclaim(ctx context.Context) (ended []Ended) {
	if n.hasNoState() {
		return nil
	}
	current, err := n.currentLedger(ctx)
	if err != nil {
		n.WarnIf("reading the ledger", err)
		return nil
	}
	// Read after the ledger, so that a step which the ledger has seen is missing only if it has ended.
	steps := n.steps()
	n.noteSteps(ctx, current, steps)
	for _, stale := range n.findStale(current, steps) {
		n.Note("reclaiming job %s: %s", stale.Job, stale.How)
		ended = append(ended, n.End(ctx, stale)...)
	}
	return ended
}

func (n Node) currentLedger(ctx context.Context) (ledger.Ledger, error) {
	if err := safefile.CheckOwnDir(n.Config.StateDir); err != nil {
		return ledger.Ledger{}, err
	}
	return n.Ledger().Current(ctx)
}

// noteSteps sets StepSeen, in current and in the ledger's file, for the jobs that have a step.
func (n Node) noteSteps(ctx context.Context, current ledger.Ledger, steps slurm.Steps) {
	if !n.Slurm.Contains() {
		return
	}
	var seen []ledger.Reservation
	for i, r := range current.Reservations {
		// While a job's Prolog runs, a socket can only be that of an earlier attempt.
		if !r.StepSeen && steps.Has(r.Job) && time.Since(r.Since) > HookDeadline {
			current.Reservations[i].StepSeen = true
			seen = append(seen, r)
		}
	}
	if len(seen) == 0 {
		return
	}
	err := n.Update(ctx, func(l *ledger.Ledger) {
		for _, r := range seen {
			if stored := l.Find(r.Job); stored != nil && stored.Since.Equal(r.Since) {
				stored.StepSeen = true
			}
		}
	})
	n.WarnIf("noting which jobs have started", err)
}

// findStale lists the jobs that are proven to have gone, and changes nothing.
func (n Node) findStale(current ledger.Ledger, steps slurm.Steps) (stale []Ending) {
	boot := n.Proc.BootID()
	jobs := slices.Clone(current.Reservations)
	rebooted := map[string]bool{}
	for _, manifest := range spool.AllAnnounced(n.Config.StateDir) {
		rebooted[manifest.Job] = manifest.BootID != boot
		// A job without GPUs has only its manifest.
		if current.Find(manifest.Job) == nil {
			jobs = append(jobs, ledger.Reservation{Job: manifest.Job, Since: manifest.StartedAt})
		}
	}
	for _, r := range jobs {
		var proof string
		switch {
		case rebooted[r.Job]:
			proof = byReboot
		case isDisplaced(r, current):
			proof = "its GPU was given to another job"
		case n.shouldHaveSteps(r, steps):
			proof = "none of its steps is left"
		case time.Since(r.Since) > hookGrace && n.isWithdrawn(r.Job):
			proof = "one of its hooks was cut short"
		}
		// A living step outweighs every proof.
		if proof != "" && !steps.Alive(r.Job) {
			stale = append(stale, Ending{Job: r.Job, StartedBy: r.Since, How: proof})
		}
	}
	return stale
}

func isDisplaced(r ledger.Reservation, current ledger.Ledger) bool {
	return slices.ContainsFunc(current.Reservations, func(newer ledger.Reservation) bool { return newer.Displaces(r) })
}

// shouldHaveSteps reports whether the job, if it were still here, would have its extern step by now.
func (n Node) shouldHaveSteps(r ledger.Reservation, steps slurm.Steps) bool {
	if !steps.Known || !n.Slurm.Contains() {
		return false
	}
	age := time.Since(r.Since)
	return r.StepSeen || age > prologGrace || age > hookGrace && steps.Has(r.Job)
}

// isWithdrawn reports whether the job's manifest is gone. One that is only damaged proves nothing.
func (n Node) isWithdrawn(jobID string) bool {
	_, err := spool.Announced(n.Config.StateDir, jobID)
	return errors.Is(err, fs.ErrNotExist)
}
