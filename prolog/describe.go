package prolog

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"

	"github.com/gpuwrap/gpuwrap/internal/base/subprocess"
	"github.com/gpuwrap/gpuwrap/internal/base/units"
	"github.com/gpuwrap/gpuwrap/internal/node/upkeep"
	"github.com/gpuwrap/gpuwrap/internal/stored/archive"
	"github.com/gpuwrap/gpuwrap/internal/stored/job"
	"github.com/gpuwrap/gpuwrap/internal/system/cgroup"
	"github.com/gpuwrap/gpuwrap/internal/system/gpu"
	"github.com/gpuwrap/gpuwrap/internal/system/slurm"
)

// describe makes the job's manifest, with the lease that it should get.
func describe(ctx context.Context, hook upkeep.Hook) job.Manifest {
	manifest := archive.NewManifest(job.ByProlog, hook.Job.Job)
	manifest.User = hook.Job.User
	manifest.UID = hook.Job.UID
	manifest.GID = hook.Job.GID
	manifest.BootID = hook.Node.Proc.BootID()
	manifest.Cgroup = jobCgroup(hook.Job.ID)
	manifest.SlurmConf = hook.Node.Slurm.Path()

	given, err := hook.Env.JobGPUs()
	if err != nil {
		hook.Node.Warn(err)
	}
	if given.Count > 0 {
		describeGPUs(ctx, hook, given, &manifest)
	}
	return manifest
}

// jobCgroup is "" except under PrologFlags=RunInJob, as only then does the job have a cgroup yet.
func jobCgroup(jobID string) string {
	groups, err := cgroup.Self("/")
	if err != nil {
		return ""
	}
	if place := groups.Memory.SlurmPlace(); place.MayBeIn(jobID) {
		return place.JobPath
	}
	return ""
}

func describeGPUs(ctx context.Context, hook upkeep.Hook, given slurm.GPUs, manifest *job.Manifest) {
	node := hook.Node
	// A hook cannot tell shards from a whole GPU, so the node's setup decides.
	gres := node.Slurm.GRES(node.Name)
	given.Shared = given.Shared || gres.Sharing
	manifest.GPUs = gpu.Allocated(given)

	// Without PrologFlags=Alloc, the Prolog of a job on several nodes can be told of another node's GPUs.
	nodes, _ := slurm.ExpandList(hook.Job.NodeList)
	numbersAreCertain := len(nodes) <= 1 || node.Slurm.PrologAtAlloc()
	manifest.Exclusive = !given.Shared && numbersAreCertain

	devices, err := node.ListGPUs(gpu.Wanting(ctx, gpu.WantedOf(manifest.GPUs, gres)))
	// The driver's own list may come with an error.
	if err == nil || len(devices) > 0 {
		manifest.GPUNote = gpu.Identify(manifest.GPUs, devices, gres)
	}
	if err != nil {
		manifest.GPUNote = explain(node, err)
	}
	if slices.ContainsFunc(manifest.GPUs, func(g job.GPU) bool { return g.UUID == "" }) {
		node.Warn(errors.New("GPUs are recorded without UUIDs: " + manifest.GPUNote))
	} else if err != nil {
		node.Warn(errors.New("GPUs are not checked for other processes, nor metered: " + manifest.GPUNote))
	}
	readMeters(manifest, devices)
	manifest.Foreign = findForeign(node.Log, manifest.GPUs, devices)
	manifest.Counters = planLease(hook, devices)
}

func explain(node upkeep.Node, err error) string {
	if errors.Is(err, subprocess.ErrNoAnswer) && !gpu.HasPersistenceDaemon(filepath.Dir(string(node.Proc))) {
		return err.Error() + "; nvidia-persistenced is not running, and " + gpu.SlowStart
	}
	return err.Error()
}

// readMeters notes the energy and the ECC errors of each of the job's cards so far.
func readMeters(manifest *job.Manifest, devices []gpu.Device) {
	manifest.StartEnergy = map[string]float64{}
	manifest.StartECC = map[string]int{}
	for _, g := range manifest.GPUs {
		card := g.Physical()
		if joules, known := gpu.EnergyOf(devices, card); known {
			manifest.StartEnergy[card] = joules
		}
		if count, known := gpu.ECCOf(devices, card); known {
			manifest.StartECC[card] = count
		}
	}
}

// findForeign counts and logs the processes that other jobs left on GPUs which should be this job's alone.
func findForeign(log upkeep.Log, own []job.GPU, devices []gpu.Device) job.Foreign {
	pids := map[int]bool{}
	var bytes int64
	for _, unit := range gpu.Units(devices) {
		if !slices.ContainsFunc(own, func(g job.GPU) bool { return g.UUID == unit.UUID && !g.Shared }) {
			continue
		}
		for _, process := range unit.Processes {
			if !process.IsMPSServer() {
				pids[process.PID] = true
				bytes += process.MemoryBytes
			}
		}
	}
	if len(pids) > 0 {
		log.Warn(fmt.Errorf("its GPUs are not empty: processes %v hold %s", slices.Sorted(maps.Keys(pids)), units.Size(bytes)))
	}
	return job.Foreign{Processes: len(pids), MemoryBytes: bytes}
}
