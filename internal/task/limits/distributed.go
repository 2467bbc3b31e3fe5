package limits

import (
	"os"
	"strconv"

	"github.com/gpuwrap/gpuwrap/internal/system/slurm"
)

// distributedVars are all that addDistributed sets.
var distributedVars = []string{"RANK", "WORLD_SIZE", "LOCAL_RANK", "LOCAL_WORLD_SIZE", "MASTER_ADDR", "MASTER_PORT"}

// The master's ports lie between Ray's and the kernel's ephemeral ones. They
// repeat after 1,500 job ids, or 8 steps of one job.
const (
	firstPort    = 20000
	portsPerJob  = 8
	jobsPerCycle = 1500
)

// addDistributed sets what torch.distributed's env:// method reads.
func (p *EnvPlan) addDistributed(t Task) {
	// Outside Slurm there is one task, and the process id stands in for the job's.
	task := slurm.Task{Tasks: 1, NodeTasks: 1}
	master := "localhost"
	jobNumber := os.Getpid()
	variables := slurm.Env(t.env.Get)
	var gpus slurm.GPUs
	if t.Slurm != nil {
		task = *t.Slurm
		jobNumber, _ = strconv.Atoi(task.ID)
		gpus, _ = variables.TaskGPUs(task)
		if nodes := variables.StepNodes(task); len(nodes) > 1 {
			master = variables.FindConf().Address(nodes[0])
		}
	}
	// Programs take the local rank for the index of a GPU that they can see.
	local := task.LocalTask
	if gpus.Bound {
		local = 0
	} else if gpus.Count > 0 {
		local %= gpus.Count
	}
	step, _ := strconv.Atoi(task.Step)
	port := firstPort + jobNumber%jobsPerCycle*portsPerJob + step%portsPerJob

	const runtime = "torch.distributed"
	p.set(runtime, "RANK", strconv.Itoa(task.Task))
	p.set(runtime, "WORLD_SIZE", strconv.Itoa(task.Tasks))
	p.set(runtime, "LOCAL_RANK", strconv.Itoa(local))
	p.set(runtime, "LOCAL_WORLD_SIZE", strconv.Itoa(task.NodeTasks))
	p.set(runtime, "MASTER_ADDR", master)
	p.set(runtime, "MASTER_PORT", strconv.Itoa(port))
}
