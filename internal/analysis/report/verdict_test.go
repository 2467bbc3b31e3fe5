package report_test

import (
	"strings"
	"testing"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/stored/job"
	. "github.com/gpuwrap/gpuwrap/test/expect"
	"github.com/gpuwrap/gpuwrap/test/traces/madeup"
)

func TestTheVerdictIsFirstAboutHowTheRunWent(t *testing.T) {
	stopped := func(state string) func(*job.Run) {
		return func(run *job.Run) {
			run.Exit.Code = 143
			run.Termination = &job.Termination{At: run.Exit.At.Add(-time.Second)}
			if state != "" {
				run.Manifest.Outcome = &job.Outcome{State: state, EndedAt: run.Exit.At}
			}
		}
	}
	for _, c := range []struct {
		name   string
		change func(*job.Run)
		start  string
	}{
		{"a failure", func(run *job.Run) { run.Exit.Code = 3 }, "Task 0 failed on n0: exit status 3."},
		{"an OOM kill, before a lost GPU", func(run *job.Run) {
			run.Exit.Code = 137
			run.Usage.OOMKills = new(int64(1))
			run.GPUUsage[0].Lost = true
		}, "The job ran out of memory"},
		{"a lost GPU, before the failure that it caused", func(run *job.Run) {
			run.Exit.Code = 1
			run.GPUUsage[0].Lost = true
		}, "GPU-0 on n0 was lost"},
		{"the time limit", stopped("TIMEOUT"), "The job reached its time limit"},
		{"a cancel", stopped("CANCELLED"), "The job was cancelled after 1h00m."},
		{"a preemption", stopped("PREEMPTED"), "The job was preempted after 1h00m."},
		{"a bare SIGTERM", stopped(""), "The job was ended by SIGTERM after 1h00m."},
		{"a hang that another task judged", func(run *job.Run) {
			run.Exit.Code = 143
			run.Hang = &job.Hang{Ended: true}
		}, "The job hung"},
	} {
		for trace, source := range map[string]madeup.Source{"healthy": madeup.Always(madeup.Healthy), "starved": madeup.Always(madeup.Starved)} {
			t.Run(c.name+", "+trace, func(t *testing.T) {
				run := madeup.Run(0)
				c.change(run.Run)
				verdict := source.Report(run).Verdict
				if !strings.HasPrefix(verdict, c.start) || strings.Contains(verdict, "Nothing") {
					t.Errorf("the verdict is %q, want one that starts with %q", verdict, c.start)
				}
			})
		}
	}
}

func TestACancelledJobKeepsWhatItsWindowsShow(t *testing.T) {
	run := madeup.Run(0)
	run.Exit.Code = 143
	Contains(t, madeup.Always(madeup.Healthy).Report(run).Verdict, "SIGTERM", "busy 95%")
	Contains(t, madeup.Always(madeup.Starved).Report(run).Verdict, "SIGTERM", "The GPU waits 60%")
}
