// Package ledger keeps a node's record of which job holds which GPUs: one
// root-owned file, changed under a lock by atomic rename.
package ledger

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/atomicfile"
	"github.com/gpuwrap/gpuwrap/internal/job"
)

// Format is the version of the ledger that this release writes.
const Format = 1

// Ledger is the content of the file.
type Ledger struct {
	Format int `json:"format"`
	// BootID voids the entries after a reboot, should the file outlive one.
	BootID       string        `json:"boot_id"`
	Reservations []Reservation `json:"reservations"`
}

// Reservation is one job's GPUs on this node. It is keyed on the job alone,
// because Slurm raises the restart count before a requeued job's Epilog.
type Reservation struct {
	Job   string    `json:"job"`
	UID   int       `json:"uid"`
	GPUs  []job.GPU `json:"gpus"`
	Since time.Time `json:"since"`
}

// Reserve adds a reservation, in place of any that the job had.
func (l *Ledger) Reserve(reservation Reservation) {
	l.Release(reservation.Job)
	l.Reservations = append(l.Reservations, reservation)
}

// Release removes the job's reservation, if it has one.
func (l *Ledger) Release(jobID string) {
	l.Reservations = slices.DeleteFunc(l.Reservations, func(r Reservation) bool { return r.Job == jobID })
}

// Store is where a node keeps its ledger.
type Store struct {
	Dir    string
	BootID string
	// Warn hears of a damaged ledger that was set aside.
	Warn func(error)
}

// Path is the ledger's file.
func (s Store) Path() string { return filepath.Join(s.Dir, "ledger.json") }

// Read returns the current ledger, which is empty on a fresh node.
func (s Store) Read() (Ledger, error) {
	var ledger Ledger
	err := job.ReadFile(s.Path(), Format, &ledger)
	if errors.Is(err, fs.ErrNotExist) {
		err = nil
	}
	if err != nil || ledger.BootID != s.BootID {
		ledger = Ledger{BootID: s.BootID, Reservations: []Reservation{}}
	}
	ledger.Format = Format
	return ledger, err
}

// Update applies change while it holds the node's lock.
func (s Store) Update(ctx context.Context, change func(*Ledger)) error {
	lock, err := s.lock(ctx)
	if err != nil {
		return err
	}
	defer lock.Close()

	ledger, err := s.Read()
	if errors.Is(err, job.ErrNewerFormat) {
		return err
	}
	if err != nil {
		aside := s.Path() + ".damaged"
		if err := os.Rename(s.Path(), aside); err != nil {
			return err
		}
		s.Warn(fmt.Errorf("starting a new ledger, the old one is kept as %s: %w", aside, err))
	}
	change(&ledger)
	return atomicfile.WriteJSON(s.Path(), ledger)
}

// lock is private to root, so that no user can hold up the hooks with it.
func (s Store) lock(ctx context.Context) (*os.File, error) {
	file, err := os.OpenFile(filepath.Join(s.Dir, "ledger.lock"), os.O_RDWR|os.O_CREATE|syscall.O_NOFOLLOW, 0o600)
	if err != nil {
		return nil, err
	}
	for {
		err := syscall.Flock(int(file.Fd()), syscall.LOCK_EX|syscall.LOCK_NB)
		if err == nil {
			return file, nil
		}
		if !errors.Is(err, syscall.EWOULDBLOCK) || ctx.Err() != nil {
			_ = file.Close()
			return nil, fmt.Errorf("locking the ledger: %w", err)
		}
		time.Sleep(2 * time.Millisecond)
	}
}
