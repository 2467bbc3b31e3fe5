// Package stillness finds out whether a task makes progress, and whether the other tasks of its step do.
//
// When in doubt it says that a task moves, since a hang may get the job ended.
package stillness

import (
	"slices"
	"strings"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/analysis/code"
	"github.com/gpuwrap/gpuwrap/internal/stored/job"
	"github.com/gpuwrap/gpuwrap/internal/stored/stacks"
	"github.com/gpuwrap/gpuwrap/internal/system/activity"
	"github.com/gpuwrap/gpuwrap/internal/system/cpython"
)

// Kernel is an activity.FS.
type Kernel interface {
	Process(pid int) (activity.Process, error)
	Thread(pid, tid int) activity.Counters
	Traffic() map[uint64]activity.Traffic
	Listens(pid int, sockets []uint64) bool
}

// Watch compares one task's looks. It belongs to one goroutine.
type Watch struct {
	Kernel Kernel
	Task   int
	Node   string

	// since is when the task last moved, and lookedAt is the time of the last look.
	since, lookedAt time.Time
	// processes has the living ones in the snapshot's order, and exited the ranks that have gone.
	processes []*process
	exited    []stacks.Process
	isInDoubt bool
}

// Anchor picks the frame whose mark a Watch compares.
func Anchor(frames []job.Frame) int { return code.StanceOf(frames).Anchor }

// IsInDoubt reports whether the next look should take in all threads. Otherwise the ranks' main threads are enough.
func (w *Watch) IsInDoubt() bool { return w.isInDoubt }

// Reset forgets all looks, as after a time in which the job was suspended.
func (w *Watch) Reset() { w.processes = nil }

// Look takes the next look, and returns since when the task has made no progress.
func (w *Watch) Look(snapshot stacks.Snapshot, bearings map[int][]cpython.Bearing) (since time.Time) {
	now := snapshot.TakenAt
	elapsed := now.Sub(w.lookedAt)
	w.lookedAt = now
	isSameFamily := w.follow(snapshot, bearings)
	ranks := w.livingRanks()
	// Under Ray, a node may have no worker for a while. Any other task without a rank is between programs.
	hasMoved := !isSameFamily || len(ranks) == 0 && !slices.ContainsFunc(w.processes, isRaylet) || slices.ContainsFunc(ranks, hasGoneOn)
	w.isInDoubt = !hasMoved
	if hasMoved {
		// The kernel's counters cost more, and a healthy job never gets to them.
		w.forgetCounters()
	} else {
		hasMoved = !w.readCounters(elapsed) || w.isAtWork(ranks)
	}
	if hasMoved {
		w.since = now
		for _, p := range w.processes {
			p.settle()
		}
	}
	return w.since
}

func isRaylet(p *process) bool  { return p.Program == "raylet" }
func hasGoneOn(p *process) bool { return p.hasGoneOn }

// follow reports whether the ranks are the ones of the last look.
func (w *Watch) follow(snapshot stacks.Snapshot, bearings map[int][]cpython.Bearing) (isSameFamily bool) {
	ranksBefore := w.livingRanks()
	isFirst := w.processes == nil
	known := map[int]*process{}
	for _, p := range w.processes {
		known[p.PID] = p
	}
	w.processes = []*process{}
	w.exited = nil
	for _, seen := range snapshot.Processes {
		if seen.Ended {
			w.exited = append(w.exited, seen)
			continue
		}
		p := known[seen.PID]
		if p == nil {
			p = &process{}
		}
		p.note(seen, bearings[seen.PID])
		w.processes = append(w.processes, p)
	}
	return !isFirst && slices.Equal(ranksBefore, w.livingRanks())
}

// livingRanks leaves out bystanders, and Ray's workers that have nothing to do, which come and go.
func (w *Watch) livingRanks() []*process {
	return slices.DeleteFunc(slices.Clone(w.processes), func(p *process) bool {
		return p.Role != stacks.RoleRank || strings.HasPrefix(p.Program, "ray::IDLE") || p.isIdleRayWorker() || w.isBystander(p)
	})
}

// isBystander knows a program that a script runs beside its ranks, such as a monitor.
func (w *Watch) isBystander(p *process) bool {
	if p.Role != stacks.RoleRank || p.Rank != nil || strings.HasPrefix(p.Program, "ray::") {
		return false
	}
	return slices.ContainsFunc(w.processes, func(other *process) bool {
		isMoreLikeARank := other.Rank != nil || other.Python != "" && p.Python == "" && p.Unread == ""
		return other.Role == stacks.RoleRank && other.Parent != p.PID && isMoreLikeARank
	})
}

// helpersOf returns the processes below a rank that are no ranks themselves.
func (w *Watch) helpersOf(rank *process) (helpers []*process) {
	family := map[int]bool{rank.PID: true}
	for _, p := range w.processes {
		if family[p.Parent] && p.Role != stacks.RoleRank {
			family[p.PID] = true
			helpers = append(helpers, p)
		}
	}
	return slices.DeleteFunc(helpers, func(p *process) bool { return p.Role == stacks.RoleSupport && p.Python != "" })
}

// Ranks says where each rank stands. It is for a task that has been still for some looks.
func (w *Watch) Ranks() (ranks []job.StillRank) {
	living := w.livingRanks()
	for _, p := range living {
		ranks = append(ranks, w.describeRank(p))
	}
	hasServer := slices.ContainsFunc(ranks, func(rank job.StillRank) bool { return rank.Wait == job.WaitIdle })
	for i, p := range living {
		// A server's engine and workers wait for its next request in any way that they like.
		if hasServer && p.Rank == nil {
			ranks[i].Wait = job.WaitIdle
		}
	}
	for _, gone := range w.exited {
		if gone.Rank != nil {
			ranks = append(ranks, job.StillRank{Rank: *gone.Rank, Node: w.Node, PID: gone.PID, Program: gone.Program, Wait: job.WaitExited})
		}
	}
	return ranks
}
