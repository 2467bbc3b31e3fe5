package gpu

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/base/units"
	"github.com/gpuwrap/gpuwrap/internal/stored/job"
	"github.com/gpuwrap/gpuwrap/internal/system/proc"
)

// Device is a GPU, or a MIG slice of one, as NVML shows it to the asking process.
type Device struct {
	Index       int    `json:"index"`
	Minor       int    `json:"minor"` // -1 where unknown
	UUID        string `json:"uuid"`
	Name        string `json:"name"`
	MemoryBytes int64  `json:"memory_bytes"`
	// Lost means that it has fallen off the bus. NVML then says nothing more of it, not even its UUID.
	Lost bool `json:"lost,omitempty"`
	// Unasked means that NVML was not asked about it. What is known of it comes from the driver's files.
	Unasked bool `json:"unasked,omitempty"`
	// Persistent means that it is known to be in persistence mode. StartTime is how long NVML took to open it.
	Persistent bool          `json:"persistent,omitempty"`
	StartTime  time.Duration `json:"start_ns,omitempty"`
	// GPM means that DCGM measures the GPU without taking its counters.
	GPM bool `json:"gpm"`
	// Energy is the card's meter in joules, where it has one.
	Energy *float64 `json:"energy_joules,omitempty"`
	// ECCUncorrected counts the card's errors since the driver started it.
	ECCUncorrected *int      `json:"ecc_uncorrected,omitempty"`
	Processes      []Process `json:"processes,omitempty"`
	// MIG means that Slurm hands out the GPU's Slices and not the GPU.
	MIG    bool     `json:"mig"`
	Slices []Device `json:"slices,omitempty"`

	// The rest describes a slice. CapFile is its compute instance's file in /dev/nvidia-caps.
	Parent   string `json:"parent,omitempty"`
	Profile  string `json:"profile,omitempty"`
	Instance int    `json:"gpu_instance,omitempty"`
	CapFile  string `json:"cap_file,omitempty"`
}

// WasCold reports whether the driver had to start the card, which a running one's few milliseconds tell apart.
func (d Device) WasCold() bool { return !d.Persistent && d.StartTime > 400*time.Millisecond }

// Process is one that has a compute context on a GPU.
type Process struct {
	PID int `json:"pid"`
	// MemoryBytes is 0 where the driver does not say.
	MemoryBytes int64 `json:"memory_bytes"`
}

// Inventory is the output of "gpuwrap-gpu inventory". A GPU that does not
// answer keeps its place, with no UUID.
type Inventory struct {
	Devices []Device `json:"devices"`
	Error   string   `json:"error,omitempty"`
	// Early marks the driver's own list, which comes before NVML is started.
	Early bool `json:"early,omitempty"`
}

// Units lists what Slurm can hand out: whole GPUs, and the slices of the others.
func Units(devices []Device) (units []Device) {
	for _, device := range devices {
		if device.MIG {
			units = append(units, device.Slices...)
		} else {
			units = append(units, device)
		}
	}
	return units
}

// AllHaveGPM reports whether DCGM is known to need no GPU's counters.
func AllHaveGPM(devices []Device) bool {
	lacksGPM := func(d Device) bool {
		if d.Unasked && d.Name != "" {
			return !slices.ContainsFunc(devices, func(twin Device) bool { return twin.GPM && twin.Name == d.Name })
		}
		return !d.GPM
	}
	return len(devices) > 0 && !slices.ContainsFunc(devices, lacksGPM)
}

// AnyLost reports whether NVML has lost one of the GPUs.
func AnyLost(devices []Device) bool {
	return slices.ContainsFunc(devices, func(d Device) bool { return d.Lost })
}

// EnergyOf returns the meter of the card with this UUID, in joules. That of a card
// which the driver has only just started is left out, as it may have started over.
func EnergyOf(devices []Device, uuid string) (joules float64, known bool) {
	for _, device := range devices {
		if device.UUID == uuid && device.Energy != nil && !device.WasCold() {
			return *device.Energy, true
		}
	}
	return 0, false
}

// ECCOf returns the count of uncorrected errors of the card with this UUID.
func ECCOf(devices []Device, uuid string) (count int, known bool) {
	for _, device := range devices {
		if device.UUID == uuid && device.ECCUncorrected != nil {
			return *device.ECCUncorrected, true
		}
	}
	return 0, false
}

// NodeInterval is the time between two samples of "gpuwrap-gpu watch-node".
const NodeInterval = 2 * time.Second

// NoSliceUtilization is why a MIG slice's Sample lacks the utilisation.
const NoSliceUtilization = "MIG slices have no utilisation figure"

// Sample is one line of "gpuwrap-gpu watch": one GPU or slice at one moment.
type Sample struct {
	UUID   string                 `json:"uuid"`
	Values map[job.Metric]float64 `json:"values,omitempty"`
	// Unknown says why a metric is missing. A reason is sent once, and again only if it changes.
	Unknown map[job.Metric]string `json:"unknown,omitempty"`
	// Awaited says why a metric has had no value yet. That matters only if it never gets one.
	Awaited      map[job.Metric]string `json:"awaited,omitempty"`
	ActivityFrom string                `json:"activity_from,omitempty"`
	Processes    []Process             `json:"processes,omitempty"`
	Xids         []int                 `json:"xids,omitempty"`
	// Lost means that NVML reports the GPU lost.
	Lost bool `json:"lost,omitempty"`
	// Error says why there will be no samples.
	Error string `json:"error,omitempty"`
}

// ProfileName names a MIG slice as nvidia-smi does, such as 3g.20gb or 1c.3g.20gb.
// A slice's memory is a whole number of eighths of the card's, less some overhead.
func ProfileName(gpuSlices, computeSlices int, memory, cardMemory int64) string {
	gigabytes := math.Ceil(float64(memory) / float64(units.GiB))
	if cardMemory > 0 {
		eighths := math.Ceil(8 * float64(memory) / float64(cardMemory))
		gigabytes = math.Round(eighths / 8 * math.Ceil(float64(cardMemory)/float64(units.GiB)))
	}
	name := fmt.Sprintf("%dg.%.0fgb", gpuSlices, gigabytes)
	if computeSlices != gpuSlices {
		name = fmt.Sprintf("%dc.%s", computeSlices, name)
	}
	return name
}

// CapFile finds a compute instance's device file in the driver's mig-minors table.
func CapFile(table string, minor, gpuInstance, computeInstance int) string {
	key := fmt.Sprintf("gpu%d/gi%d/ci%d/access ", minor, gpuInstance, computeInstance)
	for line := range strings.Lines(table) {
		if number, found := strings.CutPrefix(line, key); found {
			return "nvidia-cap" + strings.TrimSpace(number)
		}
	}
	return ""
}

// IsMPSServer reports whether the process is NVIDIA's MPS server, which holds a GPU on its clients' behalf.
func (p Process) IsMPSServer() bool {
	return strings.HasPrefix(proc.Host.Name(p.PID), "nvidia-cuda-mps")
}
