package stillness

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/analysis/hangs"
	"github.com/gpuwrap/gpuwrap/internal/stored/archive"
	"github.com/gpuwrap/gpuwrap/internal/stored/job"
)

// Tasks hear of each other only through their records in the archive. The lowest task that still runs is
// the judge. It alone reads every record, and the others read only its, so a large step makes few reads.

// silentHeartbeats is how many a task may miss before it counts as gone.
const silentHeartbeats = 8

// Opinion is what a task that stands still has found out about its step.
type Opinion struct {
	// Verdict is nil unless the step is hung.
	Verdict *job.HangVerdict
	// IsJudge means that this task speaks for the step.
	IsJudge bool
}

// Consult reads the other tasks' records, and may hang as their storage does. own must have a Hang that holds, and is overdue.
// A task without a record may be at work, so there is then no verdict.
func Consult(own *job.Run, now time.Time) Opinion {
	records := listRecords(own)
	var ranks []job.StillRank
	since := own.Hang.Since
	for task := range max(own.Tasks, own.Task+1) {
		run := own
		if task != own.Task {
			run = records.latestOf(task)
		}
		switch {
		case run == nil:
			return Opinion{}
		case task < own.Task && run.Hang != nil && run.Hang.Verdict.Holds() && (run.Hang.Ended || !isGone(run, now)):
			return Opinion{Verdict: run.Hang.Verdict}
		case task != own.Task && isGone(run, now):
			ranks = append(ranks, hangs.Exited(run))
		case task < own.Task:
			return Opinion{}
		case !isOverdue(run):
			return Opinion{IsJudge: true}
		default:
			ranks = append(ranks, run.Hang.Ranks...)
			if run.Hang.Since.After(since) {
				since = run.Hang.Since
			}
		}
	}
	verdict := hangs.Judge(ranks)
	if verdict == nil || hangs.WaitsForRanks(verdict.Groups[0].First) && records.hasWorkingTwin(own, now) {
		return Opinion{IsJudge: true}
	}
	verdict.Since = since
	verdict.At = now
	return Opinion{Verdict: verdict, IsJudge: true}
}

func isOverdue(run *job.Run) bool { return run.Hang.Holds() && run.Hang.Overdue }

func isGone(run *job.Run, now time.Time) bool {
	return run.Exit != nil || run.Finished || now.Sub(run.UpdatedAt) > silentHeartbeats*run.HeartbeatInterval()
}

// records knows the directories of the runs of one attempt of a job.
type records struct {
	jobID string
	// ofTask has the asker's step, and others all the rest but the asker's own.
	ofTask map[int][]string
	others []string
}

func listRecords(own *job.Run) records {
	found := records{jobID: own.JobID(), ofTask: map[int][]string{}}
	runsDir := filepath.Join(own.Archive, job.RunsDir)
	attempt := fmt.Sprintf("attempt%d-", own.Manifest.Attempt)
	entries, _ := os.ReadDir(runsDir)
	for _, entry := range entries {
		name, isOfAttempt := strings.CutPrefix(entry.Name(), attempt)
		if !isOfAttempt || entry.Name() == own.DirName() {
			continue
		}
		dir := filepath.Join(runsDir, entry.Name())
		number, _, _ := strings.Cut(strings.TrimPrefix(name, "step"+own.Step+"-task"), "-")
		if task, err := strconv.Atoi(number); err == nil && task != own.Task {
			found.ofTask[task] = append(found.ofTask[task], dir)
		} else {
			found.others = append(found.others, dir)
		}
	}
	return found
}

// read returns nil for another job's record, which may share an --output directory.
func (r records) read(dir string) *job.Run {
	run, err := archive.ReadRun(dir)
	if err != nil || run.JobID() != r.jobID {
		return nil
	}
	return run
}

// latestOf returns nil if a task has no record. It has several if it is a script that calls gpuwrap again and again.
func (r records) latestOf(task int) (latest *job.Run) {
	for _, dir := range r.ofTask[task] {
		if run := r.read(dir); run != nil && (latest == nil || run.StartedAt.After(latest.StartedAt)) {
			latest = run
		}
	}
	return latest
}

// hasWorkingTwin reports whether the same program makes progress outside the step. That may hold
// the ranks that are waited for, as when each node has an srun of its own, or an unknown launcher starts the wrappers.
func (r records) hasWorkingTwin(own *job.Run, now time.Time) bool {
	return slices.ContainsFunc(r.others, func(dir string) bool {
		run := r.read(dir)
		return run != nil && run.Program == own.Program && !isGone(run, now) && !isOverdue(run)
	})
}
