package tally

import (
	"cmp"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/system/cgroup"
)

// Host is a job's CPU time and memory on the node.
type Host struct {
	// CPU is what the job has used during Measured. That leaves out each stretch in which a counter
	// vanished with its step or cgroup, since nobody knows how far it got.
	CPU      time.Duration `json:"cpu_ns"`
	Measured time.Duration `json:"measured_ns"`
	// Counters are the readings at CPUAt, which is zero before the first. FromGroup says of which kind they are.
	Counters  map[string]time.Duration `json:"counters_ns,omitempty"`
	FromGroup bool                     `json:"from_group,omitempty"`
	CPUAt     time.Time                `json:"cpu_at,omitzero"`

	// PeakAt is zero while the memory is unknown.
	Peak   cgroup.Holdings `json:"peak"`
	PeakAt time.Time       `json:"peak_at,omitzero"`
	// Watched is the time for which the memory has been sampled, until MemoryAt.
	Watched     time.Duration `json:"watched_ns"`
	MemoryAt    time.Time     `json:"memory_at,omitzero"`
	MemoryLimit *int64        `json:"memory_limit_bytes,omitempty"`
	// MemoryCgroup is the cgroup that has that limit.
	MemoryCgroup string `json:"memory_cgroup,omitempty"`
}

// AddGroupCPU takes the counter of the job's cgroup. Without PrologFlags=Contain, Slurm
// makes that anew for a step that follows a pause, and id tells the two apart.
func (h *Host) AddGroupCPU(id string, counter time.Duration, jobStart, now time.Time) {
	// The steps that were read before the cgroup was found are part of it.
	if !h.FromGroup {
		var counted time.Duration
		for _, ofStep := range h.Counters {
			counted += ofStep
		}
		h.Counters = map[string]time.Duration{id: counted}
	}
	h.addCPU(map[string]time.Duration{id: counter}, jobStart, now)
	h.FromGroup = true
}

// AddStepsCPU takes the CPU time of each running step, by its socket.
func (h *Host) AddStepsCPU(counters map[string]time.Duration, jobStart, now time.Time) {
	h.addCPU(counters, jobStart, now)
	h.FromGroup = false
}

func (h *Host) addCPU(counters map[string]time.Duration, jobStart, now time.Time) {
	var used time.Duration
	for name, counter := range counters {
		// A step's time dips when one of its processes is missed, so only a new high counts.
		counters[name] = max(counter, h.Counters[name])
		used += counters[name] - h.Counters[name]
	}
	anyVanished := false
	for name := range h.Counters {
		_, isThere := counters[name]
		anyVanished = anyVanished || !isThere
	}
	if !anyVanished {
		h.CPU += used
		h.Measured += max(now.Sub(cmp.Or(h.CPUAt, jobStart)), 0)
	}
	h.Counters = counters
	h.CPUAt = now
}

// AddMemory takes what the job holds now.
func (h *Host) AddMemory(held cgroup.Holdings, jobStart, now time.Time) {
	const longestSpan = 15 * time.Second
	h.Watched += min(max(now.Sub(cmp.Or(h.MemoryAt, jobStart)), 0), longestSpan)
	h.MemoryAt = now
	if h.PeakAt.IsZero() || held.Total() > h.Peak.Total() {
		h.Peak = held
		h.PeakAt = now
	}
}
