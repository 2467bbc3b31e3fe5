package child

import (
	"fmt"
	"syscall"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/system/proc"
)

// Process is a child, or a helper's descendant that the Family has adopted.
type Process struct {
	PID int
	// Done is closed once Status is valid.
	Done   chan struct{}
	Status syscall.WaitStatus

	family *Family
	// helper means that it does not count as workload.
	helper         bool
	killedByFamily bool
	// An adopted process may be reaped by its own parent, unseen by the Family.
	// Its startTicks then tell it from the next owner of its id.
	adopted    bool
	startTicks uint64
}

func (f *Family) newProcess(helper bool) *Process {
	return &Process{Done: make(chan struct{}), family: f, helper: helper}
}

// holdsItsID is for a process that the Family has not reaped.
func (p *Process) holdsItsID() bool {
	return !p.adopted || hasStartTicks(p.PID, p.startTicks)
}

func hasStartTicks(pid int, ticks uint64) bool {
	stat, err := proc.Host.Stat(pid)
	return err == nil && stat.StartTicks == ticks
}

// Signal sends a signal, unless the process has ended.
func (p *Process) Signal(signal syscall.Signal) {
	if p.Ended() {
		return
	}
	p.family.mu.Lock()
	defer p.family.mu.Unlock()
	if p.family.known[p.PID] != p {
		return
	}
	if signal == syscall.SIGKILL {
		p.killedByFamily = true
	}
	_ = syscall.Kill(p.PID, signal) // fails if the process has changed its user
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
	if !p.adopted {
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

// Describe puts a wait status into words, such as "killed" or "exit status 2".
func Describe(status syscall.WaitStatus) string {
	if status.Signaled() {
		return status.Signal().String()
	}
	return fmt.Sprint("exit status ", status.ExitStatus())
}
