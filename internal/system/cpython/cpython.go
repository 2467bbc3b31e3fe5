// Package cpython reads the stacks of a running CPython from outside. It never stops
// the process, takes its GIL or writes to it, and it reads none of the program's values.
package cpython

import (
	"errors"

	"github.com/gpuwrap/gpuwrap/internal/stored/job"
)

// ErrNotPython means that the process has no CPython in it, or none that has started yet.
var ErrNotPython = errors.New("not a Python process")

// ErrTorn means that the process changed what was being read. The next read will probably succeed.
var ErrTorn = errors.New("the stack changed while it was read")

// Reader holds what the processes of one task have in common, such as the symbols of their executables.
// It and its Processes belong to one goroutine. The zero Reader is ready for use.
type Reader struct{}

// Process is one Python process. It is no longer valid once the process has called exec.
type Process struct {
	// Version is as in "3.12".
	Version string
}

// Thread is one of a process's Python threads.
type Thread struct {
	// TID is the kernel's id of the thread as the caller sees it, or 0 where that is unknown.
	TID  int
	Main bool
	// Frames has the innermost first. It is valid until the next read of any of the Reader's processes.
	Frames []job.Frame
	// Progress stays the same while the thread is within one call, and is likely to differ once it has left that call and come back.
	Progress uint64
}

// Attach finds the interpreter in a process. An error other than ErrNotPython tells a user why it cannot be read.
func (r *Reader) Attach(pid int) (*Process, error) { return nil, ErrNotPython }

// Threads reads the threads that have frames, with the main thread first. It leaves out
// those for which wanted returns false, at almost no cost. wanted may be nil.
func (p *Process) Threads(wanted func(tid int, main bool) bool) ([]Thread, error) {
	return nil, ErrTorn
}
