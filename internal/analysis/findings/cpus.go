package findings

import (
	"fmt"
	"math"

	"github.com/gpuwrap/gpuwrap/internal/base/units"
	"github.com/gpuwrap/gpuwrap/internal/stored/job"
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

// findTooFewCPUs needs a waiting GPU as well as busy CPUs, because a host thread spins even when it only waits.
func findTooFewCPUs(run *job.Run, loads gpuLoads, explained bool) *Finding {
	load, known := loads.busiest(run)
	gpuWaits := known && load >= 1 && load < 70
	cpusAreBusy := cpusUsed(run) >= 0.9*float64(run.Limits.CPUs)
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
	f.Fix = fmt.Sprintf("Next time use --cpus-per-task=%d, with as many loader workers.", max(2*run.Limits.CPUs, 4))
	return f
}

func findTooManyCPUs(run *job.Run) *Finding {
	enough := int(math.Ceil(2*cpusUsed(run))) + len(run.Limits.GPUs)
	if !showsTheJobsNeeds(run) || run.Limits.CPUs < 4 || 2*enough >= run.Limits.CPUs {
		return nil
	}
	f := tooManyCPUs.onRun(run, Note)
	f.Summary = "The job used few of its CPUs."
	f.Evidence = fmt.Sprintf("Task %d used %.1f of %d on average.", run.Task, cpusUsed(run), run.Limits.CPUs)
	f.Fix = fmt.Sprintf("Next time use --cpus-per-task=%d, and the job may start sooner.", max(enough, 1))
	return f
}
