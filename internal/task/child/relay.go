package child

// #include "child.h"
import "C"

import (
	"encoding/binary"
	"io"
	"os"
	"sync"
	"syscall"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/system/proc"
)

const (
	// sweepTime is how long a sender that signals each process in turn may take
	// to get from the wrapper to the canary.
	sweepTime = 50 * time.Millisecond
	// canaryDelay spares very short runs the canary. A workload that young has
	// no handler that a doubled signal could confuse.
	canaryDelay = 10 * time.Millisecond
	// groupCheck is how soon the canary follows a workload into a new process group.
	groupCheck = time.Second
)

// caught is a signal that the wrapper has received.
type caught struct {
	signal       syscall.Signal
	fromTerminal bool
	at           time.Time
}

// Relay gives the workload exactly the signals that it would get unwrapped.
//
// Under proctrack/cgroup Slurm signals only the wrapper, which must forward.
// Under proctrack/linuxproc, and from a terminal, the workload gets its own
// copy, and forwarding would double it. The canary tells the two apart.
type Relay struct {
	// Interrupted is closed at the first SIGHUP, SIGINT, SIGQUIT or SIGTERM.
	Interrupted chan struct{}
	// Terminated is closed at the first SIGTERM, which SIGKILL may follow.
	Terminated chan struct{}

	// terminatedAt is valid once Terminated is closed.
	terminatedAt time.Time

	family *Family
	queue  chan caught

	// These belong to the goroutine of Forward.
	canaryProgram Helper
	canary        *canary
	// lastHeard holds when the canary last heard each signal.
	lastHeard map[syscall.Signal]time.Time

	mu sync.Mutex
	// nextInterrupt is closed and replaced at each signal that would close Interrupted.
	nextInterrupt chan struct{}
}

// CatchSignals starts collecting signals, which wait until Forward is called.
func (f *Family) CatchSignals() (*Relay, error) {
	fd := int(C.gw_catch_signals())
	if fd < 0 {
		return nil, os.NewSyscallError("pipe", syscall.Errno(-fd))
	}
	return f.newRelay(os.NewFile(uintptr(fd), "signals")), nil
}

// newRelay reads a struct gw_signal from the pipe for each signal.
func (f *Family) newRelay(pipe io.Reader) *Relay {
	r := &Relay{
		Interrupted:   make(chan struct{}),
		Terminated:    make(chan struct{}),
		family:        f,
		queue:         make(chan caught, 64),
		canaryProgram: Idle(),
		lastHeard:     map[syscall.Signal]time.Time{},
	}
	r.nextInterrupt = r.Interrupted
	go r.listen(pipe)
	return r
}

func (r *Relay) listen(pipe io.Reader) {
	terminate := sync.OnceFunc(func() {
		r.terminatedAt = time.Now()
		close(r.Terminated)
	})
	var record [C.sizeof_struct_gw_signal]byte
	for {
		if _, err := io.ReadFull(pipe, record[:]); err != nil {
			return
		}
		signal := syscall.Signal(binary.NativeEndian.Uint32(record[:]))
		fromTerminal := binary.NativeEndian.Uint32(record[4:]) != 0
		switch signal {
		case syscall.SIGTERM:
			terminate()
			r.interrupt()
		case syscall.SIGHUP, syscall.SIGINT, syscall.SIGQUIT:
			r.interrupt()
		default:
		}
		r.queue <- caught{signal: signal, fromTerminal: fromTerminal, at: time.Now()}
	}
}

// TerminatedAt returns when the first SIGTERM came, if one has.
func (r *Relay) TerminatedAt() (time.Time, bool) {
	select {
	case <-r.Terminated:
		return r.terminatedAt, true
	default:
		return time.Time{}, false
	}
}

func (r *Relay) interrupt() {
	r.mu.Lock()
	defer r.mu.Unlock()
	close(r.nextInterrupt)
	r.nextInterrupt = make(chan struct{})
}

// NextInterrupt is like Interrupted, but ignores the signals that have come so far.
func (r *Relay) NextInterrupt() <-chan struct{} {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.nextInterrupt
}

// Forward relays signals until the workload ends.
func (r *Relay) Forward(workload *Process) {
	defer r.dropCanary()
	check := time.NewTimer(canaryDelay)
	retryPause := groupCheck
	for {
		select {
		case <-workload.Done:
			return
		case <-check.C:
			r.placeCanary(workload)
			if r.canary != nil {
				check.Reset(groupCheck)
			} else {
				// Each try may leave a process stuck on a dead file system.
				check.Reset(retryPause)
				retryPause *= 2
			}
		case c := <-r.queue:
			if !r.reachedWorkload(c, workload) {
				workload.Signal(c.signal)
			}
			if c.signal == syscall.SIGTSTP {
				r.stopWith(workload)
			}
		}
	}
}

// Discard drops signals for good, in a task that has no workload to take them, or has one no longer.
func (r *Relay) Discard() {
	for range r.queue {
		continue
	}
}

// placeCanary keeps a canary in the workload's process group.
func (r *Relay) placeCanary(workload *Process) {
	group, err := syscall.Getpgid(workload.PID)
	if err != nil || r.canary != nil && r.canary.group == group {
		return
	}
	r.dropCanary()
	// Without one every signal is forwarded: twice is better than never.
	r.canary = r.family.startCanary(r.canaryProgram, group)
}

func (r *Relay) dropCanary() {
	if r.canary != nil {
		r.canary.stop()
		r.canary = nil
	}
}

// reachedWorkload reports whether the sender gave the workload a copy of its own.
func (r *Relay) reachedWorkload(c caught, workload *Process) bool {
	group, _ := syscall.Getpgid(workload.PID)
	if r.canary == nil || r.canary.group != group {
		return false
	}
	for {
		expired := time.Since(c.at) >= sweepTime
		heard, err := r.canary.heard(c.signal)
		switch {
		case err != nil:
			r.dropCanary()
			return false
		case heard:
			r.lastHeard[c.signal] = time.Now()
			return true
		case expired:
			// Two signals in quick succession reach the canary as one.
			return r.lastHeard[c.signal].After(c.at.Add(-time.Millisecond))
		case c.fromTerminal:
			// The kernel signals a whole group in one go, so one more look settles it.
			c.at = time.Now().Add(time.Millisecond - sweepTime)
			c.fromTerminal = false
		}
		time.Sleep(time.Millisecond)
	}
}

// stopWith stops the wrapper once the workload has stopped, so that the shell
// above sees Ctrl-Z take effect. A workload may also catch the signal and run on.
func (r *Relay) stopWith(workload *Process) {
	for deadline := time.Now().Add(time.Second); time.Now().Before(deadline) && len(r.queue) == 0; {
		stat, err := proc.Host.Stat(workload.PID)
		if err != nil || stat.Gone() {
			return
		}
		if stat.State == 'T' {
			_ = syscall.Kill(os.Getpid(), syscall.SIGSTOP)
			return
		}
		time.Sleep(2 * time.Millisecond)
	}
}
