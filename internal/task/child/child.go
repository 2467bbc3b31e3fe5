// Package child starts and reaps the wrapper's children, and passes signals on
// to the workload, so that the workload cannot tell that it is wrapped.
//
// A Family waits for every child of the process, so a program that makes one
// must not use os/exec.
package child

/*
#cgo CFLAGS: -Wall -Wextra -Wno-unused-parameter
#include <stdlib.h>
#include "child.h"
*/
import "C"

import (
	"errors"
	"os"
	"runtime"
	"sync"
	"syscall"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/gpuwrap/gpuwrap/internal/system/proc"
)

// PlaceholderArg makes gpuwrap write its environment to descriptor 3, each
// variable ended by NUL and the list by an empty one, and then idle until that
// descriptor closes.
const PlaceholderArg = C.GW_PLACEHOLDER

// PlaceholderName is the process name that it then has.
const PlaceholderName = C.GW_PLACEHOLDER_NAME

// Process is a child, or a helper's descendant that the Family has adopted.
type Process struct {
	PID int
	// Done is closed once Status is valid.
	Done   chan struct{}
	Status syscall.WaitStatus

	family *Family
	helper bool
	// doomed means that the Family has sent it SIGKILL.
	doomed bool
	// startTicks is set for an adopted process, whose id its own parent may free.
	startTicks uint64
}

// Family is the set of all the wrapper's children. Orphans of the workload and
// of nsys join it, as the wrapper is their subreaper.
type Family struct {
	mu      sync.Mutex
	living  map[int]*Process
	spawned chan struct{}
	spent   Spent
}

// Spent is what the workload's finished processes have used.
type Spent struct {
	CPU time.Duration
	// LargestResident is the peak of the single largest process. A child
	// starts with its parent's figure.
	LargestResident int64
	// HelpersKilled counts the helpers that something else ended by SIGKILL.
	HelpersKilled int64
}

// NewFamily makes the process a subreaper and starts reaping.
func NewFamily() *Family {
	// Without it, orphans go to init and are merely not counted.
	_ = unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
	f := &Family{living: map[int]*Process{}, spawned: make(chan struct{}, 1)}
	go f.reap()
	return f
}

func (f *Family) reap() {
	for {
		// Waiting without reaping keeps an id from being reused while Signal holds the lock.
		var info unix.Siginfo
		if err := unix.Waitid(unix.P_ALL, 0, &info, unix.WEXITED|unix.WNOWAIT, nil); errors.Is(err, unix.ECHILD) {
			<-f.spawned
			continue
		}
		f.collect()
	}
}

func (f *Family) collect() {
	f.mu.Lock()
	defer f.mu.Unlock()
	var status syscall.WaitStatus
	var usage syscall.Rusage
	pid, _ := syscall.Wait4(-1, &status, syscall.WNOHANG, &usage)
	if pid <= 0 {
		return
	}
	process := f.living[pid]
	if process == nil || !process.helper {
		f.spent.CPU += time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
		f.spent.LargestResident = max(f.spent.LargestResident, usage.Maxrss<<10)
	} else if status.Signal() == syscall.SIGKILL && !process.doomed && process.startTicks == 0 {
		f.spent.HelpersKilled++
	}
	if process != nil {
		delete(f.living, pid)
		process.Status = status
		close(process.Done)
	}
}

// Workload returns the workload's living processes, parents first, and what its
// finished ones have used.
func (f *Family) Workload() ([]proc.Stat, Spent) {
	// Read first, a process that ends during the walk is missed and not counted twice.
	f.mu.Lock()
	spent := f.spent
	f.mu.Unlock()
	var info unix.Siginfo
	if unix.Waitid(unix.P_ALL, 0, &info, unix.WEXITED|unix.WNOWAIT|unix.WNOHANG, nil) != nil {
		return nil, spent // no children at all
	}
	return proc.Host.Descendants(os.Getpid(), f.isHelper), spent
}

func (f *Family) isHelper(pid int) bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	process := f.living[pid]
	return process != nil && process.helper
}

// KillWorkload ends every process of the workload, and waits a while for them to go.
func (f *Family) KillWorkload() {
	for range 100 {
		living, _ := f.Workload()
		if len(living) == 0 {
			return
		}
		for _, stat := range living {
			if now, err := proc.Host.Stat(stat.PID); err == nil && now.StartTicks == stat.StartTicks {
				_ = syscall.Kill(stat.PID, syscall.SIGKILL)
			}
		}
		time.Sleep(20 * time.Millisecond)
	}
}

// Adopt marks a descendant as a helper, so that it never counts as workload.
// Its Done closes only if it ends as an orphan.
func (f *Family) Adopt(stat proc.Stat) *Process {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.living[stat.PID] == nil {
		f.living[stat.PID] = &Process{PID: stat.PID, Done: make(chan struct{}), family: f, helper: true, startTicks: stat.StartTicks}
	}
	return f.living[stat.PID]
}

// Begin rules that whatever has run so far, such as the remains of a failed
// nsys, is no part of the workload.
func (f *Family) Begin() {
	strays, _ := f.Workload()
	for _, stray := range strays {
		f.Adopt(stray)
	}
	f.mu.Lock()
	f.spent = Spent{}
	f.mu.Unlock()
}

