package ledger

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/base/safefile"
)

// Store is where a node keeps its ledger: one root-owned file, changed under a
// lock by atomic rename.
type Store struct {
	Dir    string
	BootID string
	// Warn hears of a damaged ledger that was set aside.
	Warn func(error)
	// Recover, if set, supplies the reservations of a ledger that is damaged or gone.
	Recover func() []Reservation

	// yield and now let a test interleave and kill callers, and move the clock.
	yield func()
	now   func() time.Time
}

// Path is the ledger's file.
func (s Store) Path() string { return filepath.Join(s.Dir, "ledger.json") }

// Read returns the ledger as it was last written. It is empty on a fresh node.
func (s Store) Read() (Ledger, error) {
	ledger, err := s.read()
	if errors.Is(err, fs.ErrNotExist) {
		err = nil
	}
	return ledger, err
}

func (s Store) read() (Ledger, error) {
	var ledger Ledger
	err := safefile.ReadJSON(s.Path(), Format, &ledger)
	if err != nil || ledger.BootID != s.BootID {
		ledger = Ledger{BootID: s.BootID}
	}
	ledger.Format, ledger.Reservations = Format, append([]Reservation{}, ledger.Reservations...)
	return ledger, err
}

// Update applies change while it holds the ledger's lock, and ends the leases
// whose time is up. change must be quick, as every hook on the node waits for it.
func (s Store) Update(ctx context.Context, change func(*Ledger)) error {
	lock, err := s.lock(ctx, "ledger")
	if err != nil {
		return err
	}
	defer lock.Close()
	ledger, err := s.read()
	var before []byte
	switch {
	case err == nil:
		before, _ = json.Marshal(ledger)
	case errors.Is(err, safefile.ErrNewerFormat):
		return err
	case !errors.Is(err, fs.ErrNotExist):
		aside := s.Path() + ".damaged"
		_ = os.RemoveAll(aside)
		if err := os.Rename(s.Path(), aside); err != nil {
			return err
		}
		s.Warn(fmt.Errorf("rebuilding the ledger from the jobs' manifests, the old one is kept as %s: %w", aside, err))
	}
	if err != nil && s.Recover != nil {
		ledger.Reservations = append(ledger.Reservations, s.Recover()...)
	}
	if s.now == nil {
		s.now = time.Now
	}
	ledger.expireLeases(s.now())
	change(&ledger)
	if after, _ := json.Marshal(ledger); bytes.Equal(before, after) {
		return nil
	}
	s.step()
	return safefile.WriteJSON(s.Path(), ledger, safefile.Public)
}

// step marks a point at which the caller may be overtaken or killed.
func (s Store) step() {
	if s.yield != nil {
		s.yield()
	}
}

// lock is private to root, so that no user can hold up the hooks with it.
func (s Store) lock(ctx context.Context, name string) (*os.File, error) {
	for {
		s.step()
		file, err := os.OpenFile(filepath.Join(s.Dir, name+".lock"), os.O_RDWR|os.O_CREATE|syscall.O_NOFOLLOW, 0o600)
		if err != nil {
			return nil, err
		}
		if err = safefile.TryLock(file, safefile.Exclusive); err == nil {
			return file, nil
		}
		_ = file.Close()
		if !errors.Is(err, safefile.ErrLocked) || ctx.Err() != nil {
			return nil, fmt.Errorf("locking the %s: %w", name, err)
		}
		if s.yield == nil {
			time.Sleep(2 * time.Millisecond)
		}
	}
}
