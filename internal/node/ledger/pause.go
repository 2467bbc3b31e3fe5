package ledger

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/system/dcgm"
)

// Switch is DCGM's pause: one switch for the node, which nobody can query.
// Its calls should give up a little before their context ends, so that their outcome can still be recorded.
type Switch interface {
	Pause(context.Context) error
	Resume(context.Context) error
}

// mark is the file that says that gpuwrap may have paused DCGM. It is made before a pause
// and removed after a resume, so a kill at any point cannot make gpuwrap forget to resume.
// It is a symbolic link to the boot's id, because a link cannot be half written.
func (s Store) mark() string { return filepath.Join(s.Dir, "dcgm.paused") }

func (s Store) markTarget() string { return "boot-" + s.BootID }

func (s Store) owesResume() bool { return !s.PausedSince().IsZero() }

// PausedSince returns when gpuwrap paused DCGM, or the zero time if it owes no resume.
func (s Store) PausedSince() time.Time {
	info, err := os.Lstat(s.mark())
	target, _ := os.Readlink(s.mark())
	if err != nil || target != s.markTarget() {
		return time.Time{}
	}
	return info.ModTime()
}

// Settle pauses DCGM while a lease wants that, and resumes it once none does. It
// grants the leases that were pending, or drops them if DCGM cannot be paused.
//
// It has a lock of its own, so that a hung dcgmi keeps nobody from the ledger.
func (s Store) Settle(ctx context.Context, engine Switch) error {
	before, err := s.Current(ctx)
	if err != nil {
		return err
	}
	if !before.WantsPause() && !s.owesResume() {
		return nil
	}
	lock, err := s.lock(ctx, "pause")
	if err != nil {
		return err
	}
	defer lock.Close()

	// The leases may change while dcgmi runs, so look again after each call.
	var failures error
	var triedPause, triedResume bool
	for {
		ledger, err := s.Current(ctx)
		if err != nil {
			return errors.Join(failures, err)
		}
		// The pause is repeated, because a hostengine that restarts forgets it. There is
		// no need to if another caller has just paused DCGM for the pending leases.
		justPaused := before.hasPendingLease() && !ledger.hasPendingLease()
		switch {
		case ledger.WantsPause() && !triedPause && !justPaused:
			triedPause = true
			err = s.pause(ctx, engine, ledger)
		case !ledger.WantsPause() && !triedResume && s.owesResume():
			triedResume = true
			err = s.resume(ctx, engine)
		default:
			return failures
		}
		failures = errors.Join(failures, err)
	}
}

// Confirm returns the job's lease if it has been granted. It drops one that is still
// pending, so that DCGM is not paused later for a job that was told it has no lease.
func (s Store) Confirm(ctx context.Context, jobID string) (*Lease, error) {
	ledger, err := s.Current(ctx)
	if err != nil {
		return nil, err
	}
	reservation := ledger.Find(jobID)
	if reservation != nil && reservation.leaseIsPending() {
		err = s.Update(ctx, func(l *Ledger) {
			reservation = l.Find(jobID)
			if reservation != nil && reservation.leaseIsPending() {
				reservation.Lease = nil
			}
		})
	}
	if err != nil || reservation == nil {
		return nil, err
	}
	return reservation.Lease, nil
}

// pause pauses DCGM, and grants every pending lease. If that fails, it drops the
// pending leases that are in asked; a newer one gets a try of its own.
func (s Store) pause(ctx context.Context, engine Switch, asked Ledger) error {
	pauseErr := s.markAndPause(ctx, engine)
	recordErr := s.Update(ctx, func(l *Ledger) {
		for i, r := range l.Reservations {
			if !r.leaseIsPending() {
				continue
			}
			if pauseErr == nil {
				r.Lease.Pending = false
			} else if asked.Find(r.Job) != nil {
				l.Reservations[i].Lease = nil
			}
		}
	})
	return errors.Join(pauseErr, recordErr)
}

// markAndPause returns nil if the counters are free afterwards.
func (s Store) markAndPause(ctx context.Context, engine Switch) error {
	markIsNew := !s.owesResume()
	if markIsNew {
		_ = os.Remove(s.mark()) // an earlier boot's
		if err := os.Symlink(s.markTarget(), s.mark()); err != nil {
			return err
		}
	}
	err := engine.Pause(ctx)
	nothingToPause := errors.Is(err, dcgm.ErrNoEngine) || errors.Is(err, dcgm.ErrNoProfiling)
	if markIsNew && (nothingToPause || errors.Is(err, dcgm.ErrRefused)) {
		s.step()
		_ = os.Remove(s.mark())
	}
	if nothingToPause {
		return nil
	}
	return err
}

func (s Store) resume(ctx context.Context, engine Switch) error {
	if err := engine.Resume(ctx); err != nil && !errors.Is(err, dcgm.ErrNoProfiling) {
		return fmt.Errorf("DCGM stays paused until a later try: %w", err)
	}
	s.step()
	return os.Remove(s.mark())
}