// StartWorkload runs a program with the descriptors, signal dispositions, signal
// mask and limits that the wrapper was given.
// It dies with the thread that starts it; Go ends only threads that are locked.
func (f *Family) StartWorkload(path string, argv, env []string) (*Process, error) {
	return f.spawn(&C.struct_gw_spawn{workload: 1}, path, argv, env)
}

// Helper is a program that serves the wrapper. It runs in a session of its own
// with signals blocked, and inherits no descriptor of the job's.
type Helper struct {
	Path string
	Argv []string
	Env  []string
	// Files become descriptors 0 to 3; nil stands for /dev/null.
	Files []*os.File
	// Expendable makes the OOM killer take it before the workload.
	Expendable bool
	// Service makes it count as workload and die with the wrapper. It takes
	// signals, but ignores SIGUSR1 and SIGUSR2, which are meant for the workload.
	Service bool
	// Cancel makes Output give up early.
	Cancel <-chan struct{}
	// group is a process group to join, in place of a new session.
	group int
}

// Start runs a helper.
func (f *Family) Start(helper Helper) (*Process, error) {
	null, err := os.OpenFile(os.DevNull, os.O_RDWR, 0)
	if err != nil {
		return nil, err
	}
	defer null.Close()
	spec := &C.struct_gw_spawn{file_count: C.int(max(len(helper.Files), 3)), group: C.int(helper.group)}
	for i := range int(spec.file_count) {
		file := null
		if i < len(helper.Files) && helper.Files[i] != nil {
			file = helper.Files[i]
		}
		spec.files[i] = C.int(file.Fd())
	}
	if helper.Expendable {
		spec.expendable = 1
	}
	if helper.Service {
		spec.service = 1
	}
	defer runtime.KeepAlive(helper.Files)
	return f.spawn(spec, helper.Path, helper.Argv, helper.Env)
}

func (f *Family) spawn(spec *C.struct_gw_spawn, path string, argv, env []string) (*Process, error) {
	// The first slot holds the path, and is the spare one before argv.
	arguments, freeArguments := cStrings(append([]string{path}, argv...))
	defer freeArguments()
	variables, freeVariables := cStrings(env)
	defer freeVariables()
	spec.path, spec.argv, spec.envp = arguments[0], &arguments[1], &variables[0]

	f.mu.Lock()
	defer f.mu.Unlock()
	pid := int(C.gw_spawn(spec))
	if pid < 0 {
		return nil, &os.PathError{Op: "exec", Path: path, Err: syscall.Errno(-pid)}
	}
	process := &Process{PID: pid, Done: make(chan struct{}), family: f, helper: spec.workload == 0 && spec.service == 0}
	f.living[pid] = process
	select {
	case f.spawned <- struct{}{}:
	default:
	}
	return process, nil
}

// cStrings copies words into one NULL-terminated C array.
func cStrings(words []string) ([]*C.char, func()) {
	table := (len(words) + 1) * int(unsafe.Sizeof(uintptr(0)))
	size := table
	for _, word := range words {
		size += len(word) + 1
	}
	block := C.malloc(C.size_t(size))
	bytes := unsafe.Slice((*byte)(block), size)
	clear(bytes)
	array := unsafe.Slice((**C.char)(block), len(words)+1)
	offset := table
	for i, word := range words {
		array[i] = (*C.char)(unsafe.Add(block, offset))
		offset += copy(bytes[offset:], word) + 1
	}
	return array, func() { C.free(block) }
}

// Signal sends a signal, unless the process has been reaped.
func (p *Process) Signal(signal syscall.Signal) {
	p.family.mu.Lock()
	defer p.family.mu.Unlock()
	if p.family.living[p.PID] == p && !p.Ended() {
		p.doomed = p.doomed || signal == syscall.SIGKILL
		_ = syscall.Kill(p.PID, signal) // it may have changed its user
	}
}

// KillTree ends a helper and everything below it.
func (p *Process) KillTree() {
	if p.Ended() {
		return
	}
	for _, descendant := range proc.Host.Descendants(p.PID, nil) {
		p.family.Adopt(descendant).Signal(syscall.SIGKILL)
	}
	p.Signal(syscall.SIGKILL)
}

// Ended reports whether the process is gone.
func (p *Process) Ended() bool {
	select {
	case <-p.Done:
		return true
	default:
	}
	if p.startTicks == 0 {
		return false
	}
	stat, err := proc.Host.Stat(p.PID)
	return err != nil || stat.StartTicks != p.startTicks || stat.Gone()
}

// Wait reports whether the process ended within the timeout.
func (p *Process) Wait(timeout time.Duration) bool {
	select {
	case <-p.Done:
		return true
	case <-time.After(timeout):
		return p.Ended()
	}
}

// IsIndispensable reports whether a flag or variable asks for --ray or
// --torch-distributed, without which the command would do something else.
func IsIndispensable() bool { return C.gw_is_indispensable() != 0 }

// ExitAs ends the wrapper the way that a process with this status ended.
func ExitAs(status syscall.WaitStatus) {
	if status.Signaled() {
		C.gw_die_by(C.int(status.Signal()))
	}
	os.Exit(status.ExitStatus())
}
