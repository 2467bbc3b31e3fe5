package job

import "time"

// OOMKilledFile is an empty file beside a run's record. It says that the kernel killed the wrapper for want of memory.
const OOMKilledFile = "oom-killed"

// Usage is what the workload and its descendants used, without nsys's processes.
// What its pointers lead to is replaced, and never changed in place.
type Usage struct {
	CPU time.Duration `json:"cpu_ns"`
	// PeakMemory covers private and shared memory, and no file cache. It is 0 for a run that was too short to measure.
	PeakMemory int64     `json:"peak_memory_bytes"`
	PeakAt     time.Time `json:"peak_at,omitzero"`
	// SharedMemory is the part of the peak that was shared memory.
	SharedMemory int64 `json:"shared_memory_bytes,omitempty"`
	// TracingMemory estimates how much lower the peak would have been without nsys in the workload's processes.
	TracingMemory int64 `json:"tracing_memory_bytes,omitempty"`
	// EarlierSharedMemory was under the same limit before the workload started. It is no part of the peak.
	EarlierSharedMemory int64 `json:"earlier_shared_memory_bytes,omitempty"`

	// OOMKills counts the workload's processes among the kills in OOMCgroup; nil where no cgroup counts them.
	OOMKills  *int64 `json:"oom_kills,omitempty"`
	OOMCgroup string `json:"oom_cgroup,omitempty"`
	// OOMKill is the first of those kills.
	OOMKill *MemoryEvent `json:"oom_kill,omitempty"`
	// AtLimit is set only while memory is about to run out. In a killed wrapper's last record, it tells why.
	AtLimit *MemoryEvent `json:"at_memory_limit,omitempty"`
	// WrapperOOMKilled is set by the reader of a record that has an OOMKilledFile beside it.
	WrapperOOMKilled bool `json:"-"`

	// Disk and Network are nil where they are unknown.
	Disk    *DiskUse    `json:"disk,omitempty"`
	Network *NetworkUse `json:"network,omitempty"`
}

// MemoryEvent is a moment at which memory ran out, or was about to.
type MemoryEvent struct {
	At time.Time `json:"at"`
	// Held is what could not be reclaimed under the limit, from all tasks, and Shared is the shared memory in that.
	Held   int64 `json:"held_bytes,omitempty"`
	Shared int64 `json:"shared_bytes,omitempty"`
	// Process is the one that was killed, or before a kill the largest. Its PID is 0 if that is not known.
	Process MemoryHolder `json:"process,omitzero"`
}

// MemoryHolder is the process that a MemoryEvent is about.
type MemoryHolder struct {
	PID  int    `json:"pid"`
	Name string `json:"name"`
	// Rank is its RANK variable, where set.
	Rank *int `json:"rank,omitempty"`
	// Where is the last of the user's lines that it was seen at, and Call the library's function below that.
	Where *Frame `json:"where,omitempty"`
	Call  *Frame `json:"call,omitempty"`
}

// DiskUse counts the bytes that the workload's processes have moved.
type DiskUse struct {
	// Read came from storage, and Written was bound for it.
	Read    int64 `json:"read_bytes"`
	Written int64 `json:"written_bytes"`
	// AllRead and AllWritten went through read and write calls. They also cover the
	// file cache, pipes, and the network file systems that the first two miss.
	AllRead    int64 `json:"all_read_bytes"`
	AllWritten int64 `json:"all_written_bytes"`
}

// NetworkUse counts the bytes that the whole node moved during Span, for any job.
type NetworkUse struct {
	Received int64         `json:"received_bytes"`
	Sent     int64         `json:"sent_bytes"`
	Span     time.Duration `json:"span_ns"`
}

// OOMKilled reports whether the kernel is known to have killed one of the run's processes, or its
// wrapper, for want of memory. The workload may have outlived that, and even succeeded.
func (r *Run) OOMKilled() bool {
	return r.Usage.WrapperOOMKilled || r.Usage.OOMKills != nil && *r.Usage.OOMKills > 0
}

// VanishedAtMemoryLimit reports whether the record breaks off as memory was running out. That means
// an OOM kill only if the wrapper is no longer running, and Slurm names no other end.
func (r *Run) VanishedAtMemoryLimit() bool {
	return r.Exit == nil && r.Termination == nil && r.Usage.AtLimit != nil
}

