package slurm

import (
	"fmt"
	"slices"
	"strings"
)

// GPUs are those that Slurm has given a job or task.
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
	onNode, _ := env.Number("SLURM_GPUS_ON_NODE")
	gpus := GPUs{Count: onNode}
	if list := env(variable); list != "" {
		positions, err := ParseNumbers(list)
		if err != nil {
			return GPUs{}, fmt.Errorf("%s: %w", variable, err)
		}
		gpus = GPUs{Count: len(positions), Positions: positions, Bound: len(positions) < onNode}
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

// maxGPUs bounds a count that comes from the environment.
const maxGPUs = 1024

// IsUUID reports whether an entry of CUDA_VISIBLE_DEVICES is a UUID.
func IsUUID(name string) bool {
	return strings.HasPrefix(name, "GPU-") || strings.HasPrefix(name, "MIG-")
}
