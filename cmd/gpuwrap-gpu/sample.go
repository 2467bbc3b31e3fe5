package main

import (
	"maps"
	"sync/atomic"

	"github.com/NVIDIA/go-nvml/pkg/nvml"

	"github.com/gpuwrap/gpuwrap/internal/stored/job"
	"github.com/gpuwrap/gpuwrap/internal/system/gpu"
)

// slowEvery is how many samples pass between the calls that take milliseconds: those for energy and ECC.
const slowEvery = 10

// sampler reads one unit. A slice's power, heat and ECC errors are its whole card's.
type sampler struct {
	unit
	// activity reads the activityMetrics from activitySource, which is "gpm" or "dcgm".
	activity       func(unit) reading
	activitySource string
	ticks          int
	// meters holds the metrics that only count up, less what they stood at in meterStarts.
	meters      reading
	meterStarts map[job.Metric]float64
	// lastUnknown holds the last sample's reasons for unknown metrics. A reason is sent only when it is new.
	lastUnknown map[job.Metric]string
	// xids counts the driver's error reports, unless xidResult says why they cannot be watched.
	xids      atomic.Int64
	xidResult atomic.Int32
	// isRoot means that NVML also tells of the Xids that concern a single slice.
	isRoot bool
	// xidsAtECC is how many Xids there had been when the node's sampler last counted ECC errors.
	xidsAtECC float64
}

func (s *sampler) sample() gpu.Sample {
	r := s.readCheapMetrics()
	s.readMeters(r.values[job.Power])
	sample := s.finish(r)
	sample.Processes = s.processes()
	return sample
}

// readCheapMetrics makes the calls that take microseconds.
func (s *sampler) readCheapMetrics() reading {
	r := newReading()
	if s.Parent != "" {
		r.unknown[job.Utilization] = gpu.NoSliceUtilization
	} else {
		rates, result := ask("nvmlDeviceGetUtilizationRates", s.handle.GetUtilizationRates)
		r.put(job.Utilization, float64(rates.Gpu), result)
	}
	s.readMemory(r)
	milliwatts, result := ask("nvmlDeviceGetPowerUsage", s.card.GetPowerUsage)
	r.put(job.Power, float64(milliwatts)/1000, result)
	celsius, result := ask("nvmlDeviceGetTemperature", func() (uint32, nvml.Return) {
		return s.card.GetTemperature(nvml.TEMPERATURE_GPU)
	})
	r.put(job.Temperature, float64(celsius), result)
	s.readThrottling(r)
	s.readXids(r)
	return r
}

// finish adds the meters and the activity to a reading.
func (s *sampler) finish(r reading) gpu.Sample {
	for _, more := range []reading{s.meters, s.activity(s.unit)} {
		maps.Copy(r.values, more.values)
		maps.Copy(r.unknown, more.unknown)
		maps.Copy(r.awaited, more.awaited)
	}

	sample := gpu.Sample{UUID: s.UUID, Values: r.values, Unknown: maps.Clone(r.unknown), Awaited: r.awaited}
	sample.Lost = r.unknown[job.Memory] == lostReason()
	maps.DeleteFunc(sample.Unknown, func(metric job.Metric, reason string) bool { return s.lastUnknown[metric] == reason })
	for _, metric := range activityMetrics {
		if _, known := r.values[metric]; known {
			sample.ActivityFrom = s.activitySource
		}
	}
	s.lastUnknown = r.unknown
	s.ticks++
	return sample
}

// readMemory prefers the call that leaves out what the driver reserves.
func (s *sampler) readMemory(r reading) {
	if memory, result := ask("nvmlDeviceGetMemoryInfo_v2", s.handle.GetMemoryInfo_v2); result == nvml.SUCCESS {
		r.put(job.Memory, float64(memory.Used), result)
		return
	}
	memory, result := ask("nvmlDeviceGetMemoryInfo", s.handle.GetMemoryInfo)
	r.put(job.Memory, float64(memory.Used), result)
}

// readThrottling gives each kind of throttling as 100 or 0, so that its mean is a percentage of the time.
func (s *sampler) readThrottling(r reading) {
	reasons, result := ask("nvmlDeviceGetCurrentClocksEventReasons", s.card.GetCurrentClocksEventReasons)
	if result == nvml.ERROR_FUNCTION_NOT_FOUND {
		reasons, result = ask("nvmlDeviceGetCurrentClocksThrottleReasons", s.card.GetCurrentClocksThrottleReasons)
	}
	// The bits of nvml.h's nvmlClocksEventReasons.
	const (
		powerCap     = 0x4
		slowdown     = 0x8
		softwareHeat = 0x20
		hardwareHeat = 0x40
		powerBrake   = 0x80
	)
	if reasons&hardwareHeat != 0 {
		reasons &^= slowdown // heat sets this bit too
	}
	for metric, mask := range map[job.Metric]uint64{
		job.PowerThrottle: powerCap, job.ThermalThrottle: softwareHeat | hardwareHeat, job.HardwareThrottle: slowdown | powerBrake,
	} {
		r.put(metric, float64(100*min(reasons&mask, 1)), result)
	}
}

// readMeters reads energy and ECC errors at every slowEvery-th call. In between, it estimates the energy from the power.
func (s *sampler) readMeters(watts float64) {
	if s.ticks%slowEvery != 0 {
		if _, known := s.meters.values[job.Energy]; known {
			s.meters.values[job.Energy] += watts * sampleInterval.Seconds()
		}
		return
	}
	s.meters = newReading()
	joules, result := s.energy()
	s.meters.put(job.Energy, joules, result)
	s.readECC(job.ECCCorrected, nvml.MEMORY_ERROR_TYPE_CORRECTED)
	s.readECC(job.ECCUncorrected, nvml.MEMORY_ERROR_TYPE_UNCORRECTED)
	if s.meterStarts == nil {
		s.meterStarts = map[job.Metric]float64{}
	}
	for metric, value := range s.meters.values {
		if _, known := s.meterStarts[metric]; !known {
			s.meterStarts[metric] = value
		}
		s.meters.values[metric] = max(value-s.meterStarts[metric], 0)
	}
}

func (s *sampler) readECC(metric job.Metric, kind nvml.MemoryErrorType) {
	count, result := s.eccErrors(kind)
	s.meters.put(metric, float64(count), result)
}
