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

// Store is where a node keeps its ledger: one root-owned file. Writers take a lock
// and replace the file by rename, so readers need no lock.
type Store struct {
	Dir    string
	BootID string
	// Warn is told of a damaged ledger that was set aside.
	Warn func(error)
	// Recover, if set, supplies the reservations of a ledger that is damaged or gone.
	Recover func() []Reservation

	// yield and clock let a test interleave and kill callers, and move the time.
	yield func()
	clock func() time.Time
}

// Path is the ledger's file.
func (s Store) Path() string { return filepath.Join(s.Dir, "ledger.json") }

// Read returns the ledger as it was last written, and changes nothing. It is empty on a fresh node.
func (s Store) Read() (Ledger, error) {
	ledger, err := s.read()
	if errors.Is(err, fs.ErrNotExist) {
		err = nil
	}
	return ledger, err
}

// Current returns the ledger, after rebuilding it or ending leases if that is due.
// Only then does it take the lock.
func (s Store) Current(ctx context.Context) (Ledger, error) {
	s.step()
	ledger, err := s.read()
	if err == nil && !ledger.expireLeases(s.now()) {
		return ledger, nil
	}
	err = s.Update(ctx, func(l *Ledger) { ledger = *l })
	return ledger, err
}

// Update applies change while it holds the ledger's lock, and ends the leases
// whose time is up. change must be quick, as other hooks wait for it.
func (s Store) Update(ctx context.Context, change func(*Ledger)) error {
	lock, err := s.lock(ctx, "ledger")
	if err != nil {
		return err
	}
	defer lock.Close()

	var before []byte
	ledger, err := s.read()
	if err == nil {
		before, _ = json.Marshal(ledger)
	} else if err := s.rebuild(&ledger, err); err != nil {
		return err
	}
	ledger.expireLeases(s.now())
	change(&ledger)
	if after, _ := json.Marshal(ledger); bytes.Equal(before, after) {
		return nil
	}
	s.step()
	return safefile.WriteJSON(s.Path(), ledger, safefile.Public)
}

// read returns an empty ledger along with any error.
func (s Store) read() (Ledger, error) {
	var stored Ledger
	err := safefile.ReadJSON(s.Path(), Format, &stored)
	ledger := Ledger{Format: Format, BootID: s.BootID, Reservations: []Reservation{}}
	if err == nil && stored.BootID == s.BootID {
		ledger.Reservations = append(ledger.Reservations, stored.Reservations...)
	}
	return ledger, err
}

// rebuild fills an empty ledger in place of the one that could not be read.
func (s Store) rebuild(ledger *Ledger, readErr error) error {
	if errors.Is(readErr, safefile.ErrNewerFormat) {
		return readErr
	}
	if !errors.Is(readErr, fs.ErrNotExist) {
		aside := s.Path() + ".damaged"
		_ = os.RemoveAll(aside)
		if err := os.Rename(s.Path(), aside); err != nil {
			return err
		}
		s.Warn(fmt.Errorf("rebuilding the ledger from the jobs' manifests; the damaged one is kept as %s: %w", aside, readErr))
	}
	if s.Recover != nil {
		ledger.Reservations = append(ledger.Reservations, s.Recover()...)
	}
	return nil
}

// lock takes a lock whose file only root can open, so that no user can hold up the hooks with it.
func (s Store) lock(ctx context.Context, name string) (*os.File, error) {
	for {
		s.step()
		file, err := os.OpenFile(filepath.Join(s.Dir, name+".lock"), os.O_RDWR|os.O_CREATE|syscall.O_NOFOLLOW, 0o600)
		if err != nil {
			return nil, err
		}
		// A test runs one caller at a time, so there a caller must yield to the holder and not block.
		interleaved := s.yield != nil
		if interleaved {
			err = safefile.TryLock(file, safefile.Exclusive)
		} else {
			err = safefile.Lock(ctx, file, safefile.Exclusive)
		}
		if err == nil {
			return file, nil
		}
		_ = file.Close()
		if !interleaved || !errors.Is(err, safefile.ErrLocked) {
			return nil, fmt.Errorf("locking the %s: %w", name, err)
		}
	}
}

// step marks a point at which a test may let another caller overtake this one, or kill it.
func (s Store) step() {
	if s.yield != nil {
		s.yield()
	}
}

func (s Store) now() time.Time {
	if s.clock != nil {
		return s.clock()
	}
	return time.Now()
}
