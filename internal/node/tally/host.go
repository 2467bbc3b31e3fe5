package tally

import (
	"time"

	"github.com/gpuwrap/gpuwrap/internal/system/cgroup"
)

// Host is a job's CPU time and memory on the node.
type Host struct {
	// The CPU time comes from the job's cgroup, or else from its processes. While the
	// cgroup is being made, both see the same time, so the larger sum counts.
	GroupCPU time.Duration `json:"group_cpu_ns"`
	StepsCPU time.Duration `json:"steps_cpu_ns"`
	// GroupCounter and StepCounters are the last readings. A step is named by its socket.
	GroupCounter time.Duration            `json:"group_counter_ns"`
	StepCounters map[string]time.Duration `json:"step_counters_ns,omitempty"`
	// CPUAt is when the CPU time was last known. It is zero until then.
	CPUAt time.Time `json:"cpu_at,omitzero"`

	// PeakAt is zero while the memory is unknown.
	Peak        cgroup.Holdings `json:"peak"`
	PeakAt      time.Time       `json:"peak_at,omitzero"`
	MemoryLimit *int64          `json:"memory_limit_bytes,omitempty"`
	// MemoryCgroup is the cgroup that has that limit.
	MemoryCgroup string `json:"memory_cgroup,omitempty"`
}

// CPU is the time that the job had used by CPUAt.
func (h *Host) CPU() time.Duration { return max(h.GroupCPU, h.StepsCPU) }

// AddGroupCPU takes the counter of the job's cgroup. Without PrologFlags=Contain,
// Slurm makes that anew for a step that follows a pause.
func (h *Host) AddGroupCPU(counter time.Duration, now time.Time) {
	if counter < h.GroupCounter {
		h.GroupCounter = 0
	}
	h.GroupCPU += counter - h.GroupCounter
	h.GroupCounter = counter
	h.CPUAt = now
}

// AddStepsCPU takes the CPU time of each running step. That dips when a process is missed, so only a new high counts.
func (h *Host) AddStepsCPU(counters map[string]time.Duration, now time.Time) {
	for step, counter := range counters {
		counters[step] = max(counter, h.StepCounters[step])
		h.StepsCPU += counters[step] - h.StepCounters[step]
	}
	h.StepCounters = counters
	h.CPUAt = now
}

// AddMemory takes what the job holds now.
func (h *Host) AddMemory(held cgroup.Holdings, now time.Time) {
	if h.PeakAt.IsZero() || held.Total() > h.Peak.Total() {
		h.Peak = held
		h.PeakAt = now
	}
}
