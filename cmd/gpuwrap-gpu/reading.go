package main

import (
	"github.com/NVIDIA/go-nvml/pkg/nvml"

	"github.com/gpuwrap/gpuwrap/internal/stored/job"
)

// activityMetrics come from GPM or from DCGM.
var activityMetrics = []job.Metric{job.SMActivity, job.TensorActivity, job.DRAMActivity}

// lostReason is why nothing is known of a GPU that has fallen off the bus.
func lostReason() string { return "NVML: " + nvml.ERROR_GPU_IS_LOST.Error() }

// reading holds each metric's value, or why it has none.
type reading struct {
	values  map[job.Metric]float64
	unknown map[job.Metric]string
	// awaited holds the metrics whose first value is still to come.
	awaited map[job.Metric]string
}

func newReading() reading {
	return reading{map[job.Metric]float64{}, map[job.Metric]string{}, map[job.Metric]string{}}
}

// noActivity is a reading in which all activityMetrics are unknown.
func noActivity(reason string) reading {
	r := newReading()
	for _, metric := range activityMetrics {
		r.unknown[metric] = reason
	}
	return r
}

// put stores the outcome of one call of NVML.
func (r reading) put(metric job.Metric, value float64, result nvml.Return) {
	switch result {
	case nvml.SUCCESS:
		r.values[metric] = value
	case nvml.ERROR_NOT_SUPPORTED:
		r.unknown[metric] = "this GPU does not report it"
	case nvml.ERROR_FUNCTION_NOT_FOUND:
		r.unknown[metric] = "the driver is too old to report it"
	default:
		r.unknown[metric] = "NVML: " + result.Error()
	}
}
