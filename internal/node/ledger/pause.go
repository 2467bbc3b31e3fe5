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
type Switch interface {
	Pause(context.Context) error
	Resume(context.Context) error
}

// recordPatience lets the outcome of a dcgmi that used up its time be written down.
const recordPatience = 200 * time.Millisecond

// The mark says that gpuwrap may have paused DCGM. It is made before a pause and
// removed after a resume, so a kill at any point leaves a resume owed and never
// forgotten. It is a link to the boot's id, which no half write can damage.
func (s Store) mark() string { return filepath.Join(s.Dir, "dcgm.paused") }

// PausedSince returns when gpuwrap paused DCGM, or the zero time if it owes no resume.
func (s Store) PausedSince() time.Time {
	info, err := os.Lstat(s.mark())
	if boot, _ := os.Readlink(s.mark()); err != nil || boot != "boot-"+s.BootID {
		return time.Time{}
	}
	return info.ModTime()
}

// Settle pauses DCGM while a lease wants that, and resumes it once none does. It
// grants the leases that were pending, or drops them if DCGM cannot be paused.
//
// It has a lock of its own, so that a hung dcgmi keeps nobody from the ledger.
func (s Store) Settle(ctx context.Context, engine Switch) error {
	ledger, err := s.current(ctx)
	if err != nil || !ledger.WantsPause() && s.PausedSince().IsZero() {
		return err
	}
	lock, err := s.lock(ctx, "pause")
	if err != nil {
		return err
	}
	defer lock.Close()
	// The pause is repeated each time, as a hostengine that restarts forgets it.
	var failure error
	for paused, resumed := false, false; ; {
		if ledger, err = s.current(ctx); err != nil {
			return errors.Join(failure, err)
		}
		switch wanted := ledger.WantsPause(); {
		case wanted && !paused:
			err, paused = s.pause(ctx, engine, ledger), true
		case !wanted && !resumed && !s.PausedSince().IsZero():
			err, resumed = s.resume(ctx, engine), true
		default:
			return failure
		}
		failure = errors.Join(failure, err)
	}
}

func (s Store) current(ctx context.Context) (ledger Ledger, err error) {
	err = s.Update(ctx, func(l *Ledger) { ledger = *l })
	return ledger, err
}

func (s Store) pause(ctx context.Context, engine Switch, asked Ledger) error {
	var err error
	first := s.PausedSince().IsZero()
	if first {
		_ = os.Remove(s.mark())
		err = os.Symlink("boot-"+s.BootID, s.mark())
	}
	if err == nil {
		err = engine.Pause(ctx)
	}
	absent := errors.Is(err, dcgm.ErrNoEngine) || errors.Is(err, dcgm.ErrNoProfiling)
	if first && (absent || errors.Is(err, dcgm.ErrRefused)) {
		s.step()
		_ = os.Remove(s.mark())
	}
	if absent {
		err = nil // nothing holds the counters
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), recordPatience)
	defer cancel()
	return errors.Join(err, s.Update(ctx, func(l *Ledger) {
		for i := range l.Reservations {
			switch r := &l.Reservations[i]; {
			case r.Lease == nil || !r.Lease.Pending:
			case err == nil:
				r.Lease.Pending = false
			case asked.Find(r.Job) != nil:
				r.Lease = nil
			}
		}
	}))
}

func (s Store) resume(ctx context.Context, engine Switch) error {
	if err := engine.Resume(ctx); err != nil && !errors.Is(err, dcgm.ErrNoProfiling) {
		return fmt.Errorf("DCGM stays paused until a later try: %w", err)
	}
	s.step()
	return os.Remove(s.mark())
}
