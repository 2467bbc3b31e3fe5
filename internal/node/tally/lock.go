package tally

import (
	"context"
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/base/safefile"
	"github.com/gpuwrap/gpuwrap/internal/stored/job"
)

// HungAfter is how long a sampler may miss its heartbeat before it is replaced.
const HungAfter = 30 * time.Second

// Condition is what the lock shows of the sampler.
type Condition int

// The conditions. A sampler that has Died was killed before it could tidy up.
const (
	Resting Condition = iota
	Running
	Hung
	Died
)

// Lock makes its holder the node's one sampler. The file names that process, its time is
// the heartbeat, and it is emptied at a clean end.
type Lock struct{ file *os.File }

func (d Dir) lockFile() string { return filepath.Join(string(d), "lock") }

// Condition never waits.
func (d Dir) Condition() Condition {
	file, err := os.Open(d.lockFile())
	if err != nil {
		return Resting
	}
	defer file.Close()
	isHeld := errors.Is(safefile.TryLock(file, safefile.Shared), safefile.ErrLocked)
	info, err := file.Stat()
	isNamed := err == nil && info.Size() > 0
	switch {
	case isHeld && isNamed && time.Since(info.ModTime()).Abs() > HungAfter:
		return Hung
	case isHeld:
		return Running
	case isNamed:
		return Died
	}
	return Resting
}

// Holder is the process that last took the lock.
func (d Dir) Holder() (holder job.Identity) {
	content, _ := safefile.Read(d.lockFile(), 1024)
	_ = json.Unmarshal(content, &holder)
	return holder
}

// BreakLock is for a hung sampler that even SIGKILL may not end. Should it wake, its Beat fails.
func (d Dir) BreakLock() error { return os.Remove(d.lockFile()) }

// TakeLock waits until ctx ends, and then returns safefile.ErrLocked.
func (d Dir) TakeLock(ctx context.Context, self job.Identity) (*Lock, error) {
	if err := errors.Join(safefile.CheckOwnDir(filepath.Dir(string(d))), safefile.EnsureOwnDir(string(d))); err != nil {
		return nil, err
	}
	// Whoever can open the file can lock it, so it is root's alone.
	file, err := os.OpenFile(d.lockFile(), os.O_RDWR|os.O_CREATE|syscall.O_NOFOLLOW, 0o600)
	if err != nil {
		return nil, err
	}
	err = safefile.Lock(ctx, file, safefile.Exclusive)
	if err == nil {
		err = errors.Join(file.Truncate(0), json.NewEncoder(file).Encode(self))
	}
	if err != nil {
		_ = file.Close()
		return nil, err
	}
	return &Lock{file}, nil
}

// Beat shows that the sampler is alive. It reports whether the lock is still the node's.
func (l *Lock) Beat() bool {
	own, ownErr := l.file.Stat()
	named, namedErr := os.Lstat(l.file.Name())
	if ownErr != nil || namedErr != nil || !os.SameFile(own, named) {
		return false
	}
	_ = os.Chtimes(l.file.Name(), time.Time{}, time.Now())
	return true
}

// Release marks a clean end.
func (l *Lock) Release() {
	_ = l.file.Truncate(0)
	_ = l.file.Close()
}
