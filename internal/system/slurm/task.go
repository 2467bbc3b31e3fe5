package slurm

import (
	"strconv"
	"strings"
)

// Names of the steps that have no number.
const (
	StepBatch       = "batch"
	StepInteractive = "interactive"
	StepShell       = "shell" // the shell that salloc starts on the submit host
)

// interactiveStepID is the lowest of the ids that Slurm gives steps without a number.
const interactiveStepID = 0xfffffffa

// Task is the environment of a process inside a job.
type Task struct {
	Job
	Name      string
	ArrayJob  string
	ArrayTask string
	// ArrayPosition is the element's place in its array, counted from 0.
	ArrayPosition int
	// These are the lowest and highest index of its array, the distance between two, and how many there are.
	ArrayFirst, ArrayLast, ArrayStride, ArrayCount int

	Step  string
	Task  int
	Tasks int
	// NodeTasks counts the step's tasks on this node, and LocalTask is this one's place among them.
	NodeTasks, LocalTask int
}

// ReadTask returns false outside a Slurm job.
func (env Env) ReadTask() (Task, bool) {
	job, ok := env.ReadJob()
	if !ok {
		return Task{}, false
	}
	task := Task{Job: job, Name: env("SLURM_JOB_NAME"), Tasks: 1, NodeTasks: 1}
	step, hasStep := env.Number("SLURM_STEP_ID", "SLURM_STEPID")
	switch {
	case hasStep && step == interactiveStepID:
		task.Step = StepInteractive
	case hasStep && step < interactiveStepID:
		task.Step = strconv.Itoa(step)
		task.readPlaceInStep(env)
	case job.Node != "":
		task.Step = StepBatch
	default:
		task.Step = StepShell
	}
	task.readPlaceInArray(env)
	return task, true
}

// readPlaceInStep leaves each count above the task's own number, whatever the variables say.
func (t *Task) readPlaceInStep(env Env) {
	t.Task, _ = env.Number("SLURM_PROCID")
	tasks, _ := env.Number("SLURM_STEP_NUM_TASKS", "SLURM_NTASKS")
	t.Tasks = max(tasks, t.Task+1)
	node, _ := env.Number("SLURM_NODEID")
	if counts, _ := ExpandCounts(env("SLURM_STEP_TASKS_PER_NODE")); node < len(counts) {
		t.NodeTasks = counts[node]
	}
	t.LocalTask, _ = env.Number("SLURM_LOCALID")
	t.NodeTasks = max(t.NodeTasks, t.LocalTask+1)
}

func (t *Task) readPlaceInArray(env Env) {
	arrayJob, hasJob := env.Number("SLURM_ARRAY_JOB_ID")
	index, hasIndex := env.Number("SLURM_ARRAY_TASK_ID")
	if !hasJob || !hasIndex {
		return
	}
	t.ArrayJob = strconv.Itoa(arrayJob)
	t.ArrayTask = strconv.Itoa(index)
	t.ArrayFirst, _ = env.Number("SLURM_ARRAY_TASK_MIN")
	t.ArrayLast, _ = env.Number("SLURM_ARRAY_TASK_MAX")
	t.ArrayStride, _ = env.Number("SLURM_ARRAY_TASK_STEP")
	t.ArrayCount, _ = env.Number("SLURM_ARRAY_TASK_COUNT")
	t.ArrayPosition = max(index-t.ArrayFirst, 0) / max(t.ArrayStride, 1)
}

// InStep reports whether srun launched the task.
func (t Task) InStep() bool {
	return t.Step != StepBatch && t.Step != StepInteractive && t.Step != StepShell
}

// StepNodes lists the nodes of the task's step. Task 0 is on the first.
func (env Env) StepNodes(task Task) []string {
	nodes, _ := ExpandList(env.First("SLURM_STEP_NODELIST", "SLURM_JOB_NODELIST", "SLURM_NODELIST"))
	if !task.InStep() || len(nodes) == 0 {
		return []string{task.Node}
	}
	return nodes
}

// TaskNodes names the node of each of the step's tasks. Where tasks share
// nodes under a distribution other than block, the others' names are "".
func (env Env) TaskNodes(task Task) []string {
	nodes := env.StepNodes(task)
	if len(nodes) == task.Tasks {
		return nodes
	}
	placed := make([]string, task.Tasks)
	counts, _ := ExpandCounts(env("SLURM_STEP_TASKS_PER_NODE"))
	layout := env("SLURM_DISTRIBUTION")
	isBlock := layout == "" || strings.HasPrefix(layout, "block")
	if isBlock && len(counts) == len(nodes) {
		next := 0
		for i, node := range nodes {
			for range min(counts[i], len(placed)-next) {
				placed[next] = node
				next++
			}
		}
	}
	placed[task.Task] = task.Node
	return placed
}
