package limits

import (
	"os"
	"strconv"

	"github.com/gpuwrap/gpuwrap/internal/system/launcher"
	"github.com/gpuwrap/gpuwrap/internal/system/slurm"
)

// distributedVars are all that addDistributed sets.
var distributedVars = []string{"RANK", "WORLD_SIZE", "LOCAL_RANK", "LOCAL_WORLD_SIZE", "MASTER_ADDR", "MASTER_PORT"}

// torchrunVars would have a program look for the store of a torchrun that is not there.
var torchrunVars = []string{"TORCHELASTIC_RUN_ID", "TORCHELASTIC_USE_AGENT_STORE", "GROUP_RANK", "GROUP_WORLD_SIZE"}

// The master's ports lie between Ray's and the kernel's ephemeral ones. They
// repeat after 1,500 job ids, or 8 steps of one job.
const (
	firstPort    = 20000
	portsPerJob  = 8
	jobsPerCycle = 1500
)

// addDistributed sets what torch.distributed's env:// method reads.
func (p *EnvPlan) addDistributed(t Task) {
	task := t.Who
	master := "localhost"
	variables := slurm.Env(t.env.Get)
	var gpus slurm.GPUs
	if t.Slurm != nil {
		gpus, _ = variables.TaskGPUs(task)
		if nodes := variables.StepNodes(task); len(nodes) > 1 {
			master = variables.FindConf().Address(nodes[0])
		}
	}
	// Programs take the local rank for the index of a GPU that they can see.
	local := task.LocalTask
	switch {
	case gpus.Bound && task.Launched != nil:
		local = task.Launched.LocalRank % gpus.Count
	case gpus.Bound:
		local = 0
	case gpus.Count > 0:
		local %= gpus.Count
	}
	// These values are there without the user's having asked.
	switch {
	case launcher.HasInherited(t.Kernel.procfs(), os.Getpid(), p.Env):
		p.Env = p.Env.Without(distributedVars...).Without(torchrunVars...)
	case t.hasItsLaunchersRank():
		p.Env = p.Env.Without("RANK", "WORLD_SIZE", "LOCAL_RANK")
	case t.PyxisMisnamesGPU():
		p.Env = p.Env.Without("LOCAL_RANK")
	}

	const runtime = "torch.distributed"
	p.set(runtime, "RANK", strconv.Itoa(task.Task))
	p.set(runtime, "WORLD_SIZE", strconv.Itoa(task.Tasks))
	p.set(runtime, "LOCAL_RANK", strconv.Itoa(local))
	p.set(runtime, "LOCAL_WORLD_SIZE", strconv.Itoa(task.NodeTasks))
	p.set(runtime, "MASTER_ADDR", master)
	p.set(runtime, "MASTER_PORT", strconv.Itoa(t.masterPort()))
}

func (t Task) masterPort() int {
	// Outside Slurm, a process id stands in for the job's.
	jobNumber := os.Getpid()
	step, _ := strconv.Atoi(t.Who.Step)
	if launched := t.Who.Launched; launched != nil {
		jobNumber = int(launched.Launch / portsPerJob)
		step = int(launched.Launch % portsPerJob)
	}
	if t.Slurm != nil {
		jobNumber, _ = strconv.Atoi(t.Slurm.ID)
	}
	return firstPort + jobNumber%jobsPerCycle*portsPerJob + step%portsPerJob
}

// hasItsLaunchersRank is true for a rank of MPI's whose RANK is the one that pyxis gave mpirun.
func (t Task) hasItsLaunchersRank() bool {
	isOfMPI := t.Who.Launched != nil && t.Who.Launched.Launcher == launcher.MPI
	return isOfMPI && t.env.Get("PYTORCH_VERSION") != "" && t.env.Get("RANK") == t.env.Get("SLURM_PROCID")
}

// PyxisMisnamesGPU reports whether LOCAL_RANK is pyxis's, and the index of no GPU that the task can see.
// In an image that has PYTORCH_VERSION, pyxis copies SLURM_LOCALID to it, however the GPUs are bound.
func (t Task) PyxisMisnamesGPU() bool {
	variables := slurm.Env(t.env.Get)
	local, isSet := variables.Number("LOCAL_RANK")
	isOfPyxis := isSet && t.env.Get("PYTORCH_VERSION") != "" && t.env.Get("LOCAL_RANK") == t.env.Get("SLURM_LOCALID")
	return isOfPyxis && t.Who.Launched == nil && t.GPUs > 0 && local >= t.GPUs
}
