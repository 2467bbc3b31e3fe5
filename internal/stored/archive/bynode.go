package archive

import (
	"slices"
	"strconv"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/stored/job"
	"github.com/gpuwrap/gpuwrap/internal/system/slurm"
)

// Remainder tells of an attempt that ran under gpuwrap for only a small part of its time, or that failed outside it.
type Remainder struct {
	// Whole is one node's own run, and Wrapped is how long the wrappers' runs took together.
	Whole   Run
	Wrapped time.Duration
	// HasFailed means that the job has, and no wrapped task.
	HasFailed bool
}

// withoutCovered takes one job's runs, and drops the nodes' own of each attempt in which a wrapper ran. A wrapper
// knows more, and no GPU is to be counted twice. Where that hides much, the wrappers' runs get a Remainder.
func withoutCovered(runs []Run) []Run {
	wrapped := map[int][]*Run{}
	for i := range runs {
		if run := &runs[i]; !run.ByNode {
			wrapped[run.Manifest.Attempt] = append(wrapped[run.Manifest.Attempt], run)
		}
	}
	isJudged := map[int]bool{}
	for _, whole := range runs {
		attempt := whole.Manifest.Attempt
		if !whole.ByNode || isJudged[attempt] {
			continue
		}
		isJudged[attempt] = true
		remainder := remainderOf(whole, wrapped[attempt])
		for _, run := range wrapped[attempt] {
			run.Remainder = remainder
		}
	}
	return slices.DeleteFunc(runs, func(run Run) bool { return run.ByNode && len(wrapped[run.Manifest.Attempt]) > 0 })
}

// remainderOf is nil if the wrappers' runs tell the job's story.
func remainderOf(whole Run, wrapped []*Run) *Remainder {
	const worthTelling = time.Minute
	remainder := Remainder{Whole: whole, HasFailed: whole.Exit != nil && whole.Exit.Code != 0}
	var coveredUntil time.Time
	slices.SortFunc(wrapped, func(a, b *Run) int { return a.StartedAt.Compare(b.StartedAt) })
	for _, run := range wrapped {
		remainder.HasFailed = remainder.HasFailed && run.Exit != nil && run.Exit.Code == 0
		end := run.StartedAt.Add(run.Elapsed())
		if end.After(coveredUntil) {
			remainder.Wrapped += min(run.Elapsed(), end.Sub(coveredUntil))
			coveredUntil = end
		}
	}
	if !remainder.HasFailed && whole.Elapsed()-remainder.Wrapped < max(remainder.Wrapped, worthTelling) {
		return nil
	}
	return &remainder
}

// correctExit holds a node's own run against Slurm's record. Where Slurm has ended the
// job, it started the Epilog first, and the status that it gave there was not the job's.
func correctExit(run *job.Run, state string) {
	switch state {
	case slurm.Timeout, slurm.Deadline, slurm.Cancelled, slurm.Preempted, slurm.NodeFail, slurm.OutOfMemory:
		run.Exit = nil
		run.Finished = false
	case slurm.Completed:
		run.Exit = &job.Exit{At: run.UpdatedAt}
		run.Finished = true
	case slurm.Failed:
		run.Finished = run.Exit != nil
	}
}

// HasInheritedArray reports whether a job has only been submitted by the element of an array whose variables it has.
// Only the archive can tell: an element keeps one job id, so runs under an earlier one are the submitter's.
func (l Layout) HasInheritedArray(cluster, element, jobID string) bool {
	owner, isKnown := l.JobOfElement(cluster, element)
	own, _ := strconv.Atoi(jobID)
	return isKnown && owner < own
}
