package stacks

import (
	"slices"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/base/safefile"
	"github.com/gpuwrap/gpuwrap/internal/stored/job"
)

// Occasion is why a Snapshot was kept.
type Occasion string

// The occasions of a snapshot.
const (
	Latest    Occasion = "latest"
	AtHang    Occasion = "hang"
	AtSigterm Occasion = "sigterm"
)

// Snapshot is the last that was seen of each of a task's processes.
type Snapshot struct {
	Format    int       `json:"format"`
	Occasion  Occasion  `json:"occasion"`
	TakenAt   time.Time `json:"taken_at"`
	Processes []Process `json:"processes"`
}

// Process is one process in a Snapshot.
type Process struct {
	PID     int    `json:"pid"`
	Parent  int    `json:"parent"`
	Program string `json:"program"`
	Role    Role   `json:"role"`
	// Rank is the RANK variable of a rank, or of the rank that a worker works for, where set.
	Rank *int `json:"rank,omitempty"`
	// Python is its version, as in "3.12", or "" for another program. Unread says why a Python has no frames.
	Python string `json:"python,omitempty"`
	Unread string `json:"unread,omitempty"`
	// SeenAt is when Threads were read. Ended means that the process has gone since. Only ranks are kept after that.
	SeenAt time.Time `json:"seen_at"`
	Ended  bool      `json:"ended,omitempty"`
	// SameStackSince is since when every look at the main thread has found these frames.
	// SameCallSince is later than that if there were signs that the call had returned and been made again.
	SameStackSince time.Time `json:"same_stack_since,omitzero"`
	SameCallSince  time.Time `json:"same_call_since,omitzero"`
	// Threads has the main thread first.
	Threads []Thread `json:"threads"`
}

// Thread is one thread in a Snapshot.
type Thread struct {
	TID   int   `json:"tid,omitempty"`
	State State `json:"state"`
	// Frames has the innermost first.
	Frames []job.Frame `json:"frames,omitempty"`
}

// MainThread is the zero Thread for a process that was never read.
func (p Process) MainThread() Thread {
	if len(p.Threads) == 0 {
		return Thread{}
	}
	return p.Threads[0]
}

// RankIn is the rank that a user knows the process by: its RANK, or else its task.
func (p Process) RankIn(task int) int {
	if p.Rank != nil {
		return *p.Rank
	}
	return task
}

// ReadSnapshot reads a run's job.LastStacksFile.
func ReadSnapshot(path string) (*Snapshot, error) {
	var snapshot Snapshot
	if err := safefile.ReadJSON(path, Format, &snapshot); err != nil {
		return nil, err
	}
	return &snapshot, nil
}

// SaysTheSame reports whether two snapshots differ in nothing but when they were seen, and in their side threads.
func (s Snapshot) SaysTheSame(other Snapshot) bool {
	return s.Occasion == other.Occasion && slices.EqualFunc(s.Processes, other.Processes, func(a, b Process) bool {
		isSameProcess := a.PID == b.PID && a.Role == b.Role && a.RankIn(-1) == b.RankIn(-1) && a.Ended == b.Ended && a.Unread == b.Unread
		if a.Role != RoleRank {
			// An idle worker or launcher still polls.
			return isSameProcess && slices.Equal(a.MainThread().Frames, b.MainThread().Frames)
		}
		return isSameProcess && a.SameCallSince.Equal(b.SameCallSince) && a.MainThread().State == b.MainThread().State
	})
}

// Abridged returns a snapshot of about a megabyte at most, beyond its ranks' main threads.
// Where there is no room, side threads lose their frames first, and then workers and support.
func (s Snapshot) Abridged() Snapshot {
	room := 8000
	s.Processes = slices.Clone(s.Processes)
	fit := func(thread *Thread) {
		room -= len(thread.Frames)
		if room < 0 {
			thread.Frames = nil
		}
	}
	for i := range s.Processes {
		p := &s.Processes[i]
		p.Threads = slices.Clone(p.Threads)
		if p.Role != RoleRank && len(p.Threads) > 0 {
			fit(&p.Threads[0])
		}
	}
	for _, p := range s.Processes {
		for i := 1; i < len(p.Threads); i++ {
			fit(&p.Threads[i])
		}
	}
	return s
}
