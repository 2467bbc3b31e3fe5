// Package live finds out what a job's tasks are doing. It asks their wrappers, on this node
// and through one srun step, and takes from the archive those that have ended or do not answer.
package live

import (
	"time"

	"github.com/gpuwrap/gpuwrap/internal/task/present"
)

// State is how far a job, or the step that was asked about, has come.
type State string

// The states of a job.
const (
	Pending   State = "pending"
	Running   State = "running"
	Suspended State = "suspended"
	Ended     State = "ended"
)

// Moment is what is known of one job at one time.
type Moment struct {
	Job string
	// Arg names it on a command line.
	Arg   string
	At    time.Time
	State State
	// Reason is Slurm's, for a job that is pending.
	Reason string
	// Tasks are those of the steps that run, or else of the last step. They are all of one attempt.
	Tasks []Task
	// Notes are sentences on what is left out, and on what could not be asked.
	Notes []string
}

// Task is a task's state, and where that comes from.
type Task struct {
	present.Task
	// Live means that its wrapper has just answered. Otherwise it is as the archive has it.
	Live bool
	// EndedAt is zero while its workload runs.
	EndedAt time.Time
	// Unsampled says why it has no stacks, if it has none.
	Unsampled string

	// dir is its directory in the archive, if it is taken from there.
	dir string
}

// HasEnded reports whether the task's workload is over.
func (t *Task) HasEnded() bool { return !t.EndedAt.IsZero() }

// runKey tells one job's runs apart.
type runKey struct {
	step       string
	task       int
	invocation string
}

func keyOf(task *present.Task) runKey { return runKey{task.Step, task.Task, task.Invocation} }
