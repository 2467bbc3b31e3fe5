// Package slurm reads what Slurm tells hooks and tasks: environment variables,
// list notations and configuration files.
package slurm

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// Env looks up an environment variable; os.Getenv is one.
type Env func(name string) string

// First returns the value of the first of names that is set.
func (env Env) First(names ...string) string {
	for _, name := range names {
		if value := env(name); value != "" {
			return value
		}
	}
	return ""
}

// Number returns the first of names that holds a non-negative integer.
func (env Env) Number(names ...string) (int, bool) {
	for _, name := range names {
		if n, err := strconv.ParseUint(env(name), 10, 32); err == nil {
			return int(n), true
		}
	}
	return 0, false
}

// Job is what hooks and tasks both learn about the allocation.
type Job struct {
	ID        string
	Cluster   string
	Node      string
	NodeList  string
	Partition string
	Account   string
	Attempt   int
	NodeIndex int // the node's position in the allocation, or -1
	NodeCPUs  int // the job's CPUs on this node, or 0
}

// ReadJob returns false outside a Slurm job. The id is known to be a number, so
// it is safe in a path.
func (env Env) ReadJob() (Job, bool) {
	id, ok := env.Number("SLURM_JOB_ID", "SLURM_JOBID")
	if !ok {
		return Job{}, false
	}
	job := Job{
		ID:        strconv.Itoa(id),
		Cluster:   env("SLURM_CLUSTER_NAME"),
		Node:      env("SLURMD_NODENAME"),
		NodeList:  env.First("SLURM_JOB_NODELIST", "SLURM_NODELIST"),
		Partition: env("SLURM_JOB_PARTITION"),
		Account:   env("SLURM_JOB_ACCOUNT"),
	}
	if job.Cluster == "" {
		job.Cluster = "cluster"
	}
	job.Attempt, _ = env.Number("SLURM_JOB_RESTART_COUNT", "SLURM_RESTART_COUNT")
	nodes, _ := ExpandList(job.NodeList) // a malformed list leaves the position unknown
	job.NodeIndex = slices.Index(nodes, job.Node)
	if cpus, _ := ExpandCounts(env("SLURM_JOB_CPUS_PER_NODE")); job.NodeIndex >= 0 && job.NodeIndex < len(cpus) {
		job.NodeCPUs = cpus[job.NodeIndex]
	}
	return job, true
}

// Hook is the environment of a Prolog or Epilog.
type Hook struct {
	Job
	User     string
	UID, GID int
}

// ReadHook fails when the variables that every hook gets are absent.
func (env Env) ReadHook() (Hook, error) {
	job, ok := env.ReadJob()
	if !ok {
		return Hook{}, errors.New("SLURM_JOB_ID is not set to a number: slurmd runs this hook")
	}
	hook := Hook{Job: job, User: env("SLURM_JOB_USER")}
	if hook.UID, ok = env.Number("SLURM_JOB_UID", "SLURM_UID"); !ok {
		return hook, errors.New("SLURM_JOB_UID is not set to a number")
	}
	if hook.GID, ok = env.Number("SLURM_JOB_GID"); !ok {
		hook.GID = -1
	}
	return hook, nil
}

// Names of the steps that have no number.
const (
	StepBatch       = "batch"
	StepInteractive = "interactive"
	StepShell       = "shell" // the shell that salloc starts on the submit host
)

const interactiveStepID = 0xfffffffa

