package child

// #include "child.h"
import "C"

import (
	"os"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/gpuwrap/gpuwrap/internal/system/proc"
)

// Family is the set of all the wrapper's children. Orphans of the workload and
// of nsys join it, as the wrapper is their subreaper.
type Family struct {
	// mu is never held across a call that can hang, as forwarding a signal needs it.
	mu sync.Mutex
	// known holds the children that the Family started or adopted, by their ids.
	known map[int]*Process
	// forking holds the children that are being started, until they have ids.
	forking []*spawning
	// forked wakes the reaper when it has had no child to wait for.
	forked chan struct{}
	spent  Spent
}

// Spent is what the workload's finished processes have used.
type Spent struct {
	CPU time.Duration
	// LargestResident is the peak of the single largest process. A child
	// starts with its parent's figure.
	LargestResident int64
	// HelpersKilled counts the helpers that something else ended by SIGKILL.
	HelpersKilled int64
	IO            proc.IO
	Faults        int64
}

func (s *Spent) addIO(before, after proc.IO) {
	s.IO.Read += after.Read - before.Read
	s.IO.Written += after.Written - before.Written
	s.IO.DiskRead += after.DiskRead - before.DiskRead
	s.IO.DiskWritten += after.DiskWritten - before.DiskWritten
}

// NewFamily makes the process a subreaper and starts reaping.
func NewFamily() *Family {
	// If this fails, orphans go to init and are merely not counted.
	_ = unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
	f := &Family{known: map[int]*Process{}, forked: make(chan struct{}, 1)}
	go f.reapForever()
	return f
}

// lockComplete takes the lock at a moment when every child that has been forked is
// in f.known. A child tells its id before it does anything else, so the wait is short.
func (f *Family) lockComplete() {
	for {
		f.mu.Lock()
		f.forking = slices.DeleteFunc(f.forking, (*spawning).register)
		if len(f.forking) == 0 {
			return
		}
		f.mu.Unlock()
		time.Sleep(100 * time.Microsecond)
	}
}

// find returns the started or adopted process that has this id now, or nil.
func (f *Family) find(pid int) *Process {
	f.lockComplete()
	process := f.known[pid]
	f.mu.Unlock()
	if process == nil || process.holdsItsID() {
		return process
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.known[pid] == process {
		delete(f.known, pid)
	}
	return nil
}

func (f *Family) reapForever() {
	for {
		pid := int(C.gw_await_ended_child())
		if pid > 0 {
			f.reap(pid)
		} else {
			<-f.forked
		}
	}
}

// reap frees an ended child's id under the lock, so that Signal cannot hit the id's next owner.
func (f *Family) reap(pid int) {
	f.find(pid) // forgets an earlier owner of the id
	f.mu.Lock()
	defer f.mu.Unlock()
	var status syscall.WaitStatus
	var usage syscall.Rusage
	// The kernel adds a child's counts to those of the process that reaps it.
	before, _ := proc.Host.IO(os.Getpid())
	reaped, _ := syscall.Wait4(pid, &status, syscall.WNOHANG, &usage)
	if reaped != pid {
		return
	}
	process := f.known[pid]
	switch {
	case process == nil || !process.helper:
		f.spent.CPU += time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
		f.spent.LargestResident = max(f.spent.LargestResident, usage.Maxrss<<10)
		f.spent.Faults += usage.Minflt + usage.Majflt
		if after, err := proc.Host.IO(os.Getpid()); err == nil {
			f.spent.addIO(before, after)
		}
	case status.Signal() == syscall.SIGKILL && !process.killedByFamily && !process.adopted:
		f.spent.HelpersKilled++
	}
	if process != nil {
		delete(f.known, pid)
		process.Status = status
		close(process.Done)
	}
}

// Workload returns the workload's living processes, parents first, and what its
// finished ones have used.
func (f *Family) Workload() ([]proc.Stat, Spent) {
	// In this order, a process that ends during the walk is missed once, and never counted twice.
	f.mu.Lock()
	spent := f.spent
	f.mu.Unlock()
	if !hasChildren() {
		return nil, spent
	}
	return proc.Host.Descendants(os.Getpid(), f.IsHelper), spent
}

// OutsideWrappers returns the processes that are neither a wrapper nor below one. living has parents first.
func OutsideWrappers(living []proc.Stat) (outside []proc.Stat) {
	inside := map[int]bool{}
	for _, stat := range living {
		if inside[stat.Parent] || isWrapper(stat) {
			inside[stat.PID] = true
		} else {
			outside = append(outside, stat)
		}
	}
	return outside
}

// isWrapper is false for gpuwrap's subcommands. Only a wrapper's command line starts with a flag or "--".
func isWrapper(stat proc.Stat) bool {
	if stat.Name != "gpuwrap" {
		return false
	}
	argv := proc.Host.Arguments(stat.PID)
	return len(argv) > 1 && strings.HasPrefix(argv[1], "-")
}

func hasChildren() bool {
	var info unix.Siginfo
	return unix.Waitid(unix.P_ALL, 0, &info, unix.WEXITED|unix.WNOWAIT|unix.WNOHANG, nil) == nil
}

// IsHelper reports whether a process is one of gpuwrap's own, and so no part of the workload.
func (f *Family) IsHelper(pid int) bool {
	process := f.find(pid)
	return process != nil && process.helper
}

// signalWorkload reports whether there was any process to signal. Signal 0 only asks.
func (f *Family) signalWorkload(signal syscall.Signal) bool {
	living, _ := f.Workload()
	for _, stat := range living {
		if hasStartTicks(stat.PID, stat.StartTicks) {
			_ = syscall.Kill(stat.PID, signal)
		}
	}
	return len(living) > 0
}

// KillWorkload ends every process of the workload, and waits up to two seconds for them to go.
func (f *Family) KillWorkload() {
	for range 100 {
		if !f.signalWorkload(syscall.SIGKILL) {
			return
		}
		time.Sleep(20 * time.Millisecond)
	}
}

// EndWorkload sends SIGTERM to every process of the workload, and kills those that outlast the grace.
func (f *Family) EndWorkload(grace time.Duration) {
	f.signalWorkload(syscall.SIGTERM)
	f.signalWorkload(syscall.SIGCONT)
	deadline := time.Now().Add(grace)
	for time.Now().Before(deadline) && f.signalWorkload(0) {
		time.Sleep(20 * time.Millisecond)
	}
	f.KillWorkload()
}

// Adopt marks a descendant as a helper, so that it never counts as workload.
// Its Done closes only if it ends as an orphan.
func (f *Family) Adopt(stat proc.Stat) *Process {
	f.lockComplete()
	defer f.mu.Unlock()
	process := f.known[stat.PID]
	if process == nil || process.adopted && process.startTicks != stat.StartTicks {
		process = f.newProcess(true)
		process.PID = stat.PID
		process.adopted = true
		process.startTicks = stat.StartTicks
		f.known[stat.PID] = process
	}
	return process
}

// Begin starts the workload's account. Whatever has run so far, such as the
// remains of a failed nsys, is no part of it.
func (f *Family) Begin() {
	strays, _ := f.Workload()
	for _, stray := range strays {
		f.Adopt(stray)
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	f.spent = Spent{}
}
