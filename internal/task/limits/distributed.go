package limits

import (
	"os"
	"strconv"

	"github.com/gpuwrap/gpuwrap/internal/system/slurm"
)

var distributedVars = []string{"RANK", "WORLD_SIZE", "LOCAL_RANK", "LOCAL_WORLD_SIZE", "MASTER_ADDR", "MASTER_PORT"}

// The master's ports lie between Ray's and the kernel's ephemeral ones. They
// repeat after 1,500 job ids, or 8 steps of one job.
const (
	firstPort   = 20000
	portsPerJob = 8
	portedJobs  = 1500
)

// addDistributed sets what torch.distributed's env:// method reads.
func (p *EnvPlan) addDistributed(t Task) {
	task, master := slurm.Task{Tasks: 1, NodeTasks: 1}, "localhost"
	number := os.Getpid()
	variables := slurm.Env(t.env.Get)
	var gpus slurm.GPUs
	if t.Slurm != nil {
		task = *t.Slurm
		number, _ = strconv.Atoi(task.ID)
		gpus, _ = variables.TaskGPUs(task)
		if nodes := variables.StepNodes(task); len(nodes) > 1 {
			master = variables.FindConf().Address(nodes[0])
		}
	}
	// Programs take the local rank for the number of a GPU that they can see.
	local := task.LocalTask
	if gpus.Bound {
		local = 0
	} else if gpus.Count > 0 {
		local %= gpus.Count
	}
	step, _ := strconv.Atoi(task.Step)
	port := firstPort + number%portedJobs*portsPerJob + step%portsPerJob
	values := []string{strconv.Itoa(task.Task), strconv.Itoa(task.Tasks), strconv.Itoa(local), strconv.Itoa(task.NodeTasks), master, strconv.Itoa(port)}
	for i, name := range distributedVars {
		p.set("torch.distributed", name, values[i])
	}
}
