package main

import (
	"os"
	"runtime"

	"github.com/NVIDIA/go-nvml/pkg/nvml"

	"github.com/gpuwrap/gpuwrap/internal/stored/job"
	"github.com/gpuwrap/gpuwrap/internal/system/gpu"
)

// nodeECCEvery is how many of the node's samples pass between two counts of ECC errors, which take 2 ms each.
const nodeECCEvery = 15

// watchNode samples GPUs for the node's sampler. That runs beside every job, so it leaves
// out DCGM, the list of processes and the energy meter, which the hooks read anyway.
func watchNode(uuids []string, out output) error {
	runtime.GOMAXPROCS(1) // it shares the node sampler's small budget
	return keepSampling(uuids, out, routine{gpu.NodeInterval, newNodeSamplers, (*sampler).sampleForNode})
}

// newNodeSamplers asks for the activity only of slices, which have no other measure of their load.
func newNodeSamplers(units []unit) (samplers []*sampler) {
	for _, u := range units {
		s := &sampler{unit: u, isRoot: os.Geteuid() == 0}
		switch {
		case u.Parent == "":
			s.activity = func(unit) reading { return newReading() }
		case u.GPM:
			s.activity = newGPM().read
			s.activitySource = "gpm"
		default:
			s.activity = func(unit) reading { return noActivity("before Hopper, NVML has no load for a MIG slice") }
		}
		samplers = append(samplers, s)
	}
	return samplers
}

// sampleForNode gives the card's own count of ECC errors, since helpers come and go during a job.
func (s *sampler) sampleForNode() gpu.Sample {
	r := s.readCheapMetrics()
	// Such an error usually comes with an Xid.
	if s.ticks%nodeECCEvery == 0 || r.values[job.XidErrors] != s.xidsAtECC {
		s.xidsAtECC = r.values[job.XidErrors]
		s.meters = newReading()
		s.readECC(job.ECCUncorrected, nvml.MEMORY_ERROR_TYPE_UNCORRECTED)
	}
	return s.finish(r)
}
