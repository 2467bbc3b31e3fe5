package slurm

import (
	"testing"

	. "github.com/gpuwrap/gpuwrap/test/expect"
)

func envOf(assignments string) Env { return Getenv(assignments) }

// taskOf reads a task of job 9, which has 72, 72 and 36 CPUs on n1 to n3.
func taskOf(t *testing.T, variables string) (Env, Task) {
	t.Helper()
	env := envOf("SLURM_JOB_ID=9 SLURM_JOB_NODELIST=n[1-3] SLURM_JOB_CPUS_PER_NODE=72(x2),36 " + variables)
	task, inJob := env.ReadTask()
	Equal(t, "in a job", inJob, true)
	return env, task
}

func TestReadTask(t *testing.T) {
	for _, c := range []struct {
		name, variables                  string
		step                             string
		task, tasks, nodeIndex, nodeCPUs int
	}{
		{name: "salloc's shell", step: StepShell, tasks: 1, nodeIndex: -1},
		{
			name: "a batch script", variables: "SLURMD_NODENAME=n1 SLURM_PROCID=0 SLURM_NTASKS=8",
			step: StepBatch, tasks: 1, nodeCPUs: 72,
		},
		{
			name: "the interactive step", variables: "SLURMD_NODENAME=n1 SLURM_STEP_ID=4294967290",
			step: StepInteractive, tasks: 1, nodeCPUs: 72,
		},
		{
			name: "a step", variables: "SLURMD_NODENAME=n3 SLURM_STEP_ID=2 SLURM_PROCID=5 SLURM_STEP_NUM_TASKS=6 SLURM_NTASKS=8",
			step: "2", task: 5, tasks: 6, nodeIndex: 2, nodeCPUs: 36,
		},
		{
			name:      "malformed variables",
			variables: "SLURMD_NODENAME=n2 SLURM_STEP_ID=0 SLURM_PROCID=5 SLURM_NTASKS=x SLURM_JOB_CPUS_PER_NODE=? SLURM_JOB_NODELIST=n[1-",
			step:      "0", task: 5, tasks: 6, nodeIndex: -1,
		},
	} {
		t.Run(c.name, func(t *testing.T) {
			_, task := taskOf(t, c.variables)
			Equal(t, "the step", task.Step, c.step)
			Equal(t, "the task", task.Task, c.task)
			Equal(t, "the step's tasks", task.Tasks, c.tasks)
			Equal(t, "the node's position", task.NodeIndex, c.nodeIndex)
			Equal(t, "the node's CPUs", task.NodeCPUs, c.nodeCPUs)
		})
	}
}

func TestAnArrayElementKnowsItsPlace(t *testing.T) {
	_, task := taskOf(t, "SLURM_ARRAY_JOB_ID=7 SLURM_ARRAY_TASK_ID=30 SLURM_ARRAY_TASK_MIN=10 SLURM_ARRAY_TASK_STEP=5")
	Equal(t, "the array", task.ArrayJob, "7")
	Equal(t, "the element", task.ArrayTask, "30")
	Equal(t, "its position", task.ArrayPosition, 4)
}

func TestAPathIsNoJobID(t *testing.T) {
	_, inJob := envOf("SLURM_JOB_ID=../9").ReadTask()
	Equal(t, "in a job", inJob, false)
}

func TestReadHook(t *testing.T) {
	hook, err := envOf("SLURM_JOBID=9 SLURM_JOB_USER=alice SLURM_UID=7001").ReadHook()
	Must(t, err)
	Equal(t, "the job", hook.ID, "9")
	Equal(t, "the user", hook.User, "alice")
	Equal(t, "the uid", hook.UID, 7001)
	Equal(t, "a gid that is not given", hook.GID, -1)

	_, err = envOf("SLURM_JOB_UID=7001").ReadHook()
	Fails(t, err, "SLURM_JOB_ID")
	_, err = envOf("SLURM_JOB_ID=9 SLURM_JOB_UID=-1").ReadHook()
	Fails(t, err, "SLURM_JOB_UID")
}

func TestTaskNodes(t *testing.T) {
	const step = "SLURMD_NODENAME=n2 SLURM_STEP_ID=0 SLURM_STEP_NODELIST=n[1-2] SLURM_NODEID=1 "
	const threeTasks = step + "SLURM_STEP_NUM_TASKS=3 SLURM_STEP_TASKS_PER_NODE=2,1 "
	for _, c := range []struct {
		name, variables string
		want            []string
	}{
		{"a batch script", "SLURMD_NODENAME=n1", []string{"n1"}},
		{"a task on each node", step + "SLURM_STEP_NUM_TASKS=2 SLURM_PROCID=1", []string{"n1", "n2"}},
		{"in blocks", threeTasks + "SLURM_PROCID=2", []string{"n1", "n1", "n2"}},
		{"cyclic", threeTasks + "SLURM_PROCID=1 SLURM_DISTRIBUTION=cyclic", []string{"", "n2", ""}},
		{"counts beyond the tasks", threeTasks + "SLURM_PROCID=2 SLURM_STEP_TASKS_PER_NODE=2,9", []string{"n1", "n1", "n2"}},
	} {
		t.Run(c.name, func(t *testing.T) {
			env, task := taskOf(t, c.variables)
			sameList(t, "the nodes", env.TaskNodes(task), c.want)
		})
	}
}

