package findings

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/base/text"
	"github.com/gpuwrap/gpuwrap/internal/base/units"
	"github.com/gpuwrap/gpuwrap/internal/stored/job"
)

// longEnoughToIdle is how long a GPU must be sampled before it can be called idle.
const longEnoughToIdle = 3 * time.Second

// GPU is one GPU's usage over a job.
type GPU struct {
	job.GPUUsage
	Node string
	Task int
}

func (g GPU) place() string { return g.Label() + " on " + g.Node }

// onGPU starts a finding about one GPU.
func (k kind) onGPU(gpu GPU, severity string, cost time.Duration) *Finding {
	f := k.on(gpu.Task, gpu.Node, severity)
	f.GPU = gpu.Label()
	f.CostNS = int64(cost)
	return f
}

// programXids are those that NVIDIA's catalogue gives as faults of the program.
var programXids = []int{13, 31, 43, 45}

func findGPUErrors(gpu GPU) *Finding {
	uncorrected := gpu.Stats[job.ECCUncorrected]
	var faults []string
	blameHardware := false
	for _, xid := range gpu.Xids {
		faults = append(faults, fmt.Sprint("Xid ", xid))
		blameHardware = blameHardware || !slices.Contains(programXids, xid)
	}
	if uncorrected.Peak > 0 {
		faults = append(faults, units.Plural(int64(uncorrected.Peak), "uncorrected ECC error"))
		blameHardware = true
	}
	if gpu.Lost {
		faults = append(faults, "that the GPU is lost (NVML_ERROR_GPU_IS_LOST)")
		blameHardware = true
	}
	if len(faults) == 0 {
		return nil
	}
	f := gpuErrors.onGPU(gpu, Warning, max(gpu.Stats[job.XidErrors].Known, uncorrected.Known))
	f.Summary = gpu.place() + " reported errors, so its results are in doubt."
	if gpu.Lost {
		f.Summary = gpu.place() + " was lost: it has fallen off the bus, or is otherwise out of the driver's reach."
	}
	f.Evidence = "NVML reported " + strings.Join(faults, ", ") + "."
	f.Fix = "These usually mean a bad memory access or a killed process, not bad hardware. Run the program under compute-sanitizer."
	if blameHardware {
		f.Fix = fmt.Sprintf("Run again with --exclude=%s, and tell the admins.", text.ShellWord(gpu.Node))
	}
	return f
}

// findLostGPUs covers what the GPUs' usage cannot: a GPU that was lost before it could be sampled.
func findLostGPUs(e Evidence) []Finding {
	if slices.ContainsFunc(e.GPUs, func(gpu GPU) bool { return gpu.Lost }) {
		return nil
	}
	var lost []GPU
	seen := map[string]bool{}
	for _, run := range e.Runs {
		for _, one := range run.Limits.GPUs {
			gpu := GPU{GPUUsage: job.GPUUsage{GPU: one}, Node: run.Manifest.Node, Task: run.Task}
			if one.Lost && !seen[gpu.place()] {
				seen[gpu.place()] = true
				lost = append(lost, gpu)
			}
		}
	}
	return worstOf(lost, "GPU", findGPUErrors)
}

// throttles lists the reasons for lowered clocks, gravest first.
var throttles = []struct {
	metric       job.Metric
	leastPercent float64
	cause        string
	// faultyPart is the part of the node that is to blame, if any.
	faultyPart string
}{
	{job.ThermalThrottle, 5, "heat", "cooling"},
	{job.HardwareThrottle, 5, "a hardware slowdown", "power supply"},
	{job.PowerThrottle, 50, "its power cap", ""},
}

