package main

import "github.com/NVIDIA/go-nvml/pkg/nvml"

// gpmMetrics are in the order of activityMetrics.
var gpmMetrics = []nvml.GpmMetricId{nvml.GPM_METRIC_SM_UTIL, nvml.GPM_METRIC_ANY_TENSOR_UTIL, nvml.GPM_METRIC_DRAM_BW_UTIL}

// gpm measures activity between two of NVML's GPM samples, which takes no lock.
type gpm struct {
	earlier, later nvml.GpmSample
	primed         bool
	failure        nvml.Return
}

func newGPM() *gpm {
	var g gpm
	if g.earlier, g.failure = ask("nvmlGpmSampleAlloc", nvml.GpmSampleAlloc); g.failure == nvml.SUCCESS {
		g.later, g.failure = nvml.GpmSampleAlloc()
	}
	return &g
}

func (g *gpm) read(u unit) reading {
	result := g.failure
	g.earlier, g.later = g.later, g.earlier
	switch {
	case result != nvml.SUCCESS:
	case u.Parent == "":
		result = u.card.GpmSampleGet(g.later)
	case has("nvmlGpmMigSampleGet"):
		result = u.card.GpmMigSampleGet(u.Instance, g.later)
	default:
		result = nvml.ERROR_FUNCTION_NOT_FOUND
	}
	primed := g.primed
	if g.primed = result == nvml.SUCCESS; g.primed && !primed {
		return newReading()
	}
	request := nvml.GpmMetricsGetType{NumMetrics: uint32(len(gpmMetrics)), Sample1: g.earlier, Sample2: g.later}
	for i, id := range gpmMetrics {
		request.Metrics[i].MetricId = uint32(id)
	}
	if result == nvml.SUCCESS {
		result = nvml.GpmMetricsGet(&request)
	}
	if result != nvml.SUCCESS {
		return noActivity("GPM: " + result.Error())
	}
	r := newReading()
	for i, metric := range activityMetrics {
		answer := request.Metrics[i]
		if r.put(metric, answer.Value, nvml.Return(answer.NvmlReturn)); !(answer.Value >= 0 && answer.Value < 1000) {
			delete(r.values, metric)
			r.unknown[metric] = "GPM gave no number"
		}
	}
	return r
}
