package report

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/gpuwrap/gpuwrap/internal/base/units"
	"github.com/gpuwrap/gpuwrap/internal/stored/archive"
	"github.com/gpuwrap/gpuwrap/internal/system/slurm"
)

// The states that only a SweepRow without a wrapper's record can have.
const (
	StatePending = "pending"
	StateUnknown = "unknown"
)

// unrecordedRow puts what Slurm says of an element in the words of those that have a record.
func unrecordedRow(element archive.Unrecorded) SweepRow {
	row := SweepRow{Run: element.Job(), Job: element.Job(), NoRecord: true, State: string(archive.Killed)}
	switch element.State {
	case slurm.Pending, slurm.Requeued:
		row.State = StatePending
		row.Pending = cmp.Or(element.Reason, "None")
	case slurm.Running, slurm.Completing, "CONFIGURING", "SUSPENDED":
		row.State = string(archive.Running)
	case slurm.Completed:
		row.State = "completed"
		row.EndedBy = new("exit")
	case slurm.Failed:
		row.State = "failed"
		row.EndedBy = new("failure")
	case slurm.OutOfMemory:
		row.EndedBy = new("out-of-memory")
	case slurm.Timeout, slurm.Deadline:
		row.EndedBy = new("time-limit")
	case slurm.Cancelled:
		row.EndedBy = new("cancel")
	case slurm.Preempted:
		row.EndedBy = new("preemption")
	case slurm.NodeFail:
	default:
		row.State = StateUnknown
	}
	return row
}

// withUnrecorded puts each element in its place in its array.
func withUnrecorded(rows []SweepRow, elements []archive.Unrecorded) []SweepRow {
	if len(elements) == 0 {
		return rows
	}
	for _, element := range elements {
		rows = append(rows, unrecordedRow(element))
	}
	place := func(row *SweepRow) (array, index int) {
		before, after, inArray := strings.Cut(row.Job, "_")
		if inArray {
			array, _ = strconv.Atoi(before)
			index, _ = strconv.Atoi(after)
		}
		return array, index
	}
	slices.SortStableFunc(rows, func(a, b SweepRow) int {
		arrayA, indexA := place(&a)
		arrayB, indexB := place(&b)
		return cmp.Or(cmp.Compare(arrayA, arrayB), cmp.Compare(indexA, indexB))
	})
	return rows
}

// withUnrecordedFirst keeps a verdict without a warning from speaking for elements that nobody saw.
func (r *Report) withUnrecordedFirst(verdict string) string {
	ended := 0
	for _, row := range r.Sweep {
		if row.NoRecord && row.State != StatePending && row.State != string(archive.Running) {
			ended++
		}
	}
	if ended == 0 || len(r.Warnings()) > 0 {
		return verdict
	}
	return fmt.Sprintf("%s of the array left no record. %s", units.Plural(ended, "element"), verdict)
}

// MarkPending notes the jobs that Slurm has queued again. It returns the pending jobs that are none of them.
func MarkPending(jobs []Job, waiting []slurm.Listed, serves func(cluster string) bool) (others []slurm.Listed) {
	for _, listed := range waiting {
		isKnown := false
		for i := range jobs {
			if listed.Includes(jobs[i].Job) && serves(jobs[i].Cluster) {
				jobs[i].Pending = cmp.Or(listed.Reason, "None")
				isKnown = isKnown || listed.Name() == jobs[i].Job
			}
		}
		if !isKnown {
			others = append(others, listed)
		}
	}
	return others
}
