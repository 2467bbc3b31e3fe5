package render

import (
	"strings"
	"testing"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/analysis/findings"
	"github.com/gpuwrap/gpuwrap/internal/analysis/measure"
	"github.com/gpuwrap/gpuwrap/internal/analysis/report"
	"github.com/gpuwrap/gpuwrap/internal/base/units"
	"github.com/gpuwrap/gpuwrap/internal/stored/job"
	. "github.com/gpuwrap/gpuwrap/test/expect"
	"github.com/gpuwrap/gpuwrap/test/traces/madeup"
)

var healthy = madeup.Always(madeup.Healthy)

func asText(t *testing.T, r *report.Report, colour bool) string {
	t.Helper()
	var out strings.Builder
	Must(t, Text(&out, r, colour))
	return out.String()
}

// oneLine undoes wrapping and alignment.
func oneLine(printed string) string { return strings.Join(strings.Fields(printed), " ") }

func TestTheTextOfAHealthyJob(t *testing.T) {
	run := madeup.Run(0)
	run.Tasks = 1
	Equal(t, "the text", asText(t, healthy.Report(run), false), `GPU-bound: in steady state the GPU is busy 95% of the time.

Job 7 (train): completed, 1h00m, 1 task on n0
Files: /nonexistent/7
GPU busy 950 ms of 1.00 s traced (95%): 100 kernels

GPU time in steady state: 1.00 s, 100 ms a step
  compute                       95%  ██████████████████████████████████████
  idle: host launching           5%  ██

Allocated against used
  TASK  NODE  END      TIME  CPUS USED  PEAK MEMORY           GPUS
  0     n0    exit 0  1h00m  4.00 of 8  8.00 GiB of 16.0 GiB  1 × H200

GPUs over the whole run
  JOB  TASK  NODE  UUID   MODEL  LOAD       SM   TENSOR  PEAK MEMORY    POWER   ENERGY
  7    0     n0    GPU-0  H200    95%  unknown  unknown      unknown  unknown  unknown

Top kernels
    TIME  COUNT     MEAN  KERNEL
  950 ms    100  9.50 ms  gemm<4>
`)
}

func TestWhatTheTextSaysOfARun(t *testing.T) {
	for _, c := range []struct {
		name, want string
		change     func(*job.Run)
	}{
		{"a signal", "n0 SIGSEGV", func(r *job.Run) { r.Exit.Signal = "SIGSEGV" }},
		{"an OOM kill", "exit 0, 1 OOM kill", func(r *job.Run) { r.Usage.OOMKills = new(int64(1)) }},
		{"killed before any sample", "killed 0 s unknown of 8 unknown of 16.0 GiB", func(r *job.Run) {
			r.Exit = nil
			r.UpdatedAt = r.StartedAt
			r.Usage = job.Usage{}
		}},
		{"no memory limit", "8.00 GiB, no limit", func(r *job.Run) { r.Limits.MemoryBytes = nil }},
		{"other tasks", "no record of 3 others", func(*job.Run) {}},
		{"no tracing", "Not traced: --profile=off", func(r *job.Run) { r.Untraced = "--profile=off" }},
		{"Ray", "Ray failed: no head", func(r *job.Run) { r.Ray = &job.Ray{Failure: "no head"} }},
		{"energy", "2.0 kWh", func(r *job.Run) { r.GPUUsage[0].Stats[job.Energy] = madeup.Steady(7.2e6) }},
		{"a shared card", "H200 95%*", func(r *job.Run) { r.GPUUsage[0].Shared = true }},
		{"missing metrics", "(SM, tensor): no GPM", func(r *job.Run) {
			r.GPUUsage[0].Unknown = map[job.Metric]string{job.SMActivity: "no GPM", job.TensorActivity: "no GPM"}
		}},
	} {
		t.Run(c.name, func(t *testing.T) {
			run := madeup.Run(0)
			c.change(run.Run)
			Contains(t, oneLine(asText(t, healthy.Report(run), false)), c.want)
		})
	}
}

func TestALostTraceIsUnknownAndNotCounted(t *testing.T) {
	onlyTheFirst := madeup.Source(func(task, _ int) (*measure.Summary, error) {
		if task > 0 {
			return nil, measure.ErrNoFile
		}
		return madeup.Healthy(), nil
	})
	printed := oneLine(asText(t, onlyTheFirst.Report(madeup.Run(0), madeup.Run(1), madeup.Run(2)), false))
	Contains(t, printed,
		"950 ms of 1.00 s traced (95%): 100 kernels; not counting 2 incomplete traces",
		"1 start missing unknown unknown unknown unknown",
		"task 1, task 2: file-missing The window was saved")
}

