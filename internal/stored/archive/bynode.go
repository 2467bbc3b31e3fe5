package archive

import (
	"slices"
	"strconv"

	"github.com/gpuwrap/gpuwrap/internal/stored/job"
	"github.com/gpuwrap/gpuwrap/internal/system/slurm"
)

// withoutCovered takes one job's runs, and drops the nodes' own of each attempt in which a wrapper ran.
// A wrapper knows more, and no GPU is to be counted twice.
func withoutCovered(runs []Run) []Run {
	isWrapped := map[int]bool{}
	for _, run := range runs {
		if !run.ByNode {
			isWrapped[run.Manifest.Attempt] = true
		}
	}
	return slices.DeleteFunc(runs, func(run Run) bool { return run.ByNode && isWrapped[run.Manifest.Attempt] })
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
