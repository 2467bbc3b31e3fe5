package main

import (
	"math"
	"time"

	"github.com/NVIDIA/go-nvml/pkg/nvml"

	"github.com/gpuwrap/gpuwrap/internal/system/gpu"
)

// watchXids sends each Xid, the driver's report of a GPU error, at once. It often ends the job.
func (s *sampler) watchXids(samples chan<- gpu.Sample) {
	events, result := ask("nvmlEventSetCreate", nvml.EventSetCreate)
	if result == nvml.SUCCESS {
		result = s.card.RegisterEvents(nvml.EventTypeXidCriticalError, events)
	}
	s.xidResult = result
	if result == nvml.SUCCESS {
		go s.forwardXids(events, samples)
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
		case result != nvml.SUCCESS:
			time.Sleep(wait)
		case s.Parent == "" || event.GpuInstanceId == wholeCard || int(event.GpuInstanceId) == s.Instance:
			s.xids.Add(1)
			samples <- gpu.Sample{UUID: s.UUID, Xids: []int{int(event.EventData)}}
			time.Sleep(10 * time.Millisecond) // a failing GPU can send thousands
		}
	}
}
