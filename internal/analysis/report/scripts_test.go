package report_test

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/analysis/measure"
	"github.com/gpuwrap/gpuwrap/internal/analysis/report"
	"github.com/gpuwrap/gpuwrap/internal/stored/archive"
	"github.com/gpuwrap/gpuwrap/internal/stored/job"
	. "github.com/gpuwrap/gpuwrap/test/expect"
	"github.com/gpuwrap/gpuwrap/test/traces/madeup"
)

// idleScript has a healthy trace for each run but the batch script, whose own is empty.
type idleScript struct{ report.Source }

func (s idleScript) Window(ctx context.Context, run archive.Run, window job.Window) (*measure.Summary, error) {
	if run.Program == "batch script" {
		return &measure.Summary{State: measure.Empty, Cause: job.CauseNoCUDAProcess}, nil
	}
	return s.Source.Window(ctx, run, window)
}

func sampled(gpu job.GPU, known time.Duration) []job.GPUUsage {
	return []job.GPUUsage{{GPU: gpu, Stats: map[job.Metric]job.Stat{job.Memory: {Known: known}}}}
}

func TestAScriptIsARunOnlyIfItHasSomethingOfItsOwnToTell(t *testing.T) {
	for name, c := range map[string]struct {
		edit     func(script, step *job.Run)
		programs string
		gpus     int
	}{
		"it only waits": {func(_, _ *job.Run) {}, "python train.py", 1},
		"it passes on its step's failure": {func(script, step *job.Run) {
			script.Exit.Code = 1
			step.Exit.Code = 1
		}, "python train.py", 1},
		"it waits for a wrapper word": {func(_, step *job.Run) {
			step.Step = "batch"
			step.Plugin = nil
		}, "python train.py", 1},
		"it fails by itself":   {func(script, _ *job.Run) { script.Exit.Code = 1 }, "batch script, python train.py", 1},
		"it works for a while": {func(script, _ *job.Run) { script.Plugin.OwnWork = time.Hour }, "batch script, python train.py", 1},
		"it has a GPU that no step had": {func(script, _ *job.Run) {
			script.GPUUsage = sampled(job.GPU{UUID: "GPU-spare"}, time.Second)
		}, "batch script, python train.py", 2},
	} {
		t.Run(name, func(t *testing.T) {
			step := madeup.Run(0)
			step.Plugin = &job.Plugin{}
			step.GPUUsage = sampled(step.Limits.GPUs[0], time.Hour)
			script := madeup.Run(0)
			script.Step = "batch"
			script.Program = "batch script"
			script.Plugin = &job.Plugin{HasWaited: true}
			script.GPUUsage = sampled(step.Limits.GPUs[0], 3*time.Second)
			c.edit(script.Run, step.Run)
			selection := archive.Selection{Contents: archive.Contents{Runs: []archive.Run{script, step}}}
			r := report.Build(t.Context(), selection, idleScript{madeup.Always(madeup.Healthy)})
			var programs []string
			for _, task := range r.Tasks {
				programs = append(programs, task.Program)
			}
			Equal(t, "the tasks", strings.Join(programs, ", "), c.programs)
			Equal(t, "the scripts", len(r.Scripts), 2-len(r.Tasks))
			Equal(t, "the GPUs", len(r.GPUs), c.gpus)
			Equal(t, "the traces", len(r.Traces), 1)
		})
	}
}
