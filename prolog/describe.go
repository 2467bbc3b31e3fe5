package prolog

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/gpuwrap/gpuwrap/internal/base/units"
	"github.com/gpuwrap/gpuwrap/internal/node/upkeep"
	"github.com/gpuwrap/gpuwrap/internal/stored/job"
	"github.com/gpuwrap/gpuwrap/internal/system/cgroup"
	"github.com/gpuwrap/gpuwrap/internal/system/gpu"
	"github.com/gpuwrap/gpuwrap/internal/system/proc"
	"github.com/gpuwrap/gpuwrap/internal/system/slurm"
)

func describe(call upkeep.Hook, node upkeep.Node) job.Manifest {
	manifest := job.NewManifest(job.ByProlog, call.Job)
	manifest.User, manifest.UID, manifest.GID, manifest.BootID = call.User, call.UID, call.GID, proc.Host.BootID()
	// Only under PrologFlags=RunInJob does the job have a cgroup yet.
	if groups, err := cgroup.Self("/"); err == nil {
		if id, path := groups.Memory.SlurmJob(); id == call.ID {
			manifest.Cgroup = path
		}
	}
	given, err := call.Env.JobGPUs()
	if err != nil {
		call.Warn(err)
	}
	if given.Count == 0 {
		return manifest
	}
	// A hook cannot tell shards from a whole GPU, so the node's setup decides.
	gres := node.Slurm.GRES(call.Node)
	given.Shared = given.Shared || gres.Sharing
	nodes, _ := slurm.ExpandList(call.NodeList)
	manifest.GPUs = gpu.Allocated(given)
	manifest.Exclusive = !given.Shared && (len(nodes) <= 1 || node.Slurm.PrologAtAlloc())

	devices, err := upkeep.ListGPUs(gpu.InventoryTimeout)
	if err != nil {
		manifest.GPUNote = err.Error()
	} else {
		manifest.GPUNote = gpu.Identify(manifest.GPUs, devices, gres)
	}
	if manifest.GPUNote != "" {
		call.Warn(errors.New("GPUs are recorded without UUIDs: " + manifest.GPUNote))
	}
	inspect(call, &manifest, devices)
	manifest.Counters = planLease(call, devices)
	return manifest
}

// inspect reads the energy meters, and looks for what other jobs left on the GPUs.
func inspect(call upkeep.Hook, manifest *job.Manifest, devices []gpu.Device) {
	manifest.StartEnergy = map[string]float64{}
	foreign := map[int]bool{}
	for _, own := range manifest.GPUs {
		for _, device := range devices {
			if device.UUID == own.Physical() && device.Energy != nil {
				manifest.StartEnergy[device.UUID] = *device.Energy
			}
		}
		for _, unit := range gpu.Units(devices) {
			for _, process := range unit.Processes {
				if unit.UUID == own.UUID && !own.Shared && !process.IsMPSServer() {
					foreign[process.PID] = true
					manifest.Foreign.MemoryBytes += process.MemoryBytes
				}
			}
		}
	}
	if manifest.Foreign.Processes = len(foreign); len(foreign) > 0 {
		call.Warn(fmt.Errorf("its GPUs are not empty: processes %v hold %s", slices.Sorted(maps.Keys(foreign)), units.Size(manifest.Foreign.MemoryBytes)))
	}
}
