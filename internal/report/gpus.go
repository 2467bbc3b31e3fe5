package report

import (
	"cmp"
	"maps"
	"slices"

	"github.com/gpuwrap/gpuwrap/internal/archive"
	"github.com/gpuwrap/gpuwrap/internal/job"
)

// GPU is one GPU or slice over a whole job, whichever tasks sampled it.
type GPU struct {
	Job  string `json:"job"`
	Node string `json:"node"`
	// Task is the first that sampled it.
	Task int `json:"task"`
	job.GPUUsage
	// WholeCard lists the metrics that other jobs' work counts toward.
	WholeCard []job.Metric `json:"shared_metrics,omitempty"`
}

// countsUp holds the metrics whose peak is a total.
var countsUp = []job.Metric{job.Energy, job.XidErrors, job.ECCCorrected, job.ECCUncorrected}

func mergeGPUs(runs []archive.Run) []GPU {
	gpus := []GPU{}
	position := map[[3]string]int{}
	for _, run := range runs {
		for _, usage := range run.GPUUsage {
			key := [3]string{run.JobID(), run.Manifest.Node, usage.UUID}
			if _, known := position[key]; !known {
				position[key] = len(gpus)
				gpus = append(gpus, GPU{run.JobID(), run.Manifest.Node, run.Task,
					job.GPUUsage{GPU: usage.GPU, Stats: map[job.Metric]job.Stat{}, Unknown: map[job.Metric]string{}}, sharedMetrics(usage.GPU)})
			}
			gpus[position[key]].add(usage)
		}
	}
	return gpus
}

func sharedMetrics(gpu job.GPU) []job.Metric {
	card := []job.Metric{job.Power, job.Energy, job.Temperature, job.PowerThrottle, job.ThermalThrottle, job.HardwareThrottle, job.ECCCorrected, job.ECCUncorrected}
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
		if stat.Known += more.Known; stat.Known > 0 {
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
	g.Xids = slices.Compact(slices.Sorted(slices.Values(append(g.Xids, usage.Xids...))))
	g.ActivityFrom = cmp.Or(g.ActivityFrom, usage.ActivityFrom)
	// A task that took over for its last moment has nothing to explain.
	if len(usage.Stats) > 0 || len(g.Stats) == 0 {
		g.Note = cmp.Or(usage.Note, g.Note)
	}
}