func TestTaskGPUs(t *testing.T) {
	for _, c := range []struct {
		name, variables string
		want            GPUs
	}{
		{"a batch script", "SLURM_JOB_GPUS=0,1", GPUs{Count: 2, Positions: []int{0, 1}}},
		{"a step ignores the batch node's", "SLURM_JOB_GPUS=0,1 SLURM_STEP_ID=0", GPUs{}},
		{"only a count", "SLURM_STEP_ID=0 SLURM_GPUS_ON_NODE=2", GPUs{Count: 2}},
		{"one of the step's", "SLURM_STEP_ID=0 SLURM_GPUS_ON_NODE=2 SLURM_STEP_GPUS=1", GPUs{Count: 1, Positions: []int{1}, Bound: true}},
		{"shards", "SLURM_JOB_GPUS=0 SLURM_SHARDS_ON_NODE=2", GPUs{Count: 1, Positions: []int{0}, Shared: true}},
		{
			"a whole GPU and a MIG slice", "SLURM_STEP_ID=0 SLURM_STEP_GPUS=0,3 CUDA_VISIBLE_DEVICES=0,MIG-a",
			GPUs{Count: 2, Positions: []int{0, 3}, UUIDs: []string{"", "MIG-a"}},
		},
	} {
		t.Run(c.name, func(t *testing.T) {
			env, task := taskOf(t, "SLURMD_NODENAME=n1 "+c.variables)
			gpus, err := env.TaskGPUs(task)
			Must(t, err)
			Equal(t, "the count", gpus.Count, c.want.Count)
			sameList(t, "the positions", gpus.Positions, c.want.Positions)
			sameList(t, "the UUIDs", gpus.UUIDs, c.want.UUIDs)
			Equal(t, "bound", gpus.Bound, c.want.Bound)
			Equal(t, "shared", gpus.Shared, c.want.Shared)
		})
	}
}

func TestIncredibleGPUsAreAnError(t *testing.T) {
	_, err := envOf("SLURM_JOB_GPUS=first").JobGPUs()
	Fails(t, err, "SLURM_JOB_GPUS", `"first"`)
	_, err = envOf("SLURM_GPUS_ON_NODE=5000").JobGPUs()
	Fails(t, err, "5000 GPUs")
}

func TestReadGrant(t *testing.T) {
	const step = "SLURMD_NODENAME=n3 SLURM_STEP_ID=0 "
	for _, c := range []struct {
		name, variables          string
		cpus, perTask, mebibytes int64
		source                   string
		warnings                 int
	}{
		{name: "salloc's shell", variables: "SLURM_CPUS_ON_NODE=4 SLURM_MEM_PER_NODE=100"},
		{name: "a batch script has no tasks yet", variables: "SLURMD_NODENAME=n1 SLURM_CPUS_ON_NODE=4 SLURM_CPUS_PER_TASK=2", cpus: 4},
		{name: "the job's CPUs stand in for the step's", variables: step + "SLURM_CPUS_PER_TASK=2", cpus: 36, perTask: 2},
		{
			name: "the smaller of two units", variables: step + "SLURM_CPUS_ON_NODE=4 SLURM_MEM_PER_NODE=1000 SLURM_MEM_PER_CPU=100",
			cpus: 4, mebibytes: 400, source: "SLURM_MEM_PER_CPU",
		},
		{name: "malformed variables", variables: step + "SLURM_CPUS_ON_NODE=many SLURM_STEP_TASKS_PER_NODE=2(x", warnings: 2},
	} {
		t.Run(c.name, func(t *testing.T) {
			env, task := taskOf(t, c.variables)
			grant := env.ReadGrant(task)
			Equal(t, "the CPUs", grant.CPUs, c.cpus)
			Equal(t, "the CPUs per task", grant.CPUsPerTask, c.perTask)
			Equal(t, "the memory", grant.Memory, c.mebibytes<<20)
			Equal(t, "its source", grant.MemorySource, c.source)
			Equal(t, "the number of warnings", len(grant.Warnings), c.warnings)
		})
	}
}
