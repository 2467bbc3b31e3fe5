package report

import (
	"cmp"
	"maps"
	"slices"

	"github.com/gpuwrap/gpuwrap/internal/stored/archive"
	"github.com/gpuwrap/gpuwrap/internal/stored/job"
)

// GPU is one GPU or slice over a whole job, whichever tasks sampled it.
type GPU struct {
	Job string `json:"job"`
	// Run and RunLabel are those of the run that it served. If it served several, Run is the job.
	Run      string `json:"run"`
	RunLabel string `json:"label,omitempty"`
	Node     string `json:"node"`
	// NodeIndex is the card's number on its node, or nil.
	NodeIndex *int `json:"index"`
	// Task is the first that sampled it, and Tasks are all that were given it. Ranks are those that the traces show on it.
	Task  int   `json:"task"`
	Tasks []int `json:"tasks"`
	Ranks []int `json:"ranks,omitempty"`
	job.GPUUsage
	// WholeCard lists the metrics that include other jobs' work on the same card.
	WholeCard []job.Metric `json:"shared_metrics,omitempty"`
	// ByRun divides the figures among the job's runs, if several sampled it.
	ByRun []GPU `json:"by_run,omitempty"`
}

// countsUp holds the metrics that only grow, so that the peaks of several tasks add up.
var countsUp = []job.Metric{job.Energy, job.XidErrors, job.ECCCorrected, job.ECCUncorrected}

// samplerTerminated is what earlier releases noted when the signal that ended a job reached its sampler too.
const samplerTerminated = "the sampler ended: terminated"

// gpuUse is a GPU in the hands of one job, or of one run.
type gpuUse struct{ owner, node, uuid string }

func mergeGPUs(runs []archive.Run) []GPU {
	shares := sumGPUs(runs, archive.Run.Name)
	if !slices.ContainsFunc(shares, func(share GPU) bool { return share.Run != share.Job }) {
		return shares
	}
	byJob := map[gpuUse][]GPU{}
	for _, share := range shares {
		use := gpuUse{share.Job, share.Node, share.UUID}
		byJob[use] = append(byJob[use], share)
	}
	gpus := sumGPUs(runs, func(run archive.Run) string { return run.JobID() })
	for i, gpu := range gpus {
		if own := byJob[gpuUse{gpu.Job, gpu.Node, gpu.UUID}]; len(own) == 1 {
			gpus[i] = own[0]
		} else {
			gpus[i].RunLabel = ""
			gpus[i].ByRun = own
		}
	}
	return gpus
}

// sumGPUs has an entry for each GPU of each owner.
func sumGPUs(runs []archive.Run, ownerOf func(archive.Run) string) []GPU {
	gpus := make([]GPU, 0, len(runs))
	position := make(map[gpuUse]int, len(runs))
	for _, run := range runs {
		for _, usage := range run.GPUUsage {
			use := gpuUse{ownerOf(run), run.Manifest.Node, usage.UUID}
			at, known := position[use]
			if !known {
				at = len(gpus)
				position[use] = at
				gpus = append(gpus, newGPU(run, use.owner, usage.GPU))
			}
			if run.Termination != nil && usage.Note == samplerTerminated {
				usage.Note = ""
			}
			gpus[at].add(usage)
		}
	}
	for _, run := range runs {
		for _, given := range run.Limits.GPUs {
			if at, known := position[gpuUse{ownerOf(run), run.Manifest.Node, given.UUID}]; known {
				gpus[at].Tasks = append(gpus[at].Tasks, run.Task)
			}
		}
	}
	for i := range gpus {
		gpus[i].Tasks = sortedSet(gpus[i].Tasks)
	}
	return gpus
}

func newGPU(sampler archive.Run, owner string, gpu job.GPU) GPU {
	return GPU{
		Job: sampler.JobID(), Run: owner, RunLabel: sampler.Label, Task: sampler.Task, Tasks: []int{sampler.Task},
		Node: sampler.Manifest.Node, NodeIndex: IndexOnNode(sampler.Run, gpu), WholeCard: sharedMetrics(gpu),
		GPUUsage: job.GPUUsage{GPU: gpu, Stats: map[job.Metric]job.Stat{}, Unknown: map[job.Metric]string{}},
	}
}

func sharedMetrics(gpu job.GPU) []job.Metric {
	card := []job.Metric{
		job.Power, job.Energy, job.Temperature,
		job.PowerThrottle, job.ThermalThrottle, job.HardwareThrottle, job.ECCCorrected, job.ECCUncorrected,
	}
	switch {
	case gpu.Shared:
		return append(card, job.Utilization, job.Memory, job.SMActivity, job.TensorActivity, job.DRAMActivity, job.XidErrors)
	case gpu.Parent != "":
		return card
	}
	return nil
}

func (g *GPU) add(usage job.GPUUsage) {
	for metric, more := range usage.Stats {
		stat := g.Stats[metric]
		stat.Known += more.Known
		if stat.Known > 0 {
			stat.Mean += (more.Mean - stat.Mean) * float64(more.Known) / float64(stat.Known)
		}
		if slices.Contains(countsUp, metric) {
			stat.Peak += more.Peak
		} else {
			stat.Peak = max(stat.Peak, more.Peak)
		}
		g.Stats[metric] = stat
	}
	g.Lost = g.Lost || usage.Lost
	maps.Copy(g.Unknown, usage.Unknown)
	g.Xids = append(g.Xids, usage.Xids...)
	slices.Sort(g.Xids)
	g.Xids = slices.Compact(g.Xids)
	g.ActivityFrom = cmp.Or(g.ActivityFrom, usage.ActivityFrom)
	// A task that became the GPU's sampler just before it ended has no figures, and its note on that would mislead.
	if len(usage.Stats) > 0 || len(g.Stats) == 0 {
		g.Note = cmp.Or(usage.Note, g.Note)
	}
}
