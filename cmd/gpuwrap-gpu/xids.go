package main

import (
	"math"
	"time"

	"github.com/NVIDIA/go-nvml/pkg/nvml"

	"github.com/gpuwrap/gpuwrap/internal/stored/job"
	"github.com/gpuwrap/gpuwrap/internal/system/gpu"
)

// watchXids sends each Xid, the driver's report of a GPU error, at once. It often ends the job.
func (s *sampler) watchXids(samples chan<- gpu.Sample) {
	events, result := ask("nvmlEventSetCreate", nvml.EventSetCreate)
	if result == nvml.SUCCESS {
		result = s.card.RegisterEvents(nvml.EventTypeXidCriticalError, events)
	}
	s.xidResult.Store(int32(result))
	if result == nvml.SUCCESS {
		go s.forwardXids(events, samples)
	}
}

// readXids gives a slice a count only once it has heard of an Xid, and that is the least there were.
func (s *sampler) readXids(r reading) {
	count := s.xids.Load()
	result := nvml.Return(s.xidResult.Load())
	r.put(job.XidErrors, float64(count), result)
	if s.Parent != "" && !s.isRoot && result == nvml.SUCCESS {
		delete(r.values, job.XidErrors)
		r.unknown[job.XidErrors] = "on a MIG slice, NVML tells a user only of the Xids that concern the whole card"
	}
	if count > 0 {
		r.values[job.XidErrors] = float64(count)
	}
}

func (s *sampler) forwardXids(events nvml.EventSet, samples chan<- gpu.Sample) {
	const (
		wait = 5 * time.Second
		// wholeCard is the instance of an event that concerns no single slice.
		wholeCard = math.MaxUint32
	)
	for {
		event, result := events.Wait(uint32(wait.Milliseconds()))
		switch {
		case result == nvml.ERROR_TIMEOUT:
			s.xidResult.Store(int32(nvml.SUCCESS))
		case result != nvml.SUCCESS:
			s.xidResult.Store(int32(result))
			time.Sleep(wait)
		case s.Parent == "" || event.GpuInstanceId == wholeCard || int(event.GpuInstanceId) == s.Instance:
			s.xidResult.Store(int32(nvml.SUCCESS))
			s.xids.Add(1)
			samples <- gpu.Sample{UUID: s.UUID, Xids: []int{int(event.EventData)}}
			time.Sleep(10 * time.Millisecond) // a failing GPU can send thousands
		}
	}
}
