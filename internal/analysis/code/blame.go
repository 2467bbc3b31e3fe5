package code

import (
	"slices"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/stored/stacks"
)

// blamedLines is how many lines a Blame keeps of each kind.
const blamedLines = 4

// Blame says what a rank's code did at some moments, such as those in which its GPU idled.
type Blame struct {
	// Lines are its main thread's, largest first. Time includes those that were left out.
	Lines []Line        `json:"lines"`
	Time  time.Duration `json:"ns"`
	// Samples is how many looks at that thread they rest on, or 0 if they come from Spans.
	Samples int `json:"samples"`
	// Helpers is nil unless that thread waited for some.
	Helpers *Helpers `json:"helpers,omitempty"`
}

// Helpers are the workers or threads that a rank waited for.
type Helpers struct {
	// Lines are where they worked, largest first.
	Lines []Line `json:"lines"`
	// Threads means that they are threads of the rank's own process, and so share its GIL.
	Threads bool `json:"threads,omitempty"`
	// Busy is how many of them worked at a time, on average. Running and Disk are how many of those were in that state.
	Busy    float64 `json:"busy"`
	Running float64 `json:"running"`
	Disk    float64 `json:"disk"`
	// Time is all their work, with the lines that were left out.
	Time time.Duration `json:"ns"`
}

// Rank is one rank of a Reading.
type Rank struct {
	*Reading
	PID int
}

// FindRank finds the rank that a trace knows by a pid, which may be that of another pid namespace.
// rank is its RANK, or nil. alone means that the trace has no other process with GPU work.
func (r *Reading) FindRank(pid int, rank *int, alone bool) (Rank, bool) {
	var all, numbered []int
	for _, lane := range r.Lanes {
		if lane.Role != stacks.RoleRank || !lane.Main {
			continue
		}
		isSameRank := rank != nil && lane.Rank != nil && *lane.Rank == *rank
		if lane.PID == pid && (isSameRank || rank == nil || lane.Rank == nil) {
			return Rank{r, pid}, true
		}
		if isSameRank && !slices.Contains(numbered, lane.PID) {
			numbered = append(numbered, lane.PID)
		}
		if !slices.Contains(all, lane.PID) {
			all = append(all, lane.PID)
		}
	}
	switch {
	case len(numbered) == 1:
		return Rank{r, numbered[0]}, true
	case len(all) == 1 && alone:
		return Rank{r, all[0]}, true
	}
	return Rank{}, false
}

// Owns reports whether the time is that of the rank or its helpers.
func (r Rank) Owns(spent stacks.Spent) bool {
	lane := &r.Lanes[spent.Lane]
	return lane.PID == r.PID && lane.Role != stacks.RoleSupport
}

// IsMain reports whether the time is that of the rank's main thread.
func (r Rank) IsMain(spent stacks.Spent) bool { return r.isRank(spent) && r.Owns(spent) }

// Between returns the time of the rank and its helpers in the Spans that lie mostly between two moments.
func (r Rank) Between(from, to time.Time) (all []stacks.Spent) {
	for _, span := range r.Spans {
		middle := span.Start.Add(span.End.Sub(span.Start) / 2)
		holdsAll := !span.Start.After(from) && !span.End.Before(to)
		if holdsAll || !middle.Before(from) && !middle.After(to) {
			all = append(all, span.Spent...)
		}
	}
	return slices.DeleteFunc(all, func(spent stacks.Spent) bool { return !r.Owns(spent) })
}

// Blame sums up the rank's time among moments. Worker processes are taken from all of around: what holds
// a pipeline up is how long its workers take, and not where they happen to be as it runs dry.
func (r Rank) Blame(moments, around []stacks.Spent) Blame {
	lines := tally{}
	whole := r.teamsOf(around)[r.PID]
	if whole == nil {
		return Blame{}
	}
	waits := team{company: whole.company}
	for _, spent := range moments {
		if m := *r.meaningOf(spent.Stack); r.IsMain(spent) && m.innermost != nil {
			m.wait = waits.waitOf(&m, spent)
			waits.addMain(m.wait, spent.Time)
			lines.add(&m, spent.State, spent.Time)
		}
	}
	blame := Blame{Lines: lines.top(blamedLines), Time: waits.main}
	if waits.waited <= waits.main/5 {
		return blame
	}
	blame.Helpers = r.helpers(stacks.RoleWorker, &waits, around, whole.main)
	// Threads that only pass on the workers' data do little.
	if threads := r.helpers(stacks.RoleRank, &waits, moments, waits.main); waits.forThreads > 0 && threads.Busy > blame.Helpers.Busy {
		blame.Helpers = threads
	}
	return blame
}

// helpers sums up the rank's workers, or its other threads, over a stretch of some length.
func (r Rank) helpers(role stacks.Role, waits *team, all []stacks.Spent, length time.Duration) *Helpers {
	lines := tally{}
	programs := tally{}
	awaitsPrograms := false
	for _, spent := range all {
		lane := &r.Lanes[spent.Lane]
		m := r.meaningOf(spent.Stack)
		switch {
		case !r.Owns(spent) || r.IsMain(spent) || lane.Role != role || waits.workShare(lane, m, spent) < 0.2:
		case m.innermost == nil:
			programs.add(m, spent.State, spent.Time)
		default:
			lines.add(m, spent.State, spent.Time)
			awaitsPrograms = awaitsPrograms || m.wait == ForProgram
		}
	}
	// A worker and the program that it waits for are one helper, at the worker's line and in the program's state.
	program := programs.sum()
	if !awaitsPrograms {
		lines.addLine(program)
	}
	sum := lines.sum()
	if awaitsPrograms {
		sum.Running += program.Running
		sum.Disk += program.Disk
	}
	count := func(spent time.Duration) float64 { return float64(spent) / float64(max(length, 1)) }
	return &Helpers{
		Lines: lines.top(blamedLines), Threads: role == stacks.RoleRank, Time: sum.Time,
		Busy: count(sum.Time), Running: count(sum.Running), Disk: count(sum.Disk),
	}
}

// AwaitsRanks reports whether a look at the main thread found it waiting for the other ranks. DistributedDataParallel
// does that asleep at the end of backward, and Work.wait in a lock. Neither has a frame of its own.
func (r Rank) AwaitsRanks(spent stacks.Spent, isDistributed, hasThreads bool) bool {
	m := r.meaningOf(spent.Stack)
	isInBareLock := spent.Sleep == stacks.InLock && m.Own != nil && m.Call == nil && !hasThreads
	return m.wait == ForRanks || isDistributed && (m.backward && spent.State == stacks.Asleep || isInBareLock)
}

// HasThreads reports whether other threads of the rank's run the user's code in some time.
func (r Rank) HasThreads(all []stacks.Spent) bool {
	whole := r.teamsOf(all)[r.PID]
	return whole != nil && whole.threads
}

// IsDistributed reports whether the rank shows signs of being one of several that train together.
func (r Rank) IsDistributed() bool {
	if slices.ContainsFunc(r.Lanes, func(lane stacks.Lane) bool { return lane.PID == r.PID && lane.Rank != nil }) {
		return true
	}
	return slices.ContainsFunc(r.Stacks, usesDistributed)
}
