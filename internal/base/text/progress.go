package text

import (
	"cmp"
	"fmt"
	"io"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"
)

const (
	firstDrawAfter = 500 * time.Millisecond
	redrawAfter    = 200 * time.Millisecond
	eraseLine      = "\r\x1b[K"
)

// Progress is one line on a terminal that says how far long work has got. Any
// goroutine may use it. A nil Progress does nothing.
type Progress struct {
	done, total  atomic.Int64
	phase, doing atomic.Value // strings
	stop         func()
}

// IsTerminal reports whether a file is a terminal that takes control sequences.
func IsTerminal(file *os.File) bool {
	_, err := unix.IoctlGetTermios(int(file.Fd()), unix.TCGETS)
	return err == nil && os.Getenv("TERM") != "dumb"
}

// StartProgress returns nil unless out is a terminal. Work of under half a second shows nothing.
func StartProgress(out *os.File) *Progress {
	if !IsTerminal(out) {
		return nil
	}
	return startProgress(out)
}

func startProgress(out io.Writer) *Progress {
	p := &Progress{}
	p.Phase("reading", 0)
	stop := make(chan struct{})
	var drawing sync.WaitGroup
	drawing.Go(func() { p.draw(out, stop) })
	p.stop = sync.OnceFunc(func() {
		close(stop)
		drawing.Wait()
	})
	return p
}

// draw rewrites the line until stop is closed, and then erases it.
func (p *Progress) draw(out io.Writer, stop <-chan struct{}) {
	began := time.Now()
	pause := firstDrawAfter
	erase := ""
	for {
		select {
		case <-stop:
			fmt.Fprint(out, erase)
			return
		case <-time.After(pause):
		}
		fmt.Fprintf(out, "%s%s, %.0f s", erase, p.line(), time.Since(began).Seconds())
		pause = redrawAfter
		erase = eraseLine
	}
}

func (p *Progress) line() string {
	line := "gpuwrap: " + cmp.Or(p.doing.Load().(string), p.phase.Load().(string))
	if total := p.total.Load(); total > 0 {
		line += fmt.Sprintf(", %d%%", min(100*p.done.Load()/total, 99))
	}
	return Clip(Printable(line), 70)
}

// Close erases the line. It may be called more than once.
func (p *Progress) Close() {
	if p != nil {
		p.stop()
	}
}

// Phase names the work that follows, and starts the count over, toward total.
func (p *Progress) Phase(name string, total int64) {
	if p != nil {
		p.phase.Store(name)
		p.doing.Store("")
		p.done.Store(0)
		p.total.Store(total)
	}
}

// Doing names a slow step in place of the phase, until it is called with "".
func (p *Progress) Doing(step string) {
	if p != nil {
		p.doing.Store(step)
	}
}

// Add counts work done.
func (p *Progress) Add(amount int64) {
	if p != nil {
		p.done.Add(amount)
	}
}

// Expect adds a file's size to the total.
func (p *Progress) Expect(path string) {
	if p != nil {
		p.total.Add(fileSize(path))
	}
}

// Share is for when the file that is read is not the one given to Expect, as with an
// export of a report. It returns a function that counts the bytes read, scaled so that
// the whole of read counts as the size of expected.
func (p *Progress) Share(expected, read string) func(int64) {
	if p == nil {
		return nil
	}
	scale := float64(fileSize(expected)) / float64(max(fileSize(read), 1))
	return func(bytes int64) { p.Add(int64(scale * float64(bytes))) }
}

func fileSize(path string) int64 {
	info, err := os.Stat(path)
	if err != nil {
		return 0
	}
	return info.Size()
}
