package report_test

import (
	"context"
	"testing"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/analysis/measure"
	"github.com/gpuwrap/gpuwrap/internal/analysis/report"
	"github.com/gpuwrap/gpuwrap/internal/analysis/summarize"
	"github.com/gpuwrap/gpuwrap/internal/stored/archive"
	"github.com/gpuwrap/gpuwrap/internal/stored/job"
	. "github.com/gpuwrap/gpuwrap/test/expect"
	. "github.com/gpuwrap/gpuwrap/test/testbed"
)

// captures gives each window of a run the summary of a real capture.
type captures struct {
	summarize.Finished
	paths []string
}

func (c captures) Window(ctx context.Context, _ archive.Run, window job.Window) (*measure.Summary, error) {
	summary, err := measure.Summarize(ctx, c.paths[window.Index], nil)
	for i := range summary.Workers {
		summary.Workers[i].PID = 1
		summary.Workers[i].Device = 0
	}
	return summary, err
}

func TestFindingsRestOnTypicalWindows(t *testing.T) {
	source := captures{paths: []string{Capture(t, "train/healthy.sqlite"), Capture(t, "train/starved.sqlite")}}
	for _, c := range []struct {
		name                       string
		healthyIsOdd, starvedIsOdd bool
		findings, verdict          string
	}{
		{"the last counts", false, false, "input-starved", ""},
		{"unless it is atypical", false, true, "", "Nothing to fix"},
		{"with none, there is no verdict", true, true, "", "No verdict on the GPU"},
	} {
		t.Run(c.name, func(t *testing.T) {
			now := time.Now()
			run := &job.Run{Tasks: 1, StartedAt: now, Exit: &job.Exit{At: now}, Finished: true, Tracing: &job.Tracing{Windows: []job.Window{
				{Index: 0, Kind: job.WindowStart, Atypical: c.healthyIsOdd},
				{Index: 1, Kind: job.WindowSteady, Atypical: c.starvedIsOdd},
			}}}
			r := report.Build(t.Context(), archive.Selection{Contents: archive.Contents{Runs: []archive.Run{{Run: run}}}}, source)
			Equal(t, "findings", Findings(r), c.findings)
			Contains(t, r.Verdict, c.verdict)
			Equal(t, "traces", Verdicts(r), "complete complete")
		})
	}
}
