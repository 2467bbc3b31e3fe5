// Package cpython reads the stacks of a running CPython from outside. It never stops
// the process, takes its GIL or writes to it, and it reads none of the program's values.
//
// The process runs on while it is read, and may be hostile, so every pointer and length is checked and every walk is bounded.
package cpython

import (
	"errors"

	"github.com/gpuwrap/gpuwrap/internal/stored/job"
)

// ErrNotPython means that the process has no CPython in it, or none that has started yet.
// From Threads, it means that the process has ended or called exec.
var ErrNotPython = errors.New("not a Python process")

// ErrTorn means that the process changed what was being read. The next read will probably succeed.
var ErrTorn = errors.New("the stack changed while it was read")

// Reader holds what the processes of one task have in common, such as the names and line tables of their functions.
// It and its Processes belong to one goroutine. The zero Reader is ready for use.
type Reader struct {
	view      view
	functions functions
	// These are kept only so that a read allocates nothing.
	listed []*threadState
	walked []rawFrame
	unread []*code
	frames []job.Frame
}

// Process is one Python process. It is no longer valid once the process has called exec.
type Process struct {
	// Version is as in "3.12".
	Version string

	reader *Reader
	pid    int
	memory memory
	layout layout
	interpreter
	ids threadIDs
	// threads is what the last read found, which tells the next what to fetch.
	threads     []*threadState
	threadsHead uint64
	codes       map[uint64]*code
	// generation is that of the Reader's functions to which codes point.
	generation int
	// loopTypes says of each type met so far whether it is an iterator that counts.
	loopTypes map[uint64]bool
}

// Thread is one of a process's Python threads.
type Thread struct {
	// TID is the kernel's id of the thread as the caller sees it, or 0 where that is unknown.
	TID  int
	Main bool
	// Frames has the innermost first. It is valid until the next read of any of the Reader's processes.
	// A very deep stack has LeftOut in the place of its middle.
	Frames []job.Frame
	// Progress stays the same while the thread is within one call, and is likely to differ once it has left that call and come back.
	Progress uint64

	state *threadState
}

// LeftOut is the Function of the frame that stands for the middle of a very deep stack. That frame has no file.
const LeftOut = "(frames left out)"

// attempts is how often a read is tried before it counts as torn.
const attempts = 4

// Attach finds the interpreter in a process. An error other than ErrNotPython tells a user why it cannot be read.
func (r *Reader) Attach(pid int) (*Process, error) {
	process := &Process{reader: r, pid: pid, memory: processMemory(pid)}
	start, err := readStart(pid)
	if err == nil {
		err = process.findInterpreter(start)
	}
	if err != nil {
		return nil, explainAttach(pid, err)
	}
	process.ids.translate = translator(pid)
	return process, nil
}

// Threads reads the threads that have frames, with the main thread first. It leaves out
// those for which wanted returns false, at almost no cost. wanted may be nil.
func (p *Process) Threads(wanted func(tid int, main bool) bool) ([]Thread, error) {
	view := &p.reader.view
	view.open(p.memory)
	p.reader.frames = p.reader.frames[:0]
	threads, err := p.readThreads(wanted)
	if view.err != nil {
		return nil, explain(view.err)
	}
	return threads, err
}

func (p *Process) readThreads(wanted func(tid int, main bool) bool) ([]Thread, error) {
	if err := retry(p.listThreads); err != nil {
		return nil, err
	}
	var threads []Thread
	for _, state := range p.threads {
		if state.frame == 0 || wanted != nil && !wanted(state.tid, state.main) {
			continue
		}
		thread := Thread{TID: state.tid, Main: state.main, state: state}
		err := retry(func() error { return p.readStack(state, &thread) })
		// Another thread may just have ended, which is no reason to lose the rest.
		if err != nil && state.main {
			return nil, err
		}
		if err == nil && len(thread.Frames) > 0 {
			threads = append(threads, thread)
		}
	}
	return threads, nil
}

func retry(read func() error) (err error) {
	for range attempts {
		err = read()
		if !errors.Is(err, ErrTorn) {
			break
		}
	}
	return err
}