func findThrottling(gpu GPU) *Finding {
	for _, throttle := range throttles {
		stat := gpu.Stats[throttle.metric]
		if stat.Mean < throttle.leastPercent {
			continue
		}
		throttled := time.Duration(stat.Mean / 100 * float64(stat.Known))
		f := throttling.onGPU(gpu, Note, throttled/2)
		f.Summary = fmt.Sprintf("%s was slowed by %s for %.0f%% of the time.", gpu.place(), throttle.cause, stat.Mean)
		f.Evidence = fmt.Sprintf("Its clocks were held down for %s; the cost assumes that they were halved.", units.Duration(throttled))
		if heat, known := gpu.Stats[job.Temperature]; known {
			f.Evidence += fmt.Sprintf(" It reached %.0f °C.", heat.Peak)
		}
		f.Fix = "That is usual under full load. If the cap is below the card's rating, ask the admins."
		if throttle.faultyPart != "" {
			f.Severity = Warning
			f.Fix = fmt.Sprintf("Tell the admins, as the node's %s is at fault. Meanwhile use --exclude=%s.",
				throttle.faultyPart, text.ShellWord(gpu.Node))
		}
		return f
	}
	return nil
}

// tracedGPUs holds, for each node, the distinct UUIDs of the GPUs on which a trace shows work.
// A node has only a few, however many jobs ran on it.
type tracedGPUs map[string][]string

func tracedGPUsOf(workers []*Worker) tracedGPUs {
	traced := tracedGPUs{}
	for _, w := range workers {
		if !slices.Contains(traced[w.Node], w.GPU.UUID) {
			traced[w.Node] = append(traced[w.Node], w.GPU.UUID)
		}
	}
	return traced
}

// mayInclude reports whether a trace may show work on a GPU. A trace gives a UUID without NVML's
// prefix, or none at all, and it cannot be matched with a MIG slice's.
func (t tracedGPUs) mayInclude(gpu GPU) bool {
	isSlice := gpu.Parent != ""
	return slices.ContainsFunc(t[gpu.Node], func(uuid string) bool { return isSlice || strings.HasSuffix(gpu.UUID, uuid) })
}

// findIdleGPU says nothing of a GPU that worked a little, if the traces have explained why.
func findIdleGPU(gpu GPU, traced tracedGPUs, explained bool) *Finding {
	load, known := gpu.Load()
	if !known || gpu.Lost || load.Mean >= 10 || load.Known < longEnoughToIdle {
		return nil
	}
	// Work can fall between samples, so the traces must show none either.
	didNoWork := load.Peak < 1 && !traced.mayInclude(gpu)
	if !didNoWork && (explained || load.Known < time.Minute) {
		return nil
	}
	f := idleGPU.onGPU(gpu, Warning, time.Duration((1-load.Mean/100)*float64(load.Known)))
	f.Evidence = fmt.Sprintf("Over %s its load was %.0f%% on average, and %.0f%% at most.", units.Duration(load.Known), load.Mean, load.Peak)
	if didNoWork {
		f.Summary = gpu.place() + " did no work."
		f.Fix = "Check that the program puts work on every GPU (one process for each, as with torchrun), or ask for fewer with --gres=gpu:N."
	} else {
		f.Summary = gpu.place() + " was idle for most of the job."
		f.Fix = "Move the phases that need no GPU to a job without one, or ask for a smaller GPU or a MIG slice."
	}
	return f
}

func findForeignProcesses(run *job.Run) *Finding {
	foreign := run.Manifest.Foreign
	when := "when the job began"
	for _, gpu := range run.GPUUsage {
		count := int(gpu.Stats[job.ForeignProcesses].Peak)
		if count > foreign.Processes && !gpu.Shared {
			foreign = job.Foreign{Processes: count, MemoryBytes: int64(gpu.Stats[job.ForeignMemory].Peak)}
			when = "while the job ran"
		}
	}
	if foreign.Processes <= 0 {
		return nil
	}
	f := foreignProcesses.onRun(run, Note)
	processes := "1 process"
	if foreign.Processes > 1 {
		processes = fmt.Sprint(foreign.Processes, " processes")
	}
	f.Summary = fmt.Sprintf("%s from outside the job held %s of memory on its GPUs on %s.", processes, units.Size(foreign.MemoryBytes), f.Node)
	f.Evidence = "NVML listed them " + when + ". The GPUs' figures include their work."
	f.Fix = "Tell the admins, who can end them."
	return f
}
