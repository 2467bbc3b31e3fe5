package slurm

import (
	"strconv"
	"strings"

	"github.com/gpuwrap/gpuwrap/internal/stored/job"
)

// Names of the steps that have no number.
const (
	StepBatch       = "batch"
	StepInteractive = "interactive"
	StepShell       = "shell" // the shell that salloc starts on the submit host
)

// Slurm's ids for the steps that have no number. Some releases print them as negative numbers.
const (
	lastNumberedStep  = 0xfffffff0
	interactiveStepID = 0xfffffffa
)

// Task is the environment of a process inside a job.
type Task struct {
	Job
	Name      string
	ArrayJob  string
	ArrayTask string
	// ArrayPosition is how many elements of its array come before it, at most.
	ArrayPosition int
	// These are the lowest and highest index of its array, the distance between two, and how many there are.
	ArrayFirst, ArrayLast, ArrayStride, ArrayCount int

	Step  string
	Task  int
	Tasks int
	// NodeTasks counts the step's tasks on this node, and LocalTask is this one's place among them.
	NodeTasks, LocalTask int
	// Launched is nil unless a launcher inside the task, such as mpirun, has started the process.
	// The fields above then describe its rank.
	Launched *Launched
}

// ReadTask goes by the variables alone. It returns false outside a Slurm job.
func (env Env) ReadTask() (Task, bool) { return env.ReadTaskAt(Place{}) }

// ReadTaskAt believes what is known of the process's place, where the variables say otherwise.
func (env Env) ReadTaskAt(place Place) (Task, bool) {
	job, ok := env.ReadJob()
	if !ok {
		return Task{}, false
	}
	task := Task{Job: job, Name: env("SLURM_JOB_NAME"), Step: env.step(job), Tasks: 1, NodeTasks: 1}
	switch {
	case place.isInEarlierJob(job.ID):
		// salloc was called inside another job, and its shell has stayed there.
		task.Step = StepShell
	case place.Step == StepBatch || place.Step == StepInteractive:
		task.Step = place.Step
	case place.Step == StepExtern:
		// The variables have come over ssh from another node.
		task.Node = ""
	}
	if task.InStep() {
		task.readPlaceInStep(env)
	}
	task.readPlaceInArray(env)
	return task, true
}

func (env Env) step(job Job) string {
	signed, err := strconv.ParseInt(env.First("SLURM_STEP_ID", "SLURM_STEPID"), 10, 64)
	id := uint32(signed)
	hasStep := err == nil && (signed == int64(id) || id > lastNumberedStep && signed == int64(int32(id)))
	switch {
	case hasStep && id == interactiveStepID:
		return StepInteractive
	case hasStep && id <= lastNumberedStep:
		return strconv.FormatInt(signed, 10)
	case job.Node != "":
		return StepBatch
	}
	return StepShell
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
	t.ArrayPosition = t.positionInArray(index, arrayJob)
}

// positionInArray is exact for a range. Of a list such as 3,17,42, Slurm gives only the ends and the count.
func (t Task) positionInArray(index, arrayJob int) int {
	stride := max(t.ArrayStride, 1)
	distance := max(index-t.ArrayFirst, 0)
	if t.ArrayCount == 0 || (t.ArrayLast-t.ArrayFirst)/stride+1 == t.ArrayCount {
		return distance / stride
	}
	if index >= t.ArrayLast {
		return t.ArrayCount - 1
	}
	position := min(distance, max(t.ArrayCount-2, 0))
	// Elements start in order, and each but the last takes a new job id.
	if id, _ := strconv.Atoi(t.ID); id > arrayJob {
		position = min(position, id-arrayJob-1)
	}
	return position
}

// ArrayShape is nil outside an array.
func (t Task) ArrayShape() *job.ArrayShape {
	if t.ArrayCount == 0 {
		return nil
	}
	return &job.ArrayShape{First: t.ArrayFirst, Last: t.ArrayLast, Stride: t.ArrayStride, Count: t.ArrayCount}
}

// LeaveArray is for a job that has only inherited the variables of an array's element.
func (t *Task) LeaveArray() {
	*t = Task{
		Job: t.Job, Name: t.Name, Step: t.Step, Launched: t.Launched,
		Task: t.Task, Tasks: t.Tasks, NodeTasks: t.NodeTasks, LocalTask: t.LocalTask,
	}
}

// SlurmStep is the step that the process runs in. The ranks of one launcher may be in several.
func (t Task) SlurmStep() string {
	if t.Launched != nil {
		return t.Launched.SlurmStep
	}
	return t.Step
}

// InStep reports whether srun launched the task, or its launcher.
func (t Task) InStep() bool {
	step := t.SlurmStep()
	return step != StepBatch && step != StepInteractive && step != StepShell
}

// StepNodes lists the nodes of the task's step. Task 0 is on the first.
func (env Env) StepNodes(task Task) []string {
	if task.Launched != nil && task.Step != task.SlurmStep() {
		return task.nodesOfLaunch()
	}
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
	if len(nodes) == task.Tasks && task.Launched == nil {
		return nodes
	}
	placed := make([]string, task.Tasks)
	counts, _ := ExpandCounts(env("SLURM_STEP_TASKS_PER_NODE"))
	layout := env("SLURM_DISTRIBUTION")
	isBlock := layout == "" || strings.HasPrefix(layout, "block")
	if isBlock && len(counts) == len(nodes) && task.Launched == nil {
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
