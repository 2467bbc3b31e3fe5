package job

import "time"

// Usage is what the workload and its descendants used, without nsys's processes.
type Usage struct {
	CPU time.Duration `json:"cpu_ns"`
	// PeakMemory is 0 for a run that was too short to measure.
	PeakMemory int64 `json:"peak_memory_bytes"`
	// OOMKills counts kills in OOMCgroup while the workload ran; nil where no
	// cgroup counts them.
	OOMKills  *int64 `json:"oom_kills,omitempty"`
	OOMCgroup string `json:"oom_cgroup,omitempty"`
}

// Metric names something that is sampled. Shares are in percent.
type Metric string

// A task's metrics.
const (
	CPUCores Metric = "cpu_cores"
	Memory   Metric = "memory_bytes"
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

// Metrics lists them all.
var Metrics = [...]Metric{
	CPUCores, Memory, Utilization, Power, Energy, Temperature, PowerThrottle, ThermalThrottle, HardwareThrottle,
	XidErrors, ECCCorrected, ECCUncorrected, SMActivity, TensorActivity, DRAMActivity, ForeignProcesses, ForeignMemory,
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
