package jobstats

import (
	"cmp"
	"math"
	"slices"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/stored/records"
	"github.com/gpuwrap/gpuwrap/internal/system/slurm"
)

// Outcome is what became of a job. It reads on from "job 123".
type Outcome string

// Outcomes lists them in the order in which they are counted up.
var Outcomes = []Outcome{Stored, Ready, Commented, Unfinished, Incomplete, Unmeasured, Unmatched, Ambiguous, TooLarge, Failed}

// A job that is Unfinished or Incomplete is stored by a later run.
const (
	Stored     Outcome = "stored"
	Ready      Outcome = "would be stored"
	Commented  Outcome = "with a comment already"
	Unfinished Outcome = "not finished"
	Incomplete Outcome = "waiting for a node's line"
	Unmeasured Outcome = "with no figures"
	Unmatched  Outcome = "not in Slurm's database as recorded"
	Ambiguous  Outcome = "with a number that sacctmgr cannot tell from an earlier job's"
	TooLarge   Outcome = "too large for a comment"
	Failed     Outcome = "failed"
	// tooOld is not reported. Some of such a job's lines were not read.
	tooOld Outcome = "ended before the period"
)

const (
	// clockSlack allows for clocks that differ, and for a Prolog that began before Slurm's start of the job.
	clockSlack = 5 * time.Minute
	// maxComment leaves room in 64 KiB for the words that slurmdbd adds in its log of changes.
	maxComment = 65000
)

// Result is the decision on one job.
type Result struct {
	Outcome Outcome
	// Cluster is as the lines have it, and Job is as sacct prints it, if it does.
	Cluster, Job string
	// Summary is set if the job is Ready or Stored.
	Summary Summary

	allocation slurm.Allocation
	comment    string
}

// accounts is sacct's answer.
type accounts struct {
	// attempts has each job's rows by its own number, earliest first.
	attempts map[string][]slurm.Allocation
	// named has the rows by the number in their names, so an array's elements are together.
	named map[string][]slurm.Allocation
}

func index(rows []slurm.Allocation) accounts {
	found := accounts{attempts: map[string][]slurm.Allocation{}, named: map[string][]slurm.Allocation{}}
	slices.SortFunc(rows, func(a, b slurm.Allocation) int { return cmp.Or(a.Submit.Compare(b.Submit), cmp.Compare(a.Row, b.Row)) })
	for _, row := range rows {
		attempts := found.attempts[row.ID]
		// A job that changes its size gets a new row, and goes on in the same attempt.
		if last := len(attempts) - 1; last >= 0 && attempts[last].State == slurm.Resizing {
			row.Start = attempts[last].Start
			row.AdminComment = cmp.Or(row.AdminComment, attempts[last].AdminComment)
			attempts = attempts[:last]
		}
		found.attempts[row.ID] = append(attempts, row)
		found.named[row.Name.Number] = append(found.named[row.Name.Number], row)
	}
	return found
}

// judge decides on the latest attempt of a job. That is the one which sacct shows, and the only one which sacctmgr reaches.
func (p Publisher) judge(id string, lines []records.Line, known accounts) Result {
	attempts := known.attempts[id]
	if len(attempts) == 0 {
		return Result{Job: id, Outcome: Unmatched}
	}
	job := attempts[len(attempts)-1]
	result := Result{Job: job.Name.ID(), allocation: job}
	nodes, _ := slurm.ExpandList(job.NodeList)
	own := linesOfLatest(attempts, nodes, lines)
	hasWaited := p.Now.Sub(job.End) >= p.Wait
	// Slurm may be about to add the next attempt of these, which would get the comment.
	mayStartAgain := job.State == slurm.NodeFail || job.State == slurm.Preempted
	// A node without GPUs writes no line. For some seconds, a short job's row may name only its first node.
	isComplete := len(own) >= max(len(nodes), job.Nodes, 1) || job.GPUs > 0 && countGPUs(own) >= job.GPUs
	switch {
	case job.AdminComment != "":
		result.Outcome = Commented
	case !job.HasEnded() || job.End.IsZero() || job.State == slurm.Requeued || mayStartAgain && !hasWaited:
		result.Outcome = Unfinished
	case job.End.Before(p.Since):
		result.Outcome = tooOld
	case !isComplete && !hasWaited:
		result.Outcome = Incomplete
	case len(own) == 0:
		result.Outcome = Unmatched
	case p.ByName && job.SharesItsName(known.named[id]):
		result.Outcome = Ambiguous
	default:
		result.prepare(summarize(job, own))
	}
	return result
}

func (r *Result) prepare(summary Summary) {
	comment, err := summary.Comment()
	switch {
	// JSON has no form for a figure that has overflowed.
	case err != nil || len(summary.Nodes) == 0:
		r.Outcome = Unmeasured
	case len(comment) > maxComment:
		r.Outcome = TooLarge
	default:
		r.Outcome = Ready
		r.Summary = summary
		r.comment = comment
	}
}

// linesOfLatest picks one line for each node that has any from the job's latest attempt.
func linesOfLatest(attempts []slurm.Allocation, nodes []string, lines []records.Line) map[string]records.Line {
	job := attempts[len(attempts)-1]
	earlier := attempts[:len(attempts)-1]
	isAllocated := map[string]bool{}
	for _, node := range nodes {
		isAllocated[node] = true
	}
	own := map[string]records.Line{}
	for _, line := range lines {
		// The database does not number the attempts, so a line belongs to the one that is nearest to its start.
		gap := distance(job, line.Start)
		isNearer := func(other slurm.Allocation) bool { return distance(other, line.Start) < gap }
		isAnothers := job.UID >= 0 && line.UID != job.UID
		if !isAllocated[line.Node] || isAnothers || gap > clockSlack || slices.ContainsFunc(earlier, isNearer) {
			continue
		}
		if rival, isRepeated := own[line.Node]; !isRepeated || isBetter(line, rival) {
			own[line.Node] = line
		}
	}
	return own
}

// distance is how far a moment lies outside an attempt. It is very large if that never ran.
func distance(attempt slurm.Allocation, moment time.Time) time.Duration {
	if attempt.Start.IsZero() {
		return math.MaxInt64
	}
	return max(attempt.Start.Sub(moment), moment.Sub(attempt.End), 0)
}

// isBetter prefers the later attempt, and then the fuller copy: the log's may lack some of the GPUs.
func isBetter(line, rival records.Line) bool {
	return cmp.Or(line.Start.Compare(rival.Start), cmp.Compare(len(line.GPUUsage), len(rival.GPUUsage))) > 0
}