// Metric names something that is sampled. Shares are in percent.
type Metric string

// A task's metrics.
const (
	CPUCores Metric = "cpu_cores"
	Memory   Metric = "memory_bytes"
)

// A task's further metrics. Rates are in bytes a second, and mean what they do in DiskUse and NetworkUse.
const (
	SharedMemory   Metric = "shared_memory_bytes"
	DiskRead       Metric = "disk_read_rate"
	DiskWrite      Metric = "disk_write_rate"
	AllRead        Metric = "all_read_rate"
	AllWrite       Metric = "all_write_rate"
	NetworkReceive Metric = "node_network_receive_rate"
	NetworkSend    Metric = "node_network_send_rate"
)

// A GPU's metrics, beside Memory. Energy and the errors count up from the first sample.
const (
	Utilization      Metric = "utilization"
	Power            Metric = "power_watts"
	Energy           Metric = "energy_joules"
	Temperature      Metric = "temperature_celsius"
	PowerThrottle    Metric = "power_throttle"
	ThermalThrottle  Metric = "thermal_throttle"
	HardwareThrottle Metric = "hardware_throttle"
	XidErrors        Metric = "xid_errors"
	ECCCorrected     Metric = "ecc_corrected"
	ECCUncorrected   Metric = "ecc_uncorrected"
	SMActivity       Metric = "sm_activity"
	TensorActivity   Metric = "tensor_activity"
	DRAMActivity     Metric = "dram_activity"
	ForeignProcesses Metric = "foreign_processes"
	ForeignMemory    Metric = "foreign_memory_bytes"
)

// Metrics lists them all. Those that no GPU has come last, so that a GPU's points need no room for them.
var Metrics = [...]Metric{
	CPUCores, Memory, Utilization, Power, Energy, Temperature, PowerThrottle, ThermalThrottle, HardwareThrottle,
	XidErrors, ECCCorrected, ECCUncorrected, SMActivity, TensorActivity, DRAMActivity, ForeignProcesses, ForeignMemory,
	SharedMemory, DiskRead, DiskWrite, AllRead, AllWrite, NetworkReceive, NetworkSend,
}

// Stat sums up a metric over the time for which it is known.
type Stat struct {
	Mean  float64       `json:"mean"`
	Peak  float64       `json:"peak"`
	Known time.Duration `json:"known_ns"`
}

// GPUUsage is what one GPU or slice did while a task sampled it.
type GPUUsage struct {
	GPU
	Stats map[Metric]Stat `json:"stats"`
	// Unknown says why a metric is missing, for all of the time or some of it.
	Unknown map[Metric]string `json:"unknown,omitempty"`
	// ActivityFrom is gpm or dcgm.
	ActivityFrom string `json:"activity_from,omitempty"`
	Xids         []int  `json:"xids,omitempty"`
	// LoadProfile is the Load over time.
	LoadProfile Profile `json:"load_profile,omitzero"`
	// Note says why sampling failed or stopped.
	Note string `json:"note,omitempty"`
}

// Load is the best measure of how busy the GPU was. MIG has no utilisation.
func (u GPUUsage) Load() (Stat, bool) {
	if stat, known := u.Stats[Utilization]; known {
		return stat, true
	}
	stat, known := u.Stats[SMActivity]
	return stat, known
}

// Profile is how busy something was over time, coarsely.
type Profile struct {
	// Start is in Unix nanoseconds, and Width is each bin's.
	Start int64 `json:"start_ns"`
	Width int64 `json:"width_ns"`
	// Percent holds a byte for each bin: 0 to 100, or NotKnown.
	Percent []byte `json:"percent"`
}

// NotKnown is a bin of a Profile for which there is no figure.
const NotKnown = 255

// End is when the last bin ends.
func (p Profile) End() int64 { return p.Start + p.Width*int64(len(p.Percent)) }

// At returns the percentage at a moment, which is in Unix nanoseconds.
func (p Profile) At(moment int64) byte {
	if p.Width <= 0 || moment < p.Start {
		return NotKnown
	}
	// The difference of two stored times may not fit in an int64.
	bin := uint64(moment-p.Start) / uint64(p.Width)
	if bin >= uint64(len(p.Percent)) {
		return NotKnown
	}
	return p.Percent[bin]
}
