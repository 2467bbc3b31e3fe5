package findings

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/base/text"
	"github.com/gpuwrap/gpuwrap/internal/base/units"
	"github.com/gpuwrap/gpuwrap/internal/stored/job"
)

// A run must be this long before its usage says anything about the next one.
const (
	longEnoughToJudge = 10 * time.Second
	longEnoughToIdle  = 3 * time.Second
)

// GPU is one GPU's usage over a job.
type GPU struct {
	job.GPUUsage
	Node string
	Task int
}

func (g GPU) finding(id, severity string, cost time.Duration) Finding {
	return Finding{ID: id, Severity: severity, Rank: g.Task, Node: g.Node, GPU: g.Label(), CostNS: int64(cost)}
}

func (g GPU) String() string { return g.Label() + " on " + g.Node }

func runFinding(run *job.Run, id, severity string, cost time.Duration) Finding {
	return Finding{ID: id, Severity: severity, Rank: run.Task, Node: run.Manifest.Node, CostNS: int64(cost)}
}

func each[T any](subjects []T, noun string, rule func(T) (Finding, bool)) []Finding {
	var hits []Finding
	for _, subject := range subjects {
		if f, hit := rule(subject); hit {
			hits = append(hits, f)
		}
	}
	return worst(hits, noun)
}

func fromUsage(e Evidence, traced []Finding) []Finding {
	explained := slices.ContainsFunc(traced, func(f Finding) bool { return f.Severity == Warning })
	loads := map[[2]string]job.Stat{}
	for _, gpu := range e.GPUs {
		if load, known := gpu.Load(); known {
			loads[[2]string{gpu.Node, gpu.UUID}] = load
		}
	}
	pools := memoryPools(e.Runs)
	crowded := slices.ContainsFunc(pools, (*pool).sharesCPUs)
	return slices.Concat(
		each(pools, "memory limit", outOfMemory),
		each(e.GPUs, "GPU", gpuErrors),
		each(e.GPUs, "GPU", throttling),
		each(e.GPUs, "GPU", func(gpu GPU) (Finding, bool) { return idleGPU(gpu, e.Workers, explained) }),
		each(e.Runs, "task", func(run *job.Run) (Finding, bool) { return tooFewCPUs(run, loads, explained) }),
		everywhere(e.Runs, "task", func(run *job.Run) (Finding, bool) {
			f, hit := tooManyCPUs(run)
			return f, hit && !crowded
		}),
		each(pools, "memory limit", nearMemoryLimit),
		everywhere(pools, "memory limit", tooMuchMemory),
		each(e.Runs, "task", foreignProcesses),
		each(e.Runs, "task", noCounters),
	)
}

// everywhere is for advice to ask for less, which one hungry task makes wrong.
func everywhere[T any](subjects []T, noun string, rule func(T) (Finding, bool)) []Finding {
	if slices.ContainsFunc(subjects, func(subject T) bool { _, hit := rule(subject); return !hit }) {
		return nil
	}
	return each(subjects, noun, rule)
}

func gpuErrors(gpu GPU) (Finding, bool) {
	uncorrected := gpu.Stats[job.ECCUncorrected]
	var faults []string
	for _, xid := range gpu.Xids {
		faults = append(faults, fmt.Sprint("Xid ", xid))
	}
	if uncorrected.Peak > 0 {
		faults = append(faults, units.Plural(int64(uncorrected.Peak), "uncorrected ECC error"))
	}
	f := gpu.finding("gpu-errors", Warning, max(gpu.Stats[job.XidErrors].Known, uncorrected.Known))
	f.Summary = fmt.Sprintf("%s reported errors, so its results are in doubt.", gpu)
	f.Evidence = "NVML reported " + strings.Join(faults, ", ") + "."
	f.Fix = fmt.Sprintf("Run again with --exclude=%s, and tell the admins.", text.ShellWord(gpu.Node))
	// NVIDIA's catalogue gives these as faults of the program.
	if uncorrected.Peak == 0 && !slices.ContainsFunc(gpu.Xids, func(xid int) bool { return !slices.Contains([]int{13, 31, 43, 45}, xid) }) {
		f.Fix = "These usually mean a bad memory access or a killed process, not bad hardware. Run the program under compute-sanitizer."
	}
	return f, len(faults) > 0
}

func throttling(gpu GPU) (Finding, bool) {
	for _, kind := range []struct {
		metric               job.Metric
		least                float64
		severity, cause, fix string
	}{
		{job.ThermalThrottle, 5, Warning, "heat", "Tell the admins, as the node's cooling is at fault. Meanwhile use --exclude=" + text.ShellWord(gpu.Node) + "."},
		{job.HardwareThrottle, 5, Warning, "a hardware slowdown", "Tell the admins, as the node's power supply is at fault. Meanwhile use --exclude=" + text.ShellWord(gpu.Node) + "."},
		{job.PowerThrottle, 50, Note, "its power cap", "That is usual under full load. If the cap is below the card's rating, ask the admins."},
	} {
		if stat := gpu.Stats[kind.metric]; stat.Mean >= kind.least {
			throttled := time.Duration(stat.Mean / 100 * float64(stat.Known))
			f := gpu.finding("throttling", kind.severity, throttled/2)
			f.Summary = fmt.Sprintf("%s was slowed by %s for %.0f%% of the time.", gpu, kind.cause, stat.Mean)
			f.Evidence, f.Fix = fmt.Sprintf("Its clocks were held down for %s; the cost takes them as halved.", units.Duration(throttled)), kind.fix
			if heat, known := gpu.Stats[job.Temperature]; known {
				f.Evidence += fmt.Sprintf(" It reached %.0f °C.", heat.Peak)
			}
			return f, true
		}
	}
	return Finding{}, false
}

