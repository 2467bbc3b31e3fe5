package report

import (
	"slices"

	"github.com/gpuwrap/gpuwrap/internal/stored/archive"
)

// countMemorySharers returns, for each run, how many runs shared its memory limit, itself included.
// Those are the runs in its cgroup that are other tasks of its step, or that overlap it in time.
//
// One job may start many thousands of runs on one node, so they are counted in sorted lists and never compared in pairs.
func countMemorySharers(runs []archive.Run) []int {
	type cgroup struct{ job, node, path string }
	members := make(map[cgroup][]int, len(runs))
	for i, run := range runs {
		key := cgroup{run.JobID(), run.Manifest.Node, run.Limits.MemoryCgroup}
		members[key] = append(members[key], i)
	}
	sharers := slices.Repeat([]int{1}, len(runs))
	for _, positions := range members {
		if len(positions) > 1 {
			countInCgroup(runs, positions, sharers)
		}
	}
	return sharers
}

// countInCgroup sets the sharers of the runs at some positions, which are all in one cgroup.
func countInCgroup(runs []archive.Run, positions, sharers []int) {
	stepKey := func(run archive.Run) Key { return Key{Attempt: run.Manifest.Attempt, Step: run.Step} }
	taskKey := func(run archive.Run) Key { return Key{Attempt: run.Manifest.Attempt, Step: run.Step, Task: run.Task} }
	var all periods
	byStep := periodsByKey{}
	byTask := periodsByKey{}
	for _, i := range positions {
		own := periodOf(runs[i])
		all.add(own)
		byStep.get(stepKey(runs[i])).add(own)
		byTask.get(taskKey(runs[i])).add(own)
	}
	for _, i := range positions {
		own := periodOf(runs[i])
		step := byStep.get(stepKey(runs[i]))
		task := byTask.get(taskKey(runs[i]))
		otherSteps := all.countOverlapping(own) - step.countOverlapping(own)
		otherTasks := len(step.starts) - len(task.starts)
		sameTask := task.countOverlapping(own)
		if own.isInstant() {
			sameTask++ // an instant does not overlap even itself
		}
		sharers[i] = otherSteps + otherTasks + sameTask
	}
}

type periodsByKey map[Key]*periods

func (p periodsByKey) get(key Key) *periods {
	if p[key] == nil {
		p[key] = &periods{}
	}
	return p[key]
}

// period is in Unix nanoseconds.
type period struct{ start, end int64 }

func periodOf(run archive.Run) period {
	start := run.StartedAt.UnixNano()
	return period{start, start + int64(max(run.Elapsed(), 0))}
}

func (p period) isInstant() bool { return p.start == p.end }

// periods is a set of periods, with their starts and ends kept apart.
type periods struct {
	starts, ends []int64
	// instants holds those that have no length.
	instants []int64
	isSorted bool
}

func (p *periods) add(one period) {
	p.starts = append(p.starts, one.start)
	p.ends = append(p.ends, one.end)
	if one.isInstant() {
		p.instants = append(p.instants, one.start)
	}
	p.isSorted = false
}

// countOverlapping counts the periods that begin before one ends, and end after it begins.
func (p *periods) countOverlapping(one period) int {
	if !p.isSorted {
		slices.Sort(p.starts)
		slices.Sort(p.ends)
		slices.Sort(p.instants)
		p.isSorted = true
	}
	begun := countBelow(p.starts, one.end)
	over := countBelow(p.ends, one.start+1)
	if one.isInstant() {
		// Those at the very same instant are over without having begun before it.
		over -= countBelow(p.instants, one.start+1) - countBelow(p.instants, one.start)
	}
	return begun - over
}

func countBelow(sorted []int64, limit int64) int {
	count, _ := slices.BinarySearch(sorted, limit)
	return count
}
