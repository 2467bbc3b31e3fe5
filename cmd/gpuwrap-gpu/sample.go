package main

import (
	"maps"
	"math"
	"sync/atomic"
	"time"

	"github.com/NVIDIA/go-nvml/pkg/nvml"

	"github.com/gpuwrap/gpuwrap/internal/stored/job"
	"github.com/gpuwrap/gpuwrap/internal/system/gpu"
)

// slowEvery spaces out the calls that take milliseconds: energy and ECC.
const slowEvery = 10

// activityMetrics come from GPM or from DCGM.
var activityMetrics = []job.Metric{job.SMActivity, job.TensorActivity, job.DRAMActivity}

// reading holds each metric's value, or why it has none.
type reading struct {
	values  map[job.Metric]float64
	unknown map[job.Metric]string
}

func newReading() reading { return reading{map[job.Metric]float64{}, map[job.Metric]string{}} }

func noActivity(reason string) reading {
	r := newReading()
	for _, metric := range activityMetrics {
		r.unknown[metric] = reason
	}
	return r
}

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

// sampler reads one unit. A slice's power, heat and errors are its whole card's.
type sampler struct {
	unit
	activity func(unit) reading
	from     string
	ticks    int
	// meters holds the latest of what counts up, and bases what it began at.
	meters    reading
	bases     map[job.Metric]float64
	told      map[job.Metric]string
	xids      atomic.Int64
	xidResult nvml.Return
}

func (s *sampler) sample() gpu.Sample {
	r := newReading()
	if s.Parent != "" {
		r.unknown[job.Utilization] = "MIG slices have no utilisation figure"
	} else {
		rates, result := ask("nvmlDeviceGetUtilizationRates", s.handle.GetUtilizationRates)
		r.put(job.Utilization, float64(rates.Gpu), result)
	}
	s.readMemory(r)
	milliwatts, result := ask("nvmlDeviceGetPowerUsage", s.card.GetPowerUsage)
	r.put(job.Power, float64(milliwatts)/1000, result)
	celsius, result := ask("nvmlDeviceGetTemperature", func() (uint32, nvml.Return) { return s.card.GetTemperature(nvml.TEMPERATURE_GPU) })
	r.put(job.Temperature, float64(celsius), result)
	s.readThrottling(r)
	r.put(job.XidErrors, float64(s.xids.Load()), s.xidResult)
	s.readMeters(r.values[job.Power])
	for _, more := range []reading{s.meters, s.activity(s.unit)} {
		maps.Copy(r.values, more.values)
		maps.Copy(r.unknown, more.unknown)
	}

	sample := gpu.Sample{UUID: s.UUID, Values: r.values, Unknown: maps.Clone(r.unknown)}
	maps.DeleteFunc(sample.Unknown, func(metric job.Metric, reason string) bool { return s.told[metric] == reason })
	if _, known := r.values[job.SMActivity]; known {
		sample.ActivityFrom = s.from
	}
	sample.Processes = s.processes()
	s.told, s.ticks = r.unknown, s.ticks+1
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

func (s *sampler) readThrottling(r reading) {
	reasons, result := ask("nvmlDeviceGetCurrentClocksEventReasons", s.card.GetCurrentClocksEventReasons)
	if result == nvml.ERROR_FUNCTION_NOT_FOUND {
		reasons, result = ask("nvmlDeviceGetCurrentClocksThrottleReasons", s.card.GetCurrentClocksThrottleReasons)
	}
	const powerCap, slowdown, softwareHeat, hardwareHeat, powerBrake = 0x4, 0x8, 0x20, 0x40, 0x80
	if reasons&hardwareHeat != 0 {
		reasons &^= slowdown // which heat sets too
	}
	for metric, mask := range map[job.Metric]uint64{
		job.PowerThrottle: powerCap, job.ThermalThrottle: softwareHeat | hardwareHeat, job.HardwareThrottle: slowdown | powerBrake,
	} {
		r.put(metric, float64(100*min(reasons&mask, 1)), result)
	}
}

// readMeters carries the energy forward by the power between its slow readings.
func (s *sampler) readMeters(watts float64) {
	if s.ticks%slowEvery != 0 {
		if _, known := s.meters.values[job.Energy]; known {
			s.meters.values[job.Energy] += watts * sampleInterval.Seconds()
		}
		return
	}
	if s.meters = newReading(); s.bases == nil {
		s.bases = map[job.Metric]float64{}
	}
	joules, result := s.energy()
	s.meters.put(job.Energy, joules, result)
	for metric, kind := range map[job.Metric]nvml.MemoryErrorType{
		job.ECCCorrected: nvml.MEMORY_ERROR_TYPE_CORRECTED, job.ECCUncorrected: nvml.MEMORY_ERROR_TYPE_UNCORRECTED,
	} {
		count, result := ask("nvmlDeviceGetTotalEccErrors", func() (uint64, nvml.Return) { return s.card.GetTotalEccErrors(kind, nvml.VOLATILE_ECC) })
		s.meters.put(metric, float64(count), result)
	}
	for metric, value := range s.meters.values {
		if _, known := s.bases[metric]; !known {
			s.bases[metric] = value
		}
		s.meters.values[metric] = max(value-s.bases[metric], 0)
	}
}

// watchXids reports each Xid at once, since it often ends the job.
func (s *sampler) watchXids(samples chan<- gpu.Sample) {
	var events nvml.EventSet
	if events, s.xidResult = ask("nvmlEventSetCreate", nvml.EventSetCreate); s.xidResult == nvml.SUCCESS {
		s.xidResult = s.card.RegisterEvents(nvml.EventTypeXidCriticalError, events)
	}
	if s.xidResult != nvml.SUCCESS {
		return
	}
	go func() {
		const anyInstance, waitMS = math.MaxUint32, 5000
		for {
			switch event, result := events.Wait(waitMS); {
			case result == nvml.ERROR_TIMEOUT:
			case result != nvml.SUCCESS:
				time.Sleep(waitMS * time.Millisecond)
			case s.Parent == "" || event.GpuInstanceId == anyInstance || int(event.GpuInstanceId) == s.Instance:
				s.xids.Add(1)
				samples <- gpu.Sample{UUID: s.UUID, Xids: []int{int(event.EventData)}}
				time.Sleep(10 * time.Millisecond) // a failing GPU can send thousands
			}
		}
	}()
}
