package safefile

import (
	"context"
	"errors"
	"os"
	"syscall"

	"golang.org/x/sys/unix"
)

// LockMode says whether others may hold a lock at the same time.
type LockMode int

// A lock lasts until its file is closed, or its process ends.
const (
	Shared    LockMode = syscall.LOCK_SH
	Exclusive LockMode = syscall.LOCK_EX
)

// ErrLocked means that somebody else holds the lock.
var ErrLocked = errors.New("another process holds the lock")

// TryLock locks an open file or directory without waiting.
func TryLock(file *os.File, mode LockMode) error {
	return flock(int(file.Fd()), int(mode)|syscall.LOCK_NB)
}

// Lock waits for the lock until ctx ends. The caller closes the file in either case.
//
// It waits in the kernel, because many callers that poll starve the one that holds the lock.
func Lock(ctx context.Context, file *os.File, mode LockMode) error {
	err := TryLock(file, mode)
	if !errors.Is(err, ErrLocked) || ctx.Err() != nil {
		return err
	}
	// The wait cannot be interrupted, so it gets a copy of the descriptor. If the
	// lock comes after the caller has gone, closing that copy releases it.
	copied, err := unix.FcntlInt(file.Fd(), unix.F_DUPFD_CLOEXEC, 0)
	if err != nil {
		return err
	}
	locked := make(chan error, 1)
	go func() {
		err := flock(copied, int(mode))
		_ = syscall.Close(copied)
		locked <- err
	}()
	select {
	case err := <-locked:
		return err
	case <-ctx.Done():
		return ErrLocked
	}
}

func flock(fd, how int) error {
	for {
		err := syscall.Flock(fd, how)
		if errors.Is(err, syscall.EWOULDBLOCK) {
			return ErrLocked
		}
		if !errors.Is(err, syscall.EINTR) {
			return err
		}
	}
}
