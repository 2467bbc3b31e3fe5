package fleet

import (
	"time"

	"github.com/gpuwrap/gpuwrap/internal/stored/records"
)

// Schema is the version of the JSON. Within it, fields are only added.
const Schema = 1

// Report is what a site's GPUs did in a period. A nil pointer in it is a figure that is unknown.
type Report struct {
	Schema int `json:"schema"`
	// Since and Until are the period that was asked for. First and Last enclose the jobs that were found in it.
	Since *time.Time `json:"since"`
	Until *time.Time `json:"until"`
	First *time.Time `json:"first"`
	Last  *time.Time `json:"last"`
	Only  Filter     `json:"only,omitzero"`
	Lines Lines      `json:"lines"`
	Total Share      `json:"total"`
	// These four are complete, with the most GPU time first. A name is "" if it is unknown.
	Users      []User      `json:"users"`
	Accounts   []Account   `json:"accounts"`
	Partitions []Partition `json:"partitions"`
	Models     []Model     `json:"models"`
	// Days are in order, and lack those on which no job ran.
	Days []Day `json:"days"`
	// Jobs are those with the most idle GPU time, in that order. Total.Jobs counts all.
	Jobs []Job `json:"jobs"`
	// FaultyGPUs and FaultyNodes have had errors or throttling. Those with errors are first, by their jobs, and then the longest throttled.
	FaultyGPUs  []FaultyGPU  `json:"faulty_gpus"`
	FaultyNodes []FaultyNode `json:"faulty_nodes"`
}

// Lines says what became of the lines that were read. Each is in one of the counts.
type Lines struct {
	Counted  int64 `json:"counted"`
	Repeated int64 `json:"repeated"`
	// Excluded are outside the period or the filter. Other are those lines of a log that are no records.
	Excluded int64            `json:"excluded"`
	Other    int64            `json:"other"`
	Damaged  int64            `json:"damaged"`
	Examples []records.Damage `json:"first_damaged"`
	// Unnamed is the part of Excluded that lacks a name which the filter asks for, and so might have belonged.
	Unnamed int64 `json:"excluded_unnamed"`
}

// Figures describes some GPU time. Held is the sum of Used, Idle and Unknown.
type Figures struct {
	Held float64 `json:"gpu_seconds"`
	// Used is the time in which a kernel ran, and Idle the rest of the time that was measured.
	Used    *float64 `json:"used_gpu_seconds"`
	Idle    *float64 `json:"idle_gpu_seconds"`
	Unknown float64  `json:"unknown_gpu_seconds"`
	// Standstill is the part of Idle in which whole samples showed no work, as against short gaps between kernels.
	Standstill    *float64 `json:"standstill_gpu_seconds"`
	Utilization   *float64 `json:"gpu_utilization"`
	CPUEfficiency *float64 `json:"cpu_efficiency"`
	// GPUCoverage and CPUCoverage are the shares of Held that those two were measured in.
	GPUCoverage *float64 `json:"gpu_coverage"`
	CPUCoverage *float64 `json:"cpu_coverage"`
	// Energy is that of cards that a job had to itself, and covers the Metered part of Held.
	Energy  *float64 `json:"energy_joules"`
	Metered float64  `json:"metered_gpu_seconds"`
	// SharedEnergy counts a shared or sliced card once for each job on it, so it is an upper bound.
	SharedEnergy *float64 `json:"shared_energy_joules"`

	// These are parts of Held. A shared GPU's load is not one job's, so its time is also in Unknown.
	Shared       float64 `json:"shared_gpu_seconds"`
	MIG          float64 `json:"mig_gpu_seconds"`
	UncertainEnd float64 `json:"uncertain_end_gpu_seconds"`
	PowerCapped  float64 `json:"power_capped_gpu_seconds"`
	// Unwatched is time in which some kind of fault would not have been seen.
	Unwatched float64 `json:"unwatched_gpu_seconds"`
}

// Share is the GPU time of some jobs.
type Share struct {
	Jobs int64 `json:"jobs"`
	Figures
}

// User is one user's share.
type User struct {
	Name string `json:"user"`
	Share
}

// Account is one account's share.
type Account struct {
	Name string `json:"account"`
	Share
}

// Partition is one partition's share.
type Partition struct {
	Name string `json:"partition"`
	Share
}

// Model is the share of one model of card, or of one MIG profile of it.
type Model struct {
	Name string `json:"model"`
	Share
}

// Day is one day, in the report's time zone.
type Day struct {
	Date string `json:"day"`
	Figures
}

// Job is all the nodes and attempts of a job that lie in the period.
type Job struct {
	Job       string    `json:"job"`
	Cluster   string    `json:"cluster"`
	User      string    `json:"user"`
	Account   string    `json:"account"`
	Partition string    `json:"partition"`
	Start     time.Time `json:"start"`
	End       time.Time `json:"end"`
	Attempts  int       `json:"attempts"`
	// Nodes and GPUs are the most that one attempt held.
	Nodes  int      `json:"nodes"`
	GPUs   int      `json:"gpus"`
	Models []string `json:"models"`
	Figures
	// PartlyMeasured means that Utilization or CPUEfficiency speaks for under half of the time.
	PartlyMeasured bool `json:"partly_measured"`
	// MemoryEfficiency and GPUMemoryEfficiency are peaks as shares of what was given, on the fullest node and GPU.
	MemoryEfficiency    *float64 `json:"memory_efficiency"`
	GPUMemoryEfficiency *float64 `json:"gpu_memory_efficiency"`
}

// Faults is what went wrong with a GPU or a node.
type Faults struct {
	// Repeated means more than one job with a fault, more than one error, or a card that was throttled for minutes.
	Repeated bool `json:"repeated"`
	// Jobs counts those that met a fault. Jobs that shared a card at one time count as one.
	Jobs           int64 `json:"jobs"`
	XidErrors      int64 `json:"xid_errors"`
	Xids           []int `json:"xids"`
	ECCUncorrected int64 `json:"ecc_uncorrected"`
	// Lost counts the times that a GPU fell off the bus.
	Lost             int64   `json:"lost"`
	ThermalThrottle  float64 `json:"thermal_throttle_seconds"`
	HardwareThrottle float64 `json:"hardware_throttle_seconds"`
	// Last is the end of the latest job that met a fault.
	Last time.Time `json:"last"`
}

// FaultyGPU is a card with faults.
type FaultyGPU struct {
	Cluster string `json:"cluster"`
	Node    string `json:"node"`
	// GPU is a UUID or a label. A card is named by its device file if no line with a fault has its UUID, as under MIG.
	GPU   string `json:"gpu"`
	Model string `json:"model"`
	Faults
}

// FaultyNode is a node whose cards have had faults.
type FaultyNode struct {
	Cluster string `json:"cluster"`
	Node    string `json:"node"`
	GPUs    int    `json:"gpus"`
	Faults
}
