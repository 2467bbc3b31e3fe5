// Package progress keeps one line on a terminal up to date during long work.
package progress

import (
	"cmp"
	"fmt"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/gpuwrap/gpuwrap/internal/text"
)

// Bar may be used from any goroutine. A nil Bar does nothing.
type Bar struct {
	done, total  atomic.Int64
	phase, doing atomic.Value
	stop         func()
}

// IsTerminal reports whether a file is one that takes control sequences.
func IsTerminal(file *os.File) bool {
	_, err := unix.IoctlGetTermios(int(file.Fd()), unix.TCGETS)
	return err == nil && os.Getenv("TERM") != "dumb"
}

// Start returns nil unless out is a terminal. Work of under half a second shows nothing.
func Start(out *os.File) *Bar {
	if !IsTerminal(out) {
		return nil
	}
	b := &Bar{}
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
			fmt.Fprintf(out, "%s%s, %.0f s", erase, text.Clip(text.Printable(line), 70), time.Since(began).Seconds())
		}
	}()
	return b
}

// Close erases the line.
func (b *Bar) Close() {
	if b != nil {
		b.stop()
	}
}

// Phase starts the count over, toward total.
func (b *Bar) Phase(name string, total int64) {
	if b != nil {
		b.phase.Store(name)
		b.doing.Store("")
		b.done.Store(0)
		b.total.Store(total)
	}
}

// Doing names a slow step in place of the phase, until it is called with "".
func (b *Bar) Doing(step string) {
	if b != nil {
		b.doing.Store(step)
	}
}

// Add counts work done.
func (b *Bar) Add(amount int64) {
	if b != nil {
		b.done.Add(amount)
	}
}

// Expect adds a file's bytes to the total.
func (b *Bar) Expect(path string) {
	if b != nil {
		b.total.Add(size(path))
	}
}

// Share returns a counter of the bytes read from a file that stands in for an expected one.
func (b *Bar) Share(expected, read string) func(int64) {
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
