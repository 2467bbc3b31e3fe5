// Package present is what a running task says of itself when it is asked: who it is,
// its processes' stacks, and its GPUs' last minute. None of it is stored.
//
// A wrapper may be older than the command that asks it, so fields are only added.
package present

import (
	"time"

	"github.com/gpuwrap/gpuwrap/internal/stored/job"
	"github.com/gpuwrap/gpuwrap/internal/stored/stacks"
)

// Task is one run of the wrapper at one moment.
type Task struct {
	Job        string    `json:"job"`
	Attempt    int       `json:"attempt"`
	Step       string    `json:"step"`
	Task       int       `json:"task"`
	Tasks      int       `json:"tasks"`
	Invocation string    `json:"invocation"`
	Node       string    `json:"node"`
	Program    string    `json:"program"`
	Label      string    `json:"label,omitempty"`
	StartedAt  time.Time `json:"started_at"`
	// SlurmStep is as in a run's record.
	SlurmStep string `json:"slurm_step,omitempty"`
	// OnlyWaits is as for a run's record: it is a script whose work other runs do.
	OnlyWaits bool `json:"only_waits,omitempty"`
	// HungSince is set if this task has found its step to be hung.
	HungSince time.Time `json:"hung_since,omitzero"`

	Stacks stacks.Snapshot `json:"stacks"`
	// StacksOff means that the settings turned their sampling off.
	StacksOff bool  `json:"stacks_off,omitempty"`
	GPUs      []GPU `json:"gpus,omitempty"`
}

// Describe returns a Task with what a run's record says, and with no stacks or readings yet.
func Describe(run *job.Run) Task {
	task := Task{
		Job:        run.JobID(),
		Attempt:    run.Manifest.Attempt,
		Step:       run.Step,
		SlurmStep:  run.SlurmStep,
		Task:       run.Task,
		Tasks:      run.Tasks,
		Invocation: run.Invocation,
		Node:       run.Manifest.Node,
		Program:    run.Program,
		Label:      run.Label,
		StartedAt:  run.StartedAt,
		OnlyWaits:  run.OnlyWaits(),
		StacksOff:  run.Stacks != nil && run.Stacks.Off,
	}
	if run.Hang != nil && run.Hang.Verdict.Holds() {
		task.HungSince = run.Hang.Verdict.Since
	}
	for _, one := range run.Limits.GPUs {
		task.GPUs = append(task.GPUs, GPU{GPU: one, Note: run.Limits.GPUNote})
	}
	return task
}
