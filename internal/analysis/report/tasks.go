package report

import (
	"time"

	"github.com/gpuwrap/gpuwrap/internal/stored/archive"
	"github.com/gpuwrap/gpuwrap/internal/stored/job"
)

// Key names a run.
type Key struct {
	Job        string `json:"job,omitempty"`
	Attempt    int    `json:"attempt"`
	Step       string `json:"step,omitempty"`
	Task       int    `json:"task"`
	Invocation string `json:"invocation,omitempty"`
	Node       string `json:"node,omitempty"`
	Label      string `json:"label,omitempty"`
}

// KeyOf returns the key of a run.
func KeyOf(run *job.Run) Key {
	return Key{
		Job: run.JobID(), Attempt: run.Manifest.Attempt, Step: run.Step, Task: run.Task,
		Invocation: run.Invocation, Node: run.Manifest.Node, Label: run.Label,
	}
}

// Task is one run: what it was given, and what it used. A nil figure is unknown.
type Task struct {
	Key
	// Run is the argument that selects its run: 123, 123.2 or 123:4.
	Run              string        `json:"run"`
	Program          string        `json:"program"`
	State            archive.State `json:"state"`
	StartedAt        time.Time     `json:"started_at"`
	ElapsedNS        time.Duration `json:"elapsed_ns"`
	ExitCode         *int          `json:"exit_code"`
	Signal           string        `json:"signal,omitempty"`
	CPUs             int           `json:"cpus"`
	Affinity         string        `json:"affinity"`
	CPUQuota         *float64      `json:"cpu_quota"`
	CPUNS            time.Duration `json:"cpu_ns"`
	MemoryLimitBytes *int64        `json:"memory_limit_bytes"`
	// MemorySharedBy counts the tasks that ran under the same limit at the same time.
	MemorySharedBy int `json:"memory_shared_by"`
	// PeakMemoryBytes is never above the limit, and SharedMemoryBytes is the part of it that was shared memory.
	PeakMemoryBytes   *int64 `json:"peak_memory_bytes"`
	SharedMemoryBytes *int64 `json:"shared_memory_bytes"`
	// NeededMoreMemory means that the peak is not the need: memory ran out, or the task went over a limit that nothing enforces.
	NeededMoreMemory bool            `json:"needed_more_memory"`
	Disk             *job.DiskUse    `json:"disk"`
	NodeNetwork      *job.NetworkUse `json:"node_network"`
	OOMKills         *int64          `json:"oom_kills"`
	GPUs             []job.GPU       `json:"gpus"`
	GPUNote          string          `json:"gpu_note,omitempty"`
	Untraced         string          `json:"untraced,omitempty"`
	Ray              *job.Ray        `json:"ray,omitempty"`
	Counters         *job.CounterUse `json:"counters,omitempty"`
	// ByNode means that this is no task, but all that an unwrapped job did on the node.
	ByNode bool `json:"by_node,omitempty"`
	// CPUUnknown means that CPUNS is no measurement. Only such a task has it.
	CPUUnknown bool `json:"cpu_unknown,omitempty"`
	// Foreign is what was on the job's GPUs on this node before it began.
	Foreign job.Foreign `json:"foreign,omitzero"`
}

func tasksOf(contents *archive.Contents) []Task {
	sharers := countMemorySharers(contents.Runs)
	tasks := make([]Task, len(contents.Runs))
	for i, run := range contents.Runs {
		tasks[i] = taskOf(run.Run)
		tasks[i].Run = run.Name()
		tasks[i].State = contents.State(run)
		tasks[i].MemorySharedBy = sharers[i]
		if tasks[i].State == archive.Killed && run.VanishedAtMemoryLimit() {
			tasks[i].NeededMoreMemory = true
		}
	}
	return tasks
}

func taskOf(run *job.Run) Task {
	task := Task{
		Key:              KeyOf(run),
		Program:          run.Program,
		StartedAt:        run.StartedAt,
		ElapsedNS:        run.Elapsed(),
		CPUs:             run.Limits.CPUs,
		Affinity:         run.Limits.Affinity,
		CPUQuota:         run.Limits.CPUQuota,
		CPUNS:            run.Usage.CPU,
		MemoryLimitBytes: run.Limits.MemoryBytes,
		OOMKills:         run.Usage.OOMKills,
		Disk:             run.Usage.Disk,
		NodeNetwork:      run.Usage.Network,
		GPUs:             append([]job.GPU{}, run.Limits.GPUs...),
		GPUNote:          run.Limits.GPUNote,
		Untraced:         run.Untraced,
		Ray:              run.Ray,
		CPUUnknown:       run.HasUnknownCPU(),
		ByNode:           run.ByNode,
		Foreign:          run.Manifest.Foreign,
	}
	if run.Tracing != nil {
		task.Counters = run.Tracing.Counters
	}
	if run.Exit != nil {
		task.ExitCode = &run.Exit.Code
		task.Signal = run.Exit.Signal
	}
	task.addMemory(run)
	return task
}

func (t *Task) addMemory(run *job.Run) {
	t.NeededMoreMemory = run.OOMKilled()
	if run.Usage.WrapperOOMKilled {
		t.OOMKills = new(int64(1))
		if run.Usage.OOMKills != nil {
			*t.OOMKills += *run.Usage.OOMKills
		}
	}
	peak := run.Usage.PeakMemory
	if peak <= 0 {
		return
	}
	if limit := run.Limits.HighestMemory(); limit != nil && peak > *limit {
		peak = *limit
		// Under a cgroup's limit, a higher peak is from a release that counted mapped files.
		t.NeededMoreMemory = t.NeededMoreMemory || run.Limits.MemoryCgroup == ""
	}
	t.PeakMemoryBytes = &peak
	// Releases that did not count shared memory did not note the time of the peak either.
	if !run.Usage.PeakAt.IsZero() {
		t.SharedMemoryBytes = new(min(run.Usage.SharedMemory, peak))
	}
}