// idleGPU leaves a GPU that worked a little to the traces, which say why.
func idleGPU(gpu GPU, workers []*Worker, explained bool) (Finding, bool) {
	load, known := gpu.Load()
	if !known || load.Mean >= 10 || load.Known < longEnoughToIdle {
		return Finding{}, false
	}
	// Work can fall between samples.
	traced := slices.ContainsFunc(workers, func(w *Worker) bool {
		return w.Node == gpu.Node && (w.GPU.UUID == "" || gpu.Parent != "" || strings.HasSuffix(gpu.UUID, w.GPU.UUID))
	})
	f := gpu.finding("idle-gpu", Warning, time.Duration((1-load.Mean/100)*float64(load.Known)))
	f.Evidence = fmt.Sprintf("Over %s its load was %.0f%% on average, and %.0f%% at most.", units.Duration(load.Known), load.Mean, load.Peak)
	if load.Peak < 1 && !traced {
		f.Summary = fmt.Sprintf("%s did no work.", gpu)
		f.Fix = "Check that the program puts work on every GPU (one process for each, as with torchrun), or ask for fewer with --gres=gpu:N."
		return f, true
	}
	f.Summary = fmt.Sprintf("%s was idle for most of the job.", gpu)
	f.Fix = "Move the phases that need no GPU to a job without one, or ask for a smaller GPU or a MIG slice."
	return f, !explained && load.Known >= time.Minute
}

func cpusUsed(run *job.Run) float64 { return float64(run.Usage.CPU) / float64(max(run.Elapsed(), 1)) }

// tooFewCPUs needs a waiting GPU as well: a host thread spins even when it only waits.
func tooFewCPUs(run *job.Run, loads map[[2]string]job.Stat, explained bool) (Finding, bool) {
	load, known := 0.0, false
	for _, gpu := range run.Limits.GPUs {
		if stat, sampled := loads[[2]string{run.Manifest.Node, gpu.UUID}]; sampled {
			load, known = max(load, stat.Mean), true
		}
	}
	f := runFinding(run, "too-few-cpus", Warning, time.Duration((1-load/100)*float64(run.Elapsed())/2))
	if explained || run.Limits.CPUs <= len(run.Limits.GPUs) {
		f.Severity = Note
	}
	f.Summary = "The task's CPUs were all busy while its GPU was not."
	f.Evidence = fmt.Sprintf("It used %.1f of %s, and the GPU's load was %.0f%%. The cost is what twice the CPUs could win.", cpusUsed(run), units.Plural(run.Limits.CPUs, "CPU"), load)
	f.Fix = fmt.Sprintf("Next time use --cpus-per-task=%d, with as many loader workers.", max(2*run.Limits.CPUs, 4))
	return f, known && load >= 1 && load < 70 && run.Elapsed() >= longEnoughToJudge && cpusUsed(run) >= 0.9*float64(run.Limits.CPUs)
}

// showsTheJobsNeeds is false for a launcher, whose work runs elsewhere.
func showsTheJobsNeeds(run *job.Run) bool {
	program, _, _ := strings.Cut(run.Program, " ")
	return run.Manifest.Cluster != job.LocalCluster && succeeded(run) && run.Elapsed() >= longEnoughToJudge &&
		!slices.Contains([]string{"srun", "mpirun", "mpiexec"}, program)
}

func tooManyCPUs(run *job.Run) (Finding, bool) {
	enough := int(math.Ceil(2*cpusUsed(run))) + len(run.Limits.GPUs)
	f := runFinding(run, "too-many-cpus", Note, 0)
	f.Summary = "The job used few of its CPUs."
	f.Evidence = fmt.Sprintf("Task %d used %.1f of %d on average.", run.Task, cpusUsed(run), run.Limits.CPUs)
	f.Fix = fmt.Sprintf("Next time use --cpus-per-task=%d, and the job may start sooner.", max(enough, 1))
	return f, showsTheJobsNeeds(run) && run.Limits.CPUs >= 4 && 2*enough < run.Limits.CPUs
}

func succeeded(run *job.Run) bool { return run.Exit != nil && run.Exit.Code == 0 }

func foreignProcesses(run *job.Run) (Finding, bool) {
	foreign, when := run.Manifest.Foreign, "when it began"
	for _, gpu := range run.GPUUsage {
		if count := int(gpu.Stats[job.ForeignProcesses].Peak); count > foreign.Processes && !gpu.Shared {
			foreign, when = job.Foreign{Processes: count, MemoryBytes: int64(gpu.Stats[job.ForeignMemory].Peak)}, "while it ran"
		}
	}
	f := runFinding(run, "foreign-processes", Note, 0)
	f.Summary = fmt.Sprintf("Processes that are not the job's (%d) held %s of its GPUs' memory on %s.", foreign.Processes, units.Size(foreign.MemoryBytes), f.Node)
	f.Evidence = "NVML listed them " + when + ". The GPUs' figures include their work."
	f.Fix = "Tell the admins, who can end them."
	return f, foreign.Processes > 0
}

func noCounters(run *job.Run) (Finding, bool) {
	if run.Tracing == nil || run.Tracing.Counters == nil || run.Tracing.Counters.Obstacle == "" {
		return Finding{}, false
	}
	use := run.Tracing.Counters
	what, cure := use.Obstacle.Explain()
	f := runFinding(run, "no-counters", Note, 0)
	f.Summary, f.Evidence, f.Fix = "The trace has no GPU counters, as "+what+".", cmp.Or(use.Detail, string(use.Obstacle))+".", cure
	if use.Collected {
		f.Summary = "Later windows have no GPU counters, as " + what + "."
	}
	return f, true
}
