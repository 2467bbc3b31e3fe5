package findings

import (
	"fmt"
	"math"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/analysis/code"
	"github.com/gpuwrap/gpuwrap/internal/base/units"
	"github.com/gpuwrap/gpuwrap/internal/stored/job"
	"github.com/gpuwrap/gpuwrap/internal/stored/stacks"
)

type nodeAndUUID struct{ node, uuid string }

// gpuLoads holds the mean load of each sampled GPU, in percent.
type gpuLoads map[nodeAndUUID]float64

func loadsOf(gpus []GPU) gpuLoads {
	loads := gpuLoads{}
	for _, gpu := range gpus {
		if load, known := gpu.Load(); known {
			loads[nodeAndUUID{gpu.Node, gpu.UUID}] = load.Mean
		}
	}
	return loads
}

// busiest returns the highest load among a run's GPUs.
func (l gpuLoads) busiest(run *job.Run) (highest float64, known bool) {
	for _, gpu := range run.Limits.GPUs {
		if load, sampled := l[nodeAndUUID{run.Manifest.Node, gpu.UUID}]; sampled {
			highest = max(highest, load)
			known = true
		}
	}
	return highest, known
}

func cpusUsed(run *job.Run) float64 { return float64(run.Usage.CPU) / float64(max(run.Elapsed(), 1)) }

// findBusyCPUs gives the finding too-few-cpus, with the line that took most of the CPUs' time if one did.
func findBusyCPUs(e Evidence, loads gpuLoads, explained bool) []Finding {
	return worstWithStacks(e.Runs, "task", e.Files, together, func(run *job.Run, files Files) *Finding {
		f := findTooFewCPUs(run, loads, explained)
		if f != nil {
			nameBusiestLine(f, files.Stacks(run))
		}
		return f
	})
}

func nameBusiestLine(f *Finding, recording *stacks.Recording) {
	if recording == nil {
		return
	}
	var busiest code.Line
	var running time.Duration
	for _, line := range code.Read(recording).Profile().Lines {
		running += line.Running
		// A thread spins as it waits for the GPU or for other ranks, and more CPUs do nothing for that.
		if line.IsOwn() && line.Running > busiest.Running && line.Wait == "" && !isSyncCall(line) {
			busiest = line
		}
	}
	if busiest.Running == 0 || 5*busiest.Running < 2*running {
		return
	}
	f.Where = &busiest.Frame
	f.Call = busiest.Call
	f.Evidence += fmt.Sprintf(" Of the time in which Python's threads ran, %s was at %s.",
		percent(float64(busiest.Running)/float64(running)), describeLine(busiest))
	f.Fix += " Or make that line cheaper."
}

// findTooFewCPUs needs a waiting GPU as well as busy CPUs, because a host thread spins even when it only waits.
func findTooFewCPUs(run *job.Run, loads gpuLoads, explained bool) *Finding {
	load, known := loads.busiest(run)
	gpuWaits := known && load >= 1 && load < 70
	cpusAreBusy := run.Limits.CPUs > 0 && cpusUsed(run) >= 0.9*float64(run.Limits.CPUs)
	if !gpuWaits || !cpusAreBusy || run.Elapsed() < longEnoughToJudge {
		return nil
	}
	f := tooFewCPUs.onRun(run, Warning)
	if explained || run.Limits.CPUs <= len(run.Limits.GPUs) {
		f.Severity = Note
	}
	f.CostNS = int64((1 - load/100) * float64(run.Elapsed()) / 2)
	f.Summary = "The task's CPUs were all busy while its GPU was not."
	f.Evidence = fmt.Sprintf("It used %.1f of %s, and the GPU's load was %.0f%%. The cost is the time that twice as many CPUs could save.",
		cpusUsed(run), units.Plural(run.Limits.CPUs, "CPU"), load)
	users := "threads"
	if runsPython(run) {
		users = "loader workers"
	}
	f.Fix = fmt.Sprintf("Next time use --cpus-per-task=%d, with as many %s.", max(2*run.Limits.CPUs, 4), users)
	return f
}

func findTooManyCPUs(run *job.Run) *Finding {
	enough := int(math.Ceil(2*cpusUsed(run))) + len(run.Limits.GPUs)
	if !showsTheJobsNeeds(run) || run.HasUnknownCPU() || run.Limits.CPUs < 4 || 2*enough >= run.Limits.CPUs {
		return nil
	}
	f := tooManyCPUs.onRun(run, Note)
	f.Summary = "The job used few of its CPUs."
	f.Evidence = fmt.Sprintf("Task %d used %.1f of %d on average.", run.Task, cpusUsed(run), run.Limits.CPUs)
	f.Fix = fmt.Sprintf("Next time use --cpus-per-task=%d, and the job may start sooner.", max(enough, 1))
	return f
}
