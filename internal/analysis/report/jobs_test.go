package report_test

import (
	"math/rand/v2"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/analysis/report"
	"github.com/gpuwrap/gpuwrap/internal/stored/archive"
	. "github.com/gpuwrap/gpuwrap/test/expect"
	"github.com/gpuwrap/gpuwrap/test/traces/madeup"
)

func jobsOf(runs ...archive.Run) []report.Job { return report.Jobs(&archive.Contents{Runs: runs}) }

func TestAJobSumsUpItsRuns(t *testing.T) {
	later := madeup.Run(1)
	later.Exit.At = madeup.Start.Add(2 * time.Hour)
	otherJob := madeup.Run(0)
	otherJob.Manifest.Job = "8"
	otherJob.JobName = "gpuwrap"
	jobs := jobsOf(madeup.Run(0), later, otherJob)
	if len(jobs) != 2 {
		t.Fatalf("the jobs are %+v", jobs)
	}
	Equal(t, "tasks", jobs[0].Tasks, 2)
	Equal(t, "tasks without a record", jobs[0].UnrecordedTasks, 2)
	Equal(t, "nodes", strings.Join(jobs[0].Nodes, ","), "n0,n1")
	Equal(t, "GPUs", jobs[0].GPUs, 2)
	Equal(t, "windows", jobs[0].Windows, 2)
	Equal(t, "the time", jobs[0].ElapsedNS, 2*time.Hour)
	Equal(t, "the archive", jobs[0].Archive, "/nonexistent/7")
	Equal(t, "the name of a job that srun named gpuwrap", jobs[1].Name, "python train.py")
}

func TestAJobsStateIsThatOfItsLastAttempt(t *testing.T) {
	completed := madeup.Run(0)
	failed := madeup.Run(1)
	failed.Exit.Code = 1
	killed := madeup.Run(2)
	killed.Finished = false
	running := madeup.Run(3)
	running.Finished = false
	running.UpdatedAt = time.Now().Add(time.Hour)
	retried := madeup.Run(0)
	retried.Manifest.Attempt = 1
	for _, c := range []struct {
		name, want string
		runs       []archive.Run
	}{
		{"all succeeded", "completed", []archive.Run{completed}},
		{"one failed", "failed", []archive.Run{failed, completed}},
		{"one was killed", "killed", []archive.Run{killed, failed}},
		{"one still runs", "running", []archive.Run{killed, running, failed}},
		{"a second attempt succeeded", "completed", []archive.Run{failed, retried}},
	} {
		t.Run(c.name, func(t *testing.T) { Equal(t, "the state", jobsOf(c.runs...)[0].State, c.want) })
	}
}

func TestMemorySharersAreThoseThatComparingEachPairFinds(t *testing.T) {
	shares := func(a, b archive.Run) bool {
		sameLimit := a.JobID() == b.JobID() && a.Limits.MemoryCgroup == b.Limits.MemoryCgroup
		otherTaskOfStep := a.Step == b.Step && a.Manifest.Attempt == b.Manifest.Attempt && a.Task != b.Task
		overlap := a.StartedAt.Before(b.Exit.At) && b.StartedAt.Before(a.Exit.At)
		return sameLimit && (a.Run == b.Run || otherTaskOfStep || overlap)
	}
	random := rand.New(rand.NewPCG(1, 1))
	for range Rounds(400) {
		runs := make([]archive.Run, 1+random.IntN(30))
		for i := range runs {
			run := madeup.Run(0)
			run.Tracing = nil
			run.Manifest.Job = strconv.Itoa(random.IntN(2))
			run.Manifest.Attempt = random.IntN(2)
			run.Limits.MemoryCgroup = strconv.Itoa(random.IntN(2))
			run.Step = strconv.Itoa(random.IntN(2))
			run.Task = random.IntN(2)
			// So few moments make runs touch, coincide and have no length.
			run.StartedAt = madeup.Start.Add(time.Duration(random.IntN(5)))
			run.Exit.At = run.StartedAt.Add(time.Duration(random.IntN(3)))
			runs[i] = run
		}
		for i, task := range madeup.Always(madeup.Healthy).Report(runs...).Tasks {
			want := 0
			for _, other := range runs {
				if shares(runs[i], other) {
					want++
				}
			}
			Equal(t, "the sharers", task.MemorySharedBy, want)
		}
	}
}
