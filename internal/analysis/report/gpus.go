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
	Job  string `json:"job"`
	Node string `json:"node"`
	// Task is the first that sampled it.
	Task int `json:"task"`
	job.GPUUsage
	// WholeCard lists the metrics that include other jobs' work on the same card.
	WholeCard []job.Metric `json:"shared_metrics,omitempty"`
}

// countsUp holds the metrics that only grow, so that the peaks of several tasks add up.
var countsUp = []job.Metric{job.Energy, job.XidErrors, job.ECCCorrected, job.ECCUncorrected}

func mergeGPUs(runs []archive.Run) []GPU {
	gpus := make([]GPU, 0, len(runs))
	type identity struct{ job, node, uuid string }
	position := make(map[identity]int, len(runs))
	for _, run := range runs {
		for _, usage := range run.GPUUsage {
			id := identity{run.JobID(), run.Manifest.Node, usage.UUID}
			at, known := position[id]
			if !known {
				at = len(gpus)
				position[id] = at
				empty := job.GPUUsage{GPU: usage.GPU, Stats: map[job.Metric]job.Stat{}, Unknown: map[job.Metric]string{}}
				gpus = append(gpus, GPU{Job: id.job, Node: id.node, Task: run.Task, GPUUsage: empty, WholeCard: sharedMetrics(usage.GPU)})
			}
			gpus[at].add(usage)
		}
	}
	return gpus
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
