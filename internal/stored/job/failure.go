package job

import (
	"syscall"
	"time"
)

// Failure is the end of one of the task's processes by an exception, a signal or a status other than 0.
// All its text is the user's.
type Failure struct {
	PID    int `json:"pid"`
	Parent int `json:"parent,omitempty"`
	// Rank is its RANK variable, where set.
	Rank *int `json:"rank,omitempty"`
	// Command means the workload's own first process. Helper means one that works for a rank, as a loader's worker does.
	Command bool `json:"command,omitempty"`
	Helper  bool `json:"helper,omitempty"`
	// StartedAt is zero if it is not known. A forked Python has its parent's.
	StartedAt time.Time `json:"started_at,omitzero"`
	At        time.Time `json:"at"`

	// Exception is the type, with its module unless that is the program or Python's built-ins.
	Exception string `json:"exception,omitempty"`
	// Message is the first line of the exception's, or of what sys.exit was given.
	Message string `json:"message,omitempty"`
	// Relayed is the type that a worker raised, if this process only raised that again. Message and the first Frames are then the worker's.
	Relayed string `json:"relayed,omitempty"`
	// Exited means a call of sys.exit. An Exception is then the one that it was handling.
	Exited bool `json:"exited,omitempty"`
	// Code is the exit status, as in Exit.
	Code   int    `json:"code"`
	Signal string `json:"signal,omitempty"`

	// Frames has the innermost first. If SeenAt is set, they are no traceback, but the last sample of the main thread.
	Frames []Frame   `json:"frames,omitempty"`
	SeenAt time.Time `json:"seen_at,omitzero"`
}

// Termination is the first SIGTERM that the wrapper got.
type Termination struct {
	At time.Time `json:"at"`
}

// OutcomeFile in a run's directory keeps an Outcome, which Slurm's controller forgets within minutes.
const OutcomeFile = "outcome.json"

// Outcome is Slurm's own record of how one attempt of a job ended.
type Outcome struct {
	Format int `json:"format"`
	// State is as Slurm spells it, such as TIMEOUT.
	State string `json:"state"`
	// A time that Slurm did not give is zero. LimitAt is when the time limit was to run out.
	EndedAt time.Time `json:"ended_at,omitzero"`
	LimitAt time.Time `json:"limit_at,omitzero"`
	// TimedOutSteps reached a time limit of their own.
	TimedOutSteps []string `json:"timed_out_steps,omitempty"`
}

// TerminatedAt returns when the run was asked to end, by a SIGTERM to its wrapper or its workload.
// One that the workload has long outlived does not count.
func (r *Run) TerminatedAt() (time.Time, bool) {
	const longestGrace = 15 * time.Minute
	diedOfIt := r.Exit != nil && r.Exit.Code == 128+int(syscall.SIGTERM)
	switch {
	case r.Termination != nil && (r.Exit == nil || r.Exit.At.Sub(r.Termination.At) < longestGrace):
		return r.Termination.At, true
	case diedOfIt:
		return r.Exit.At, true
	}
	return time.Time{}, false
}

// HasUnknownCPU reports whether the node has measured too little of an unwrapped job to give its CPU time.
func (r *Run) HasUnknownCPU() bool { return r.ByNode && r.Usage.CPU == 0 }

// HasUnknownEnd reports whether a job that the node has measured may have ended in any way, as Slurm has not said.
func (r *Run) HasUnknownEnd() bool { return r.ByNode && r.Finished && r.Exit == nil }

// WasCutShort reports whether something outside may have ended a run, which must no longer be running.
func (r *Run) WasCutShort() bool {
	// The node cannot tell a job that Slurm has ended from any other.
	if r.ByNode {
		return true
	}
	_, isTerminated := r.TerminatedAt()
	if r.Exit == nil {
		return isTerminated || !r.Finished
	}
	return isTerminated || r.Exit.Code == 128+int(syscall.SIGKILL)
}
