package findings_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/analysis/findings"
	"github.com/gpuwrap/gpuwrap/internal/analysis/measure"
	"github.com/gpuwrap/gpuwrap/internal/base/units"
	"github.com/gpuwrap/gpuwrap/internal/stored/archive"
	"github.com/gpuwrap/gpuwrap/internal/stored/job"
	. "github.com/gpuwrap/gpuwrap/test/expect"
	"github.com/gpuwrap/gpuwrap/test/testbed"
	"github.com/gpuwrap/gpuwrap/test/traces/madeup"
)

// usageFindings judges runs without their traces.
func usageFindings(runs ...archive.Run) []findings.Finding {
	for _, run := range runs {
		if run.Tracing != nil {
			run.Tracing.Windows = nil
		}
	}
	return madeup.Always(madeup.Healthy).Report(runs...).Findings
}

func setMetric(metric job.Metric, value float64) func(*job.Run) {
	return func(r *job.Run) { r.GPUUsage[0].Stats[metric] = madeup.Steady(value) }
}

func TestUsageRules(t *testing.T) {
	for _, c := range []struct {
		name, id, severity, fix string
		change                  func(*job.Run)
	}{
		{"an OOM kill", "out-of-memory", findings.Warning, "--mem=32G", func(r *job.Run) {
			r.Usage.OOMKills = new(int64(1))
			r.Exit.Code = 137
		}},
		{"a high peak", "near-memory-limit", findings.Note, "--mem=20G", func(r *job.Run) { r.Usage.PeakMemory = 15 * units.GiB }},
		{"a low peak", "too-much-memory", findings.Note, "--mem=4G", func(r *job.Run) { r.Usage.PeakMemory = 2 * units.GiB }},
		{"a tiny peak", "too-much-memory", findings.Note, "--mem=1100M", func(r *job.Run) { r.Usage.PeakMemory = units.MiB }},
		{"one CPU of eight", "too-many-cpus", findings.Note, "--cpus-per-task=3", func(r *job.Run) { r.Usage.CPU = time.Hour }},
		{"busy CPUs and a waiting GPU", "too-few-cpus", findings.Warning, "--cpus-per-task=16", func(r *job.Run) {
			r.Usage.CPU = 8 * time.Hour
			setMetric(job.Utilization, 30)(r)
		}},
		{"no load", "idle-gpu", findings.Warning, "--gres=gpu:N", setMetric(job.Utilization, 0)},
		{"little load", "idle-gpu", findings.Warning, "MIG slice", setMetric(job.Utilization, 4)},
		{"heat", "throttling", findings.Warning, "cooling", setMetric(job.ThermalThrottle, 40)},
		{"a hardware slowdown", "throttling", findings.Warning, "power supply", setMetric(job.HardwareThrottle, 40)},
		{"the power cap", "throttling", findings.Note, "usual", setMetric(job.PowerThrottle, 90)},
		{"an ECC error", "gpu-errors", findings.Warning, "--exclude=n0", setMetric(job.ECCUncorrected, 1)},
		{"a hardware Xid", "gpu-errors", findings.Warning, "--exclude=n0", func(r *job.Run) { r.GPUUsage[0].Xids = []int{13, 79} }},
		{"a program's Xid", "gpu-errors", findings.Warning, "compute-sanitizer", func(r *job.Run) { r.GPUUsage[0].Xids = []int{31} }},
		{"strangers at the start", "foreign-processes", findings.Note, "admins", func(r *job.Run) { r.Manifest.Foreign.Processes = 2 }},
		{"strangers later", "foreign-processes", findings.Note, "admins", setMetric(job.ForeignProcesses, 1)},
		{"counters refused", "no-counters", findings.Note, "Turing", func(r *job.Run) {
			r.Tracing.Counters = &job.CounterUse{Obstacle: job.Unsupported}
		}},
	} {
		t.Run(c.name, func(t *testing.T) {
			run := madeup.Run(0)
			c.change(run.Run)
			found := usageFindings(run)
			if len(found) != 1 {
				t.Fatalf("found %+v, want only %s", found, c.id)
			}
			Equal(t, "the id", found[0].ID, c.id)
			Equal(t, "the severity", found[0].Severity, c.severity)
			Contains(t, found[0].Fix, c.fix)
		})
	}
}

func TestUsageThatIsNoFinding(t *testing.T) {
	for name, change := range map[string]func(*job.Run){
		"a healthy run":   func(*job.Run) {},
		"an unknown load": func(r *job.Run) { clear(r.GPUUsage[0].Stats) },
		"an unknown peak": func(r *job.Run) { r.Usage.PeakMemory = 0 },
		"a launcher's idle CPUs": func(r *job.Run) {
			r.Program = "mpirun"
			r.Usage.CPU = 0
		},
	} {
		t.Run(name, func(t *testing.T) {
			run := madeup.Run(0)
			change(run.Run)
			Equal(t, "the number of findings", len(usageFindings(run)), 0)
		})
	}
}

func TestAFailedRunsSpareMemoryIsNoFinding(t *testing.T) {
	run := madeup.Run(0)
	run.Exit.Code = 1
	run.Usage.PeakMemory = units.GiB
	found := usageFindings(run)
	Equal(t, "the number of findings", len(found), 1)
	Equal(t, "the only one", found[0].ID, "failed")
}

func TestOneBusyTaskSilencesAdviceToAskForLess(t *testing.T) {
	idle := madeup.Run(0)
	idle.Usage = job.Usage{CPU: time.Minute, PeakMemory: units.GiB}
	Equal(t, "the findings of the idle task", len(usageFindings(idle)), 2)
	Equal(t, "the findings of both", len(usageFindings(idle, madeup.Run(1))), 0)
}

func TestRunsThatGoOnAtOnceAddUp(t *testing.T) {
	for gap, want := range map[time.Duration]int{0: 0, 2 * time.Hour: 2} {
		var runs []archive.Run
		for i := range 8 {
			run := madeup.Run(0)
			run.StartedAt = madeup.Start.Add(time.Duration(i) * gap)
			run.Exit.At = run.StartedAt.Add(time.Hour)
			run.Usage = job.Usage{CPU: time.Hour, PeakMemory: 1700 * units.MiB}
			runs = append(runs, run)
		}
		Equal(t, fmt.Sprint("advice to ask for less, with runs ", gap, " apart"), len(usageFindings(runs...)), want)
	}
}

func TestAGPUDidNoWorkOnlyIfNoTraceShowsAny(t *testing.T) {
	for _, c := range []struct{ name, tracedUUID, want string }{
		{"its work is traced", "0", "was idle for most of the job"},
		{"the trace names no GPU", "", "was idle for most of the job"},
		{"another GPU's work is traced", "1", "did no work"},
	} {
		t.Run(c.name, func(t *testing.T) {
			run := madeup.Run(0)
			setMetric(job.Utilization, 0)(run.Run)
			summary := madeup.Healthy()
			summary.GPUs[0].UUID = c.tracedUUID
			Contains(t, madeup.Always(func() *measure.Summary { return summary }).Report(run).Verdict, c.want)
		})
	}
}

func TestWarningsComeFirstAndCostliestFirst(t *testing.T) {
	run := madeup.Run(0)
	setMetric(job.ThermalThrottle, 10)(run.Run)
	run.Usage.PeakMemory = 15 * units.GiB
	r := madeup.Always(madeup.Starved).Report(run)
	Equal(t, "the findings", testbed.Findings(r), "input-starved throttling near-memory-limit")
}
