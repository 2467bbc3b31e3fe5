// Package records is the site's record of its GPU jobs: one Line for each attempt
// of a job on each node, which the Epilog logs and appends to the day's file.
//
//	<record_dir>/<node>/<date>.jsonl   root's; the date is that of the job's end, in UTC
//
// A nil pointer in a Line is a figure that is unknown, and is written as null.
package records

import "time"

// Format is the version of the lines that this release writes. Within it, fields are only added.
const Format = 1

// JobEnd is the Event of every Line.
const JobEnd = "job-end"

// ByEpilog is the EndedBy of a job that ended in the usual way. In any other line,
// End is only when the node noticed that the job had gone.
const ByEpilog = "epilog"

// Line describes one attempt of a job on one node. Job, Node and Start tell it from all others.
type Line struct {
	Format   int    `json:"format"`
	Event    string `json:"event"`
	Job      string `json:"job"`
	User     string `json:"user"`
	UID      int    `json:"uid"`
	Node     string `json:"node"`
	GPUCount int    `json:"gpu_count"`
	// GPUs are UUIDs, or else labels such as "GPU 0". The log's copy of a line has only the first 16.
	GPUs    []string  `json:"gpus"`
	Start   time.Time `json:"start"`
	End     time.Time `json:"end"`
	Seconds float64   `json:"seconds"`
	// Energy is known only if every card's meter could be read at both ends.
	Energy *float64 `json:"energy_joules"`
	// Shared means that the cards, and so the energy, were not this job's alone.
	Shared  bool   `json:"shared"`
	EndedBy string `json:"ended_by"`

	// Lines from before the node's sampler lack all that follows.
	Cluster   string `json:"cluster"`
	Attempt   int    `json:"attempt"`
	Partition string `json:"partition"`
	Account   string `json:"account"`
	// CPUs and MemoryLimit are the job's share of this node.
	CPUs        *int   `json:"cpus"`
	MemoryLimit *int64 `json:"memory_limit_bytes"`
	// CPUSeconds is the CPU time that the job used during CPUMeasuredSeconds.
	CPUSeconds         *float64 `json:"cpu_seconds"`
	CPUMeasuredSeconds float64  `json:"cpu_measured_seconds"`
	// PeakMemory covers private and shared memory, and no file cache.
	PeakMemory *int64 `json:"peak_memory_bytes"`
	// Unknown says why the CPU time or the memory is missing.
	Unknown string `json:"unknown,omitempty"`
	// GPUUsage is in the order of GPUs.
	GPUUsage []GPUUse `json:"gpu_usage"`
}

// GPUUse is what one GPU or MIG slice did while the job held it.
type GPUUse struct {
	// Model is the card's, and is "" if unknown. MIG is a slice's profile, such as 3g.40gb.
	Model string `json:"model"`
	MIG   string `json:"mig,omitempty"`
	// Minor is the number of the card's file in /dev.
	Minor *int `json:"minor"`
	// Shared means shards or MPS: the figures are the whole card's, other jobs' work included.
	Shared bool `json:"shared,omitempty"`
	// MeasuredSeconds is the time for which the load is known. The mean and the idle time are of that time.
	MeasuredSeconds float64  `json:"measured_seconds"`
	MeanLoad        *float64 `json:"mean_load_percent"`
	PeakLoad        *float64 `json:"peak_load_percent"`
	IdleSeconds     *float64 `json:"idle_seconds"`
	MeanMemory      *int64   `json:"mean_memory_bytes"`
	PeakMemory      *int64   `json:"peak_memory_bytes"`
	TotalMemory     *int64   `json:"total_memory_bytes"`
	Faults          *Faults  `json:"faults,omitempty"`
	// Unknown says why the load is missing, for all of the time or much of it.
	Unknown string `json:"unknown,omitempty"`
}

// Faults is what went wrong with a GPU while it was sampled. A slice has its whole card's.
type Faults struct {
	// XidErrors counts the driver's error reports, and Xids lists their different numbers.
	XidErrors      int   `json:"xid_errors,omitempty"`
	Xids           []int `json:"xids,omitempty"`
	ECCUncorrected int   `json:"ecc_uncorrected,omitempty"`
	// Lost means that it fell off the bus.
	Lost bool `json:"lost,omitempty"`
	// A busy GPU often runs at its power cap. The other two kinds of throttling are faults of the node.
	PowerThrottleSeconds    float64 `json:"power_throttle_seconds,omitempty"`
	ThermalThrottleSeconds  float64 `json:"thermal_throttle_seconds,omitempty"`
	HardwareThrottleSeconds float64 `json:"hardware_throttle_seconds,omitempty"`
	// Unwatched lists what this GPU does not report: "xids", "ecc" or "throttling".
	Unwatched []string `json:"unwatched,omitempty"`
}
