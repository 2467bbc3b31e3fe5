// Package stacks stores what a run's threads were doing: a Recording of the whole run in bounded
// space, and a Snapshot of one moment. Both hold files, functions and lines, and never a program's values.
package stacks

import (
	"time"

	"github.com/gpuwrap/gpuwrap/internal/stored/job"
)

// State is what the kernel says of a thread.
type State string

// The states of a thread.
const (
	Running State = "running" // on a CPU, or waiting for one
	Disk    State = "disk"    // in a wait that cannot be interrupted, usually for storage
	Asleep  State = "asleep"
	Stopped State = "stopped" // by a signal or a debugger
)

// Sleep is what more is known of a thread that is Asleep.
type Sleep string

// The kinds of sleep. InLock and ForChild are known only of a rank's main thread, and Dormant only of the others.
const (
	Plain    Sleep = ""
	InLock   Sleep = "lock"
	ForChild Sleep = "child"   // for a child's end, or in a read or a write
	Dormant  Sleep = "dormant" // it wakes seldom and gets on with nothing, as a timer
)

// State is what a Journal is given for such a sleep. Readers get Asleep, and the Sleep beside it.
func (s Sleep) State() State {
	if s == Plain {
		return Asleep
	}
	return Asleep + ":" + State(s)
}

// Role is what a process does in its task.
type Role string

// The roles of a process.
const (
	// RoleRank runs the user's program: the command itself, or what a launcher or Ray has started.
	RoleRank Role = "rank"
	// RoleWorker works for a rank, as a loader's or a pool's worker or a compiler does.
	RoleWorker Role = "worker"
	// RoleSupport starts or serves the others, as a shell, torchrun, a raylet or a resource tracker does.
	RoleSupport Role = "support"
)

// Lane is a rank's main thread, or a group of like threads. Workers come and go in their thousands,
// so those of one rank share lanes: one for their main threads, and one for their other threads.
type Lane struct {
	Role Role `json:"role"`
	// PID is the process's own. For a worker, it is that of the rank that it works for.
	PID int `json:"pid"`
	// Rank is the RANK variable of the process with that PID, where set.
	Rank *int `json:"rank,omitempty"`
	// Program is the process's command name.
	Program string `json:"program"`
	// Main means a process's main thread.
	Main bool `json:"main,omitempty"`
}

// Spent is the time that a lane's threads, all together, spent with one stack and in one state.
// Lane and Stack are positions in the Recording's lists.
type Spent struct {
	Lane, Stack int
	State       State
	Time        time.Duration
	Sleep       Sleep
}

// Span is a stretch of the run. A lane's time in it, divided by its length, is that lane's count of threads.
type Span struct {
	Start, End time.Time
	Spent      []Spent
}

// Sample is one look at one thread. Its Time is how long it stands for, which is since the look before it.
type Sample struct {
	// At is in Unix nanoseconds, as a trace's times are once its epoch is added.
	At int64
	Spent
}

// Recording is a run's stacks.
type Recording struct {
	Lanes []Lane
	// Stacks holds each distinct stack, innermost frame first. It is empty for a thread that is not Python's, or was not read.
	Stacks [][]job.Frame
	// Spans cover the whole run, in order of time. They grow longer as the run does.
	Spans []Span
	// Samples cover the trace windows, in order of time. Their time is in Spans too.
	Samples []Sample
	// Damaged counts the lines of its file that could not be read.
	Damaged int
}
