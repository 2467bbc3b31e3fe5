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
	// sweepTime is how long a sender may take from the wrapper to the canary.
	sweepTime = 50 * time.Millisecond
	// canaryDelay spares very short runs the canary. A workload that young has
	// no handler that a doubled signal could confuse.
	canaryDelay = 10 * time.Millisecond
	// groupCheck is how soon the canary follows a workload into a new process group.
	groupCheck = time.Second
)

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

	family *Family
	queue  chan caught
	canary *canary
	// shared holds when the canary last heard each signal.
	shared map[syscall.Signal]time.Time
}

// CatchSignals starts collecting signals, which wait until Forward is called.
func (f *Family) CatchSignals() (*Relay, error) {
	fd := int(C.gw_catch_signals())
	if fd < 0 {
		return nil, os.NewSyscallError("pipe", syscall.Errno(-fd))
	}
	r := &Relay{
		Interrupted: make(chan struct{}), Terminated: make(chan struct{}),
		family: f, queue: make(chan caught, 64), shared: map[syscall.Signal]time.Time{},
	}
	go r.listen(os.NewFile(uintptr(fd), "signals"))
	return r, nil
}

func (r *Relay) listen(pipe *os.File) {
	interrupt := sync.OnceFunc(func() { close(r.Interrupted) })
	terminate := sync.OnceFunc(func() { close(r.Terminated) })
	var record [C.sizeof_struct_gw_signal]byte
	for {
		if _, err := io.ReadFull(pipe, record[:]); err != nil {
			return
		}
		signal := syscall.Signal(binary.NativeEndian.Uint32(record[:]))
		switch signal {
		case syscall.SIGTERM:
			terminate()
			interrupt()
		case syscall.SIGHUP, syscall.SIGINT, syscall.SIGQUIT:
			interrupt()
		default:
		}
		r.queue <- caught{signal, binary.NativeEndian.Uint32(record[4:]) != 0, time.Now()}
	}
}

// Forward relays signals until the workload ends.
func (r *Relay) Forward(workload *Process) {
	defer r.dropCanary()
	check := time.NewTimer(canaryDelay)
	for {
		select {
		case <-workload.Done:
			return
		case <-check.C:
			r.placeCanary(workload)
			check.Reset(groupCheck)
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

// Discard drops signals for good, in a task that has no workload to take them.
func (r *Relay) Discard() {
	for range r.queue {
		continue
	}
}

func (r *Relay) placeCanary(workload *Process) {
	group, err := syscall.Getpgid(workload.PID)
	if err != nil || r.canary != nil && r.canary.group == group {
		return
	}
	r.dropCanary()
	// Without one every signal is forwarded: twice is better than never.
	r.canary, _ = r.family.startCanary(group)
}

func (r *Relay) dropCanary() {
	if r.canary != nil {
		r.canary.stop()
		r.canary = nil
	}
}

func (r *Relay) reachedWorkload(c caught, workload *Process) bool {
	if group, _ := syscall.Getpgid(workload.PID); r.canary == nil || r.canary.group != group {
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
			r.shared[c.signal] = time.Now()
			return true
		case expired:
			// Two signals in quick succession reach the canary as one.
			return r.shared[c.signal].After(c.at.Add(-time.Millisecond))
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