func TestANoteShowsItsEvidenceOnlyIfItDeclaresSo(t *testing.T) {
	for _, c := range []struct {
		name string
		note report.Finding
		want string
	}{
		{"declared", report.Finding{ID: "any", Traits: findings.Traits{NoteShowsEvidence: true}}, "Summary. Evidence. Fix."},
		{"not declared, whatever its id", report.Finding{ID: "too-many-cpus"}, "Summary. Fix."},
	} {
		t.Run(c.name, func(t *testing.T) {
			c.note.Summary = "Summary."
			c.note.Evidence = "Evidence."
			c.note.Fix = "Fix."
			Equal(t, "the note", strings.Join(noteLines([]report.Finding{c.note}), "\n"), c.want)
		})
	}
}

func TestAdviceOnMemoryAndCPUsGivesTheFigures(t *testing.T) {
	run := madeup.Run(0)
	run.Usage = job.Usage{CPU: time.Hour, PeakMemory: 2 * units.GiB}
	Contains(t, oneLine(asText(t, healthy.Report(run), false)), "Task 0 used 1.0 of 8", "The peak was 2.00 GiB, and the limit was 16.0 GiB.")
}

func TestColourIsUsedOnlyWhenAskedFor(t *testing.T) {
	r := madeup.Always(madeup.Starved).Report(madeup.Run(0))
	Contains(t, asText(t, r, true), "\x1b[1;31mThe GPU waits 60%")
	Equal(t, "plain text has a control sequence", strings.Contains(asText(t, r, false), "\x1b"), false)
}

func TestPickRows(t *testing.T) {
	isCapital := func(row string) bool { return row == strings.ToUpper(row) }
	for _, c := range []struct{ name, rows, want string }{
		{"few", "a b", "a b"},
		{"many", "a b c d", "a b c"},
		{"a late one matters", "a b c D", "a b D"},
		{"too many matter", "a B C D E", "B C D"},
	} {
		Equal(t, c.name, strings.Join(pickRows(strings.Fields(c.rows), 3, isCapital), " "), c.want)
	}
}

func TestALabelHasOnlyWhatDiffers(t *testing.T) {
	base := report.Key{Job: "7", Step: "0", Task: 1}
	for want, other := range map[string]report.Key{
		"2":       {Job: "7", Step: "0", Task: 2},
		"batch.1": {Job: "7", Step: "batch", Task: 1},
		"8.1":     {Job: "8", Step: "0", Task: 1},
		"1 try 2": {Job: "7", Step: "0", Task: 1, Attempt: 1},
		"1 run 2": {Job: "7", Step: "0", Task: 1, Invocation: "again"},
	} {
		Equal(t, "the label", labelRuns([]report.Task{{Key: base}, {Key: other}}).of(other), want)
	}
}

func TestGist(t *testing.T) {
	for _, c := range []struct {
		name     string
		source   madeup.Source
		lastLine string
	}{
		{"healthy", healthy, "GPU busy 950 ms of 1.00 s traced (95%): 100 kernels"},
		{"a warning", madeup.Always(madeup.Starved), "judged by this task alone: The GPU waits 60%"},
		{"not converted", madeup.Failing(measure.ErrDeferred), "the trace is saved, but not yet converted"},
		{"lost", madeup.Failing(measure.ErrNoFile), "trace missing: The window was saved"},
	} {
		t.Run(c.name, func(t *testing.T) {
			lines := Gist(c.source.Report(madeup.Run(0)))
			Equal(t, "the first line", lines[0], "task 0: exit 0 after 1h00m; CPUs used 4.00 of 8; peak memory 8.00 GiB of 16.0 GiB")
			Contains(t, lines[len(lines)-1], c.lastLine)
		})
	}
}

func TestJobs(t *testing.T) {
	var out strings.Builder
	jobs := healthy.Report(madeup.Run(0), madeup.Run(1)).Jobs
	jobs[0].Traces = new(1)
	Must(t, Jobs(&out, jobs))
	Contains(t, oneLine(out.String()), "JOB CLUSTER NAME STATE STARTED TIME TASKS GPUS TRACES ENDED BY 7 test train completed 2030-01-0", "1h00m 2 2 1 exit")
}

func TestDiff(t *testing.T) {
	unsampled := madeup.Run(0)
	unsampled.Usage.PeakMemory = 0
	var out strings.Builder
	Must(t, Diff(&out, report.Compare(madeup.Always(madeup.Starved).Report(madeup.Run(0)), healthy.Report(unsampled)), false))
	Contains(t, oneLine(out.String()),
		"Only in A The GPU waits 60%",
		"GPU time, per step",
		"60.0 ms 0 s -60.0 ms -100% idle: host outside CUDA",
		"0 s 5.00 ms +5.00 ms new idle: host launching",
		"8.00 GiB unknown peak memory of a task")
}
