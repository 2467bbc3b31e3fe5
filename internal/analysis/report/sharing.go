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
	type group struct {
		job, node, cgroup string
		// These are set only in the narrower groups.
		step          string
		attempt, task int
	}
	inCgroup := map[group]*periods{}
	inStep := map[group]*periods{}
	inTask := map[group]*periods{}
	join := func(all map[group]*periods, key group, run archive.Run) *periods {
		if all[key] == nil {
			all[key] = &periods{}
		}
		all[key].add(periodOf(run))
		return all[key]
	}
	type membership struct{ cgroup, step, task *periods }
	memberships := make([]membership, len(runs))
	for i, run := range runs {
		key := group{job: run.JobID(), node: run.Manifest.Node, cgroup: run.Limits.MemoryCgroup}
		memberships[i].cgroup = join(inCgroup, key, run)
		key.step = run.Step
		key.attempt = run.Manifest.Attempt
		memberships[i].step = join(inStep, key, run)
		key.task = run.Task
		memberships[i].task = join(inTask, key, run)
	}

	sharers := make([]int, len(runs))
	for i, in := range memberships {
		own := periodOf(runs[i])
		otherSteps := in.cgroup.countOverlapping(own) - in.step.countOverlapping(own)
		otherTasks := len(in.step.starts) - len(in.task.starts)
		sameTask := in.task.countOverlapping(own)
		if own.isInstant() {
			sameTask++ // an instant does not overlap even itself
		}
		sharers[i] = otherSteps + otherTasks + sameTask
	}
	return sharers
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
