package job

import "time"

// Hang is the last time in which none of a task's ranks made progress for half of hang_after, or longer.
// That alone is no fault, as the task may have waited for others that worked. Only a Verdict makes it one.
type Hang struct {
	Since time.Time `json:"since"`
	// Overdue means that it has lasted for all of hang_after. A collective's own timeout may end it sooner.
	Overdue bool `json:"overdue,omitempty"`
	// ClearedAt is when the task moved again, or zero if it has not.
	ClearedAt time.Time `json:"cleared_at,omitzero"`
	// Ranks says where each of the task's ranks stood.
	Ranks []StillRank `json:"ranks,omitempty"`
	// Verdict is the latest that this task gave on its whole step. One task speaks for all, so the others have none.
	Verdict *HangVerdict `json:"verdict,omitempty"`
	// Ended means that gpuwrap ended the workload for it, under --on-hang=end.
	Ended bool `json:"ended,omitempty"`
}

// Holds reports whether the task still stood still when it was last heard of. h may be nil.
func (h *Hang) Holds() bool { return h != nil && h.ClearedAt.IsZero() }

// Wait is what a main thread waits in.
type Wait string

// The kinds of wait.
const (
	WaitCollective Wait = "collective" // a barrier, an all-reduce or a rendezvous
	WaitLoader     Wait = "loader"     // a DataLoader
	WaitHelpers    Wait = "helpers"    // the end of threads, of child processes or of a pool's work
	WaitLock       Wait = "lock"       // a lock, a queue or an event
	WaitInput      Wait = "input"      // a pipe or a socket
	WaitDisk       Wait = "disk"
	WaitSleep      Wait = "sleep"
	WaitSpin       Wait = "spin" // on a CPU, within one call
	WaitUnknown    Wait = "unknown"
	// WaitIdle is a server's wait for clients, or a prompt's for its user.
	WaitIdle    Wait = "idle"
	WaitStopped Wait = "stopped" // by a signal or a debugger
	WaitExited  Wait = "exited"
)

// StillRank is where one rank, or one of its workers, stood.
type StillRank struct {
	Rank    int    `json:"rank"`
	Node    string `json:"node,omitempty"`
	PID     int    `json:"pid,omitempty"`
	Program string `json:"program,omitempty"`
	Wait    Wait   `json:"wait"`
	// Loops means that it woke now and then, as a loop that polls does, and so was not within one call.
	Loops bool `json:"loops,omitempty"`
	// Computes means that it or its helpers used a CPU, and no GPU can have been the reason.
	Computes bool `json:"computes,omitempty"`
	// Where is the user's own line, or the innermost if none is the user's. Call is the library's function that
	// Where had called, and Innermost the deepest below that. Each is nil if there is none.
	Where     *Frame `json:"where,omitempty"`
	Call      *Frame `json:"call,omitempty"`
	Innermost *Frame `json:"innermost,omitempty"`
	// Worker is the process or thread that it waited for, where that is known.
	Worker *StillRank `json:"worker,omitempty"`
}

// HangVerdict says that no rank of a step made progress.
type HangVerdict struct {
	// Since is when the last of them came to a stop, and At when the verdict was given.
	Since time.Time `json:"since"`
	At    time.Time `json:"at"`
	// ClearedAt is when one of them moved again, or zero if none has.
	ClearedAt time.Time `json:"cleared_at,omitzero"`
	// Groups holds the ranks by where they stood: first those to blame, and then the others, largest first.
	Groups []StillGroup `json:"groups"`
	// Ranks counts them all, also those of groups that are left out.
	Ranks int `json:"ranks"`
}

// Holds reports whether the step was still hung when it was last heard of. v may be nil.
func (v *HangVerdict) Holds() bool { return v != nil && v.ClearedAt.IsZero() }

// StillGroup is the ranks that stood at one place.
type StillGroup struct {
	First StillRank `json:"first"`
	Count int       `json:"count"`
}
