package main

import "github.com/NVIDIA/go-nvml/pkg/nvml"

// gpmMetrics are in the order of activityMetrics.
var gpmMetrics = []nvml.GpmMetricId{nvml.GPM_METRIC_SM_UTIL, nvml.GPM_METRIC_ANY_TENSOR_UTIL, nvml.GPM_METRIC_DRAM_BW_UTIL}

// gpm measures activity with NVML's GPU Performance Monitoring, which does not contend
// for the counters with a profiler. Each reading is the difference of two samples.
type gpm struct {
	earlier, later nvml.GpmSample
	// hasSample means that the latest sample was taken, and can be the next reading's earlier one.
	hasSample bool
	// allocation says whether the samples could be allocated.
	allocation nvml.Return
}

func newGPM() *gpm {
	var g gpm
	g.earlier, g.allocation = ask("nvmlGpmSampleAlloc", nvml.GpmSampleAlloc)
	if g.allocation == nvml.SUCCESS {
		g.later, g.allocation = nvml.GpmSampleAlloc()
	}
	return &g
}

// read returns the activity since the last call. The first call, and the first after a failure, have none.
func (g *gpm) read(u unit) reading {
	hadSample := g.hasSample
	result := g.takeSample(u)
	g.hasSample = result == nvml.SUCCESS
	switch {
	case !g.hasSample:
		return noActivity("GPM: " + result.Error())
	case !hadSample:
		return newReading()
	}
	return g.difference()
}

func (g *gpm) takeSample(u unit) nvml.Return {
	g.earlier, g.later = g.later, g.earlier
	switch {
	case g.allocation != nvml.SUCCESS:
		return g.allocation
	case u.Parent == "":
		return u.card.GpmSampleGet(g.later)
	case driverHas("nvmlGpmMigSampleGet"):
		return u.card.GpmMigSampleGet(u.Instance, g.later)
	}
	return nvml.ERROR_FUNCTION_NOT_FOUND
}

func (g *gpm) difference() reading {
	request := nvml.GpmMetricsGetType{NumMetrics: uint32(len(gpmMetrics)), Sample1: g.earlier, Sample2: g.later}
	for i, id := range gpmMetrics {
		request.Metrics[i].MetricId = uint32(id)
	}
	if result := nvml.GpmMetricsGet(&request); result != nvml.SUCCESS {
		return noActivity("GPM: " + result.Error())
	}
	r := newReading()
	for i, metric := range activityMetrics {
		answer := request.Metrics[i]
		isPlausible := answer.Value >= 0 && answer.Value < 1000 // false for NaN
		if isPlausible {
			r.put(metric, answer.Value, nvml.Return(answer.NvmlReturn))
		} else {
			r.unknown[metric] = "GPM gave no number"
		}
	}
	return r
}
