package report

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/gpuwrap/gpuwrap/internal/base/text"
	"github.com/gpuwrap/gpuwrap/internal/base/units"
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

// figure words a metric. One that covers other jobs' work too is marked.
func (g GPU) figure(metric job.Metric, words func(job.Stat) string) string {
	stat, known := g.Stats[metric]
	switch {
	case !known:
		return unknown
	case slices.Contains(g.WholeCard, metric):
		return words(stat) + "*"
	}
	return words(stat)
}

var gpuHeadings = []string{"TASK", "NODE", "GPU", ">LOAD", ">SM", ">TENSOR", ">PEAK MEMORY", ">POWER", ">ENERGY"}

func (g GPU) cells() []string {
	mean := func(unit string) func(job.Stat) string {
		return func(s job.Stat) string { return fmt.Sprintf("%.0f%s", s.Mean, unit) }
	}
	return []string{
		strconv.Itoa(g.Task), g.Node, cmp.Or(strings.TrimPrefix(g.Name, "NVIDIA "), g.Label()),
		g.figure(job.Utilization, mean("%")), g.figure(job.SMActivity, mean("%")), g.figure(job.TensorActivity, mean("%")),
		g.figure(job.Memory, func(s job.Stat) string { return units.Size(int64(s.Peak)) + " of " + units.Size(g.MemoryBytes) }),
		g.figure(job.Power, mean(" W")), g.figure(job.Energy, func(s job.Stat) string { return energy(s.Peak) }),
	}
}

func energy(joules float64) string {
	if joules < 3.6e6 {
		return fmt.Sprintf("%.3g Wh", joules/3600)
	}
	return fmt.Sprintf("%.1f kWh", joules/3.6e6)
}

// gpuRemarks gives each reason for a missing figure once.
func (r *Report) gpuRemarks() (remarks []string) {
	shown := map[job.Metric]string{
		job.Utilization: "load", job.SMActivity: "SM", job.TensorActivity: "tensor", job.Memory: "memory", job.Power: "power", job.Energy: "energy",
	}
	missing := map[string][]string{}
	for _, gpu := range r.GPUs {
		for _, metric := range job.Metrics {
			if reason := gpu.Unknown[metric]; reason != "" && shown[metric] != "" && !slices.Contains(missing[reason], shown[metric]) {
				missing[reason] = append(missing[reason], shown[metric])
			}
		}
		if gpu.Note != "" {
			remarks = append(remarks, "Sampling: "+gpu.Note)
		}
		if len(gpu.WholeCard) > 0 {
			remarks = append(remarks, "* The whole card's, which other jobs share")
		}
	}
	for reason, metrics := range missing {
		remarks = append(remarks, fmt.Sprintf("Unknown or partly so (%s): %s", strings.Join(metrics, ", "), reason))
	}
	slices.Sort(remarks)
	return slices.Compact(remarks)
}

func (r *Report) gpuLines() []string {
	if len(r.GPUs) == 0 {
		return nil
	}
	t := text.NewTable(slices.Clone(gpuHeadings)...)
	shown := firstRows(r.GPUs, maxRows, r.isNamed)
	for _, gpu := range shown {
		t.Add(gpu.cells()...)
	}
	lines := withRest(t.Lines(), len(r.GPUs)-len(shown))
	remarks := r.gpuRemarks()
	for _, remark := range remarks[:min(len(remarks), maxRows)] {
		lines = append(lines, text.Printable(remark))
	}
	return lines
}

func (r *Report) isNamed(gpu GPU) bool {
	return slices.ContainsFunc(r.Findings, func(f Finding) bool { return f.GPU == gpu.Label() })
}