// Task is the environment of a process inside a job.
type Task struct {
	Job
	Name      string
	ArrayJob  string
	ArrayTask string
	// ArrayPosition is the element's place in its array, counted from 0.
	ArrayPosition int
	Step          string
	Task          int
	Tasks         int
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
	switch step, ok := env.Number("SLURM_STEP_ID", "SLURM_STEPID"); {
	case ok && step == interactiveStepID:
		task.Step = StepInteractive
	case ok && step < interactiveStepID:
		task.Step = strconv.Itoa(step)
		task.Task, _ = env.Number("SLURM_PROCID")
		tasks, _ := env.Number("SLURM_STEP_NUM_TASKS", "SLURM_NTASKS")
		task.Tasks = max(tasks, task.Task+1)
		node, _ := env.Number("SLURM_NODEID")
		if counts, _ := ExpandCounts(env("SLURM_STEP_TASKS_PER_NODE")); node < len(counts) {
			task.NodeTasks = max(counts[node], 1)
		}
		task.LocalTask, _ = env.Number("SLURM_LOCALID")
		task.NodeTasks = max(task.NodeTasks, task.LocalTask+1)
	case job.Node != "":
		task.Step = StepBatch
	default:
		task.Step = StepShell
	}
	arrayJob, inArray := env.Number("SLURM_ARRAY_JOB_ID")
	if index, ok := env.Number("SLURM_ARRAY_TASK_ID"); ok && inArray {
		task.ArrayJob, task.ArrayTask = strconv.Itoa(arrayJob), strconv.Itoa(index)
		first, _ := env.Number("SLURM_ARRAY_TASK_MIN")
		stride, _ := env.Number("SLURM_ARRAY_TASK_STEP")
		task.ArrayPosition = max(index-first, 0) / max(stride, 1)
	}
	return task, true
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
	if layout := env("SLURM_DISTRIBUTION"); len(counts) == len(nodes) && (layout == "" || strings.HasPrefix(layout, "block")) {
		for i, next := 0, 0; i < len(nodes); i++ {
			for end := min(next+counts[i], len(placed)); next < end; next++ {
				placed[next] = nodes[i]
			}
		}
	}
	placed[task.Task] = task.Node
	return placed
}

// GPUs is Slurm's word on which GPUs a job or task has.
type GPUs struct {
	Count int
	// Positions index the node's GRES list. They are not minor numbers.
	Positions []int
	// UUIDs is set where Slurm names devices outright: for MIG, and in newer releases.
	// On a mixed node a whole GPU's entry may be empty.
	UUIDs []string
	// Bound means that the task has only some of its step's GPUs on the node.
	Bound bool
	// Shared means that they were handed out as shards or through MPS.
	Shared bool
}

// JobGPUs reads the job's GPUs on this node, for hooks and batch scripts.
func (env Env) JobGPUs() (GPUs, error) { return env.readGPUs("SLURM_JOB_GPUS") }

// TaskGPUs reads the task's GPUs. Inside a step SLURM_JOB_GPUS may describe the
// batch node, so it is never consulted there.
func (env Env) TaskGPUs(task Task) (GPUs, error) {
	if task.InStep() {
		return env.readGPUs("SLURM_STEP_GPUS")
	}
	return env.JobGPUs()
}

func (env Env) readGPUs(variable string) (GPUs, error) {
	var gpus GPUs
	var err error
	if list := env(variable); list == "" {
		gpus.Count, _ = env.Number("SLURM_GPUS_ON_NODE")
	} else if gpus.Positions, err = ParseNumbers(list); err != nil {
		return GPUs{}, fmt.Errorf("%s: %w", variable, err)
	} else {
		onNode, _ := env.Number("SLURM_GPUS_ON_NODE")
		gpus.Count, gpus.Bound = len(gpus.Positions), len(gpus.Positions) < onNode
	}
	if gpus.Count > maxGPUs {
		return GPUs{}, fmt.Errorf("%d GPUs on one node is not credible", gpus.Count)
	}
	visible := strings.Split(env("CUDA_VISIBLE_DEVICES"), ",")
	if len(visible) == gpus.Count && slices.ContainsFunc(visible, IsUUID) {
		gpus.UUIDs = make([]string, gpus.Count)
		for i, name := range visible {
			if IsUUID(name) {
				gpus.UUIDs[i] = name
			}
		}
	}
	gpus.Shared = env.First("SLURM_SHARDS_ON_NODE", "CUDA_MPS_ACTIVE_THREAD_PERCENTAGE") != ""
	return gpus, nil
}

const maxGPUs = 1024

// IsUUID reports whether an entry of CUDA_VISIBLE_DEVICES is a UUID.
func IsUUID(name string) bool {
	return strings.HasPrefix(name, "GPU-") || strings.HasPrefix(name, "MIG-")
}
