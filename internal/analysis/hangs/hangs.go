// Package hangs decides whether ranks that all stand still are hung, and which of them is to blame.
// The wrapper's line in the job's output and the report's finding both come from here.
package hangs

import (
	"cmp"
	"slices"
	"strings"

	"github.com/gpuwrap/gpuwrap/internal/stored/job"
)

// maxGroups keeps a verdict small, even if thousands of ranks each stand somewhere else.
const maxGroups = 8

// Judge takes all the ranks of a step, none of which makes progress. It returns nil if they are
// merely idle, suspended or in a slow loop. The caller fills in the verdict's times.
func Judge(ranks []job.StillRank) *job.HangVerdict {
	living, exited := splitOffExited(ranks)
	groups := group(living)
	// A spin is a wait only if there is something to wait for.
	computesAlone := len(living) == 1 && living[0].Computes
	if computesAlone || isIdleServer(living, groups) || !slices.ContainsFunc(living, isStuck) && !waitAtDifferentLines(living, groups) {
		return nil
	}
	groups = blameFirst(groups)
	if len(exited) > 0 {
		gone := job.StillGroup{First: exited[0], Count: len(exited)}
		// Where most ranks have finished, the one that has not is the odd one, unless it waits for them.
		areAwaited := len(exited) <= len(living) || WaitsForRanks(groups[0].First)
		if len(groups) == 1 && areAwaited {
			groups = slices.Insert(groups, 0, gone)
		} else {
			groups = slices.Insert(groups, min(len(groups), 2), gone)
		}
	}
	return &job.HangVerdict{Groups: groups[:min(len(groups), maxGroups)], Ranks: len(living) + len(exited)}
}

// Exited takes a task that has ended for one rank, whose number is the task's.
func Exited(run *job.Run) job.StillRank {
	return job.StillRank{Rank: run.Task, Node: run.Manifest.Node, Program: run.Program, Wait: job.WaitExited}
}

// splitOffExited sorts by rank. It drops a process that has ended if another has its rank, as after a restart.
func splitOffExited(ranks []job.StillRank) (living, exited []job.StillRank) {
	ranks = slices.Clone(ranks)
	slices.SortStableFunc(ranks, func(a, b job.StillRank) int { return cmp.Compare(a.Rank, b.Rank) })
	taken := map[int]bool{}
	for _, rank := range ranks {
		if rank.Wait != job.WaitExited {
			living = append(living, rank)
			taken[rank.Rank] = true
		}
	}
	for _, rank := range ranks {
		if !taken[rank.Rank] {
			exited = append(exited, rank)
			taken[rank.Rank] = true
		}
	}
	return living, exited
}

// isIdleServer knows a server of several ranks: the first waits for clients, and all the others for its word.
func isIdleServer(ranks []job.StillRank, groups []job.StillGroup) bool {
	if len(groups) != 2 || ranks[0].Wait != job.WaitIdle || ranks[1].Wait == job.WaitIdle {
		return false
	}
	return !slices.ContainsFunc(ranks[1:], func(rank job.StillRank) bool {
		// A request is passed on by a broadcast or a message. These calls are a training's.
		name := strings.ToLower(orZero(rank.Where).Function + orZero(rank.Innermost).Function)
		trains := strings.Contains(name, "barrier") || strings.Contains(name, "reduce")
		return trains || !WaitsForRanks(rank) && rank.Wait != job.WaitInput && rank.Wait != job.WaitSpin
	})
}

// isStuck reports whether a rank would be hung even if it were the only one.
func isStuck(rank job.StillRank) bool {
	return !rank.Loops && rank.Wait != job.WaitIdle && rank.Wait != job.WaitStopped
}

// waitAtDifferentLines finds the hang in which each rank, taken alone, could be idle or in a slow loop.
func waitAtDifferentLines(ranks []job.StillRank, groups []job.StillGroup) bool {
	lines := map[job.Frame]bool{}
	numbers := map[int]bool{}
	idle := 0
	stopped := 0
	for _, rank := range ranks {
		if rank.Where == nil {
			return false
		}
		lines[*rank.Where] = true
		numbers[rank.Rank] = true
		switch rank.Wait {
		case job.WaitIdle:
			idle++
		case job.WaitStopped:
			stopped++
		default:
		}
	}
	// Processes without ranks of their own, such as a server beside its monitor, need not be in step.
	areInStep := len(numbers) == len(ranks)
	areUnrelatedServers := idle == len(ranks) && len(groups) == len(ranks)
	return len(lines) > 1 && areInStep && stopped < len(ranks) && !areUnrelatedServers
}

// group returns the groups of ranks that stand at one place, largest first and then by rank.
// The innermost frame counts too, since under a framework all ranks share the one line that starts it.
func group(ranks []job.StillRank) []job.StillGroup {
	type place struct {
		where, innermost, worker job.Frame
		isStopped                bool
	}
	var groups []job.StillGroup
	positions := map[place]int{}
	for _, rank := range ranks {
		at := place{where: orZero(rank.Where), innermost: orZero(rank.Innermost), isStopped: rank.Wait == job.WaitStopped}
		if rank.Worker != nil {
			at.worker = orZero(rank.Worker.Where)
		}
		if _, isKnown := positions[at]; !isKnown {
			positions[at] = len(groups)
			groups = append(groups, job.StillGroup{First: rank})
		}
		groups[positions[at]].Count++
	}
	slices.SortStableFunc(groups, func(a, b job.StillGroup) int { return cmp.Compare(b.Count, a.Count) })
	return groups
}

func orZero(frame *job.Frame) job.Frame {
	if frame == nil {
		return job.Frame{}
	}
	return *frame
}

// blameFirst moves the group that the others wait for to the front. A majority is never that group.
// Among the rest it is the one that looks least like waiting, then the smallest, and then the last.
func blameFirst(groups []job.StillGroup) []job.StillGroup {
	total := 0
	for _, g := range groups {
		total += g.Count
	}
	odd := len(groups) - 1
	for i := odd - 1; i >= 0; i-- {
		isMajority := 2*groups[i].Count > total
		if !isMajority && patience(groups[i].First) < patience(groups[odd].First) {
			odd = i
		}
	}
	return slices.Concat(groups[odd:odd+1], groups[:odd], groups[odd+1:])
}

// patience is the higher, the more a rank looks like one that waits for another.
func patience(rank job.StillRank) int {
	switch {
	case rank.Wait == job.WaitStopped:
		return 0
	case rank.Wait == job.WaitCollective:
		return 5
	case WaitsForRanks(rank):
		return 4
	case rank.Wait == job.WaitInput || rank.Wait == job.WaitIdle:
		return 3
	case rank.Loops:
		return 2
	}
	return 1
}

// WaitsForRanks reports whether a rank seems to be in a collective.
// It also goes by the name of the user's function, which may be a barrier of the user's own making.
func WaitsForRanks(rank job.StillRank) bool {
	name := strings.ToLower(orZero(rank.Where).Function)
	isNamedSo := slices.ContainsFunc([]string{"barrier", "reduce", "gather", "broadcast", "collective", "rendezvous"},
		func(word string) bool { return strings.Contains(name, word) })
	return rank.Wait == job.WaitCollective || isNamedSo
}
