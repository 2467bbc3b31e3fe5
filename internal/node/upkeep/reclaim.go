package upkeep

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/node/ledger"
	"github.com/gpuwrap/gpuwrap/internal/stored/job"
	"github.com/gpuwrap/gpuwrap/internal/stored/spool"
	"github.com/gpuwrap/gpuwrap/internal/system/proc"
	"github.com/gpuwrap/gpuwrap/internal/system/slurm"
)

const (
	// prologGrace is how long the site's other prologs may delay a job's extern step.
	prologGrace = 30 * time.Minute
	// announceGrace is far longer than any hook lives.
	announceGrace = time.Minute
)

// Stale is a job that is proven to have left the node without its Epilog.
type Stale struct {
	Job    string `json:"job"`
	Reason string `json:"reason"`
}

// FindStale changes nothing. What is unknown is never taken for gone.
func (s Node) FindStale(current ledger.Ledger, steps slurm.Steps) (stale []Stale) {
	contained := s.Slurm.Contains() && steps.Known
	boot := proc.Host.BootID()
	jobs := slices.Clone(current.Reservations)
	manifests := map[string]job.Manifest{}
	for _, manifest := range spool.AllAnnounced(s.Config.StateDir) {
		if manifests[manifest.Job] = manifest; current.Find(manifest.Job) == nil {
			jobs = append(jobs, ledger.Reservation{Job: manifest.Job, Since: manifest.StartedAt})
		}
	}
	for _, r := range jobs {
		manifest, announced := manifests[r.Job]
		// One that is only damaged proves nothing.
		var err error
		if !announced {
			_, err = spool.Announced(s.Config.StateDir, r.Job)
		}
		var reason string
		switch age := time.Since(r.Since); {
		case announced && manifest.BootID != boot:
			reason = "the node was rebooted"
		case slices.ContainsFunc(current.Reservations, func(newer ledger.Reservation) bool { return newer.Displaces(r) }):
			reason = "its GPU was given to another job"
		case contained && (r.StepSeen || steps.Has(r.Job) && age > announceGrace || age > prologGrace):
			reason = "none of its steps is left"
		case errors.Is(err, fs.ErrNotExist) && age > announceGrace:
			reason = "one of its hooks was cut short"
		}
		if reason != "" && !steps.Alive(r.Job) {
			stale = append(stale, Stale{r.Job, reason})
		}
	}
	return stale
}

// Reclaim does the Epilog's work for the jobs that had none.
func (s Node) Reclaim() (ended []Ended) {
	if s.Unused() {
		return nil
	}
	var current ledger.Ledger
	var steps slurm.Steps
	err := s.Update(func(l *ledger.Ledger) {
		// Read under the lock, so that it is no older than any StepSeen.
		steps = s.Slurm.Steps(s.Node)
		for i := range l.Reservations {
			r := &l.Reservations[i]
			r.StepSeen = r.StepSeen || steps.Has(r.Job) && s.Slurm.Contains() && time.Since(r.Since) > HookDeadline
		}
		current = *l
	})
	if err != nil {
		s.Warn(fmt.Errorf("reading the ledger: %w", err))
		return nil
	}
	for _, stale := range s.FindStale(current, steps) {
		s.Note("reclaiming job %s: %s", stale.Job, stale.Reason)
		ended = append(ended, s.End(stale.Job, stale.Reason)...)
	}
	return ended
}

// IsOrphan reports whether a spool's job has ended, though nothing has closed the spool.
func (s Node) IsOrphan(one spool.Spool) bool {
	manifest, err := one.Manifest()
	if info, statErr := os.Stat(string(one)); errors.Is(err, fs.ErrNotExist) && statErr == nil {
		return time.Since(info.ModTime()) > announceGrace // its Prolog was killed as it made it
	} else if err != nil || !manifest.EndedAt.IsZero() {
		return false
	}
	announced, err := spool.Announced(s.Config.StateDir, manifest.Job)
	withdrawn := errors.Is(err, fs.ErrNotExist) || err == nil && announced.Spool != manifest.Spool
	young := manifest.BootID == proc.Host.BootID() && time.Since(manifest.StartedAt) < announceGrace
	return withdrawn && !young && !s.Slurm.Steps(s.Node).Alive(manifest.Job)
}

// Reconcile is the timer's round.
func (s Node) Reconcile(ctx context.Context) {
	ended := s.Reclaim()
	if err := s.Settle(ctx); err != nil {
		s.Warn(err)
	}
	s.Account(ended, nil)
	s.CloseSpools(func(one spool.Spool) bool { return Includes(ended, one) || s.IsOrphan(one) })
}

// Includes reports whether a spool belongs to one of the ended jobs.
func Includes(ended []Ended, one spool.Spool) bool {
	return slices.ContainsFunc(ended, func(e Ended) bool { return e.Spool == string(one) })
}
