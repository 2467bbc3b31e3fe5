package text

// This file keeps one line on a terminal up to date during long work.

import (
	"cmp"
	"fmt"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"
)

// Progress may be used from any goroutine. A nil Progress does nothing.
type Progress struct {
	done, total  atomic.Int64
	phase, doing atomic.Value
	stop         func()
}

// IsTerminal reports whether a file is one that takes control sequences.
func IsTerminal(file *os.File) bool {
	_, err := unix.IoctlGetTermios(int(file.Fd()), unix.TCGETS)
	return err == nil && os.Getenv("TERM") != "dumb"
}

// StartProgress returns nil unless out is a terminal. Work of under half a second shows nothing.
func StartProgress(out *os.File) *Progress {
	if !IsTerminal(out) {
		return nil
	}
	b := &Progress{}
	b.Phase("reading", 0)
	stop, stopped := make(chan struct{}), make(chan struct{})
	b.stop = sync.OnceFunc(func() { close(stop); <-stopped })
	go func() {
		defer close(stopped)
		began, erase := time.Now(), ""
		for pause := 500 * time.Millisecond; ; pause, erase = 200*time.Millisecond, "\r\x1b[K" {
			select {
			case <-stop:
				fmt.Fprint(out, erase)
				return
			case <-time.After(pause):
			}
			line := fmt.Sprint("gpuwrap: ", cmp.Or(b.doing.Load().(string), b.phase.Load().(string)))
			if total := b.total.Load(); total > 0 {
				line += fmt.Sprintf(", %d%%", min(100*b.done.Load()/total, 99))
			}
			fmt.Fprintf(out, "%s%s, %.0f s", erase, Clip(Printable(line), 70), time.Since(began).Seconds())
		}
	}()
	return b
}

// Close erases the line.
func (b *Progress) Close() {
	if b != nil {
		b.stop()
	}
}

// Phase starts the count over, toward total.
func (b *Progress) Phase(name string, total int64) {
	if b != nil {
		b.phase.Store(name)
		b.doing.Store("")
		b.done.Store(0)
		b.total.Store(total)
	}
}

// Doing names a slow step in place of the phase, until it is called with "".
func (b *Progress) Doing(step string) {
	if b != nil {
		b.doing.Store(step)
	}
}

// Add counts work done.
func (b *Progress) Add(amount int64) {
	if b != nil {
		b.done.Add(amount)
	}
}

// Expect adds a file's bytes to the total.
func (b *Progress) Expect(path string) {
	if b != nil {
		b.total.Add(size(path))
	}
}

// Share returns a counter of the bytes read from a file that stands in for an expected one.
func (b *Progress) Share(expected, read string) func(int64) {
	if b == nil {
		return nil
	}
	scale := float64(size(expected)) / float64(max(size(read), 1))
	return func(bytes int64) { b.Add(int64(scale * float64(bytes))) }
}

func size(path string) int64 {
	if info, err := os.Stat(path); err == nil {
		return info.Size()
	}
	return 0
}
