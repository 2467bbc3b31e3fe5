package findings_test

import (
	"strings"
	"testing"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/stored/archive"
	"github.com/gpuwrap/gpuwrap/internal/stored/job"
	. "github.com/gpuwrap/gpuwrap/test/expect"
	"github.com/gpuwrap/gpuwrap/test/traces/madeup"
)

func TestAHangComesBeforeTheEndThatItLedTo(t *testing.T) {
	minute := func(count int) time.Time { return madeup.Start.Add(time.Duration(count) * time.Minute) }
	for _, c := range []struct {
		name, findings, summary string
		minutes                 int64
		change                  func(*job.Run)
	}{
		{"the time limit", "hang time-limit", "The job hung after 20m00s: rank 5 on n1", 40, func(run *job.Run) {
			run.Exit.Code = 143
			run.Manifest.LimitAt = run.Exit.At
		}},
		{"a collective's timeout", "hang failed", "The job hung after", 39, func(run *job.Run) {
			run.Exit.Code = 1
			run.Hang.Verdict.ClearedAt = minute(59)
		}},
		{"gpuwrap's own SIGTERM", "hang", "The job hung after", 40, func(run *job.Run) {
			run.Exit.Code = 143
			run.Hang.Ended = true
		}},
		{"it cleared", "hang", "The job stood still for 15m00s and then went on", 15, func(run *job.Run) { run.Hang.Verdict.ClearedAt = minute(35) }},
	} {
		t.Run(c.name, func(t *testing.T) {
			worker := job.StillRank{Where: &job.Frame{File: "/u/data\x1b.py", Line: 6, Function: "load"}}
			odd := job.StillRank{Rank: 5, Node: "n1", Wait: job.WaitLoader, Where: &job.Frame{File: "train.py", Line: 9}, Worker: &worker}
			verdict := &job.HangVerdict{Since: minute(20), At: minute(30), Ranks: 1, Groups: []job.StillGroup{{First: odd, Count: 1}}}
			run := madeup.Run(0)
			run.Hang = &job.Hang{Verdict: verdict}
			c.change(run.Run)
			r := madeup.Always(madeup.Healthy).Report(run)
			var ids []string
			for _, warning := range r.Warnings() {
				ids = append(ids, warning.ID)
			}
			Equal(t, "the warnings", strings.Join(ids, " "), c.findings)
			Contains(t, r.Verdict, c.summary)
			Equal(t, "an escape in the verdict", strings.Contains(r.Verdict, "\x1b"), false)
			Equal(t, "the rank", r.Findings[0].Rank, 5)
			Equal(t, "the line", *r.Findings[0].Where, *worker.Where)
			Equal(t, "the cost", r.Findings[0].CostNS, c.minutes*int64(time.Minute))
		})
	}
}

func TestAStandstillThatNCCLAbortsIsAHang(t *testing.T) {
	var runs []archive.Run
	for task := range 4 {
		run := madeup.Run(task)
		run.Exit.Code = 134
		run.Exit.Signal = "SIGABRT"
		stood := job.StillRank{Rank: task, Wait: job.WaitSpin, Where: &job.Frame{File: "train.py", Line: 9}}
		if task == 2 {
			stood = job.StillRank{Rank: task, Wait: job.WaitDisk, Where: &job.Frame{File: "data.py", Line: 4}}
		}
		run.Hang = &job.Hang{Since: run.Exit.At.Add(-10 * time.Minute), Ranks: []job.StillRank{stood}}
		runs = append(runs, run)
	}
	healthy := madeup.Always(madeup.Healthy)
	Contains(t, healthy.Report(runs...).Verdict, "The job hung after 50m00s: rank 2 stays at data.py:4")
	runs[3].Hang = nil
	Equal(t, "the first finding if one task went on", healthy.Report(runs...).Findings[0].ID, "failed")
}

func TestAStandstillWithoutAVerdictIsNoFinding(t *testing.T) {
	for _, hang := range []*job.Hang{{Since: madeup.Start}, {Verdict: &job.HangVerdict{}}} {
		run := madeup.Run(0)
		run.Hang = hang
		Equal(t, "warnings", len(madeup.Always(madeup.Healthy).Report(run).Warnings()), 0)
	}
}
