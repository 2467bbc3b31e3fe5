package trace

import (
	"fmt"
	"maps"
	"slices"
	"strings"
)

// Kind is what an event stands for.
type Kind uint8

// The kinds of event. Those up to Memset occupy the GPU.
const (
	Kernel Kind = iota
	Graph       // a whole CUDA graph, whose kernels are not listed
	Copy
	Memset
	Call    // a CUDA API call on the host
	Range   // an NVTX range or a PyTorch annotation
	Message // an MPI call
	Other   // anything else, which only a timeline shows
)

// OnGPU reports whether the event is time that a GPU spent working.
func (k Kind) OnGPU() bool { return k <= Memset }

// Event is one stretch of time, in nanoseconds on the trace's own clock.
type Event struct {
	Kind       Kind
	Start, End int64
	// PID is 0 for the GPU events of a JSON trace, which does not say whose they are.
	PID, TID       int
	Device, Stream int
	// Correlation is the same for a call and the GPU work that it asked for.
	Correlation int64
	// Name is a copy's direction, and otherwise the name of what ran. NameID, unless
	// 0, is a small number that stands for it throughout the trace.
	Name   string
	NameID int
	// Bytes is the size of a copy or memset, or of a collective's message where the trace has that.
	Bytes int64
	// Blocks is the size of a kernel's grid; 0 where unknown.
	Blocks int64
	// Failed marks a call that returned an error, and IsStep a range that its profiler calls a step.
	Failed, IsStep bool
	// IsOperator is set, under Options.Operators, for an event of kind Other that is one of PyTorch's operators.
	IsOperator bool
	// Pageable marks a copy to or from host memory that is not pinned.
	Pageable bool
	// Frames is set, under Options.Python, for an event of kind Other that says where Python was. It is one
	// call, such as "train.py(12): load". If WholeStack is set, it is several, innermost first, with ";" between them.
	Frames     string
	WholeStack bool
	// Original is set for every event of a JSON trace, and for an export's events of kind Other.
	Original *Original
}

// Original is an event as Trace Event JSON has it, which a timeline passes on.
type Original struct {
	Phase                     byte
	Name                      string
	Category, Process, Thread string
	// Node is set where the event itself names one.
	Node string
	// ID ties together the events of a flow or an asynchronous stretch.
	ID string
	// Args is JSON as the file has it, or empty.
	Args []byte
	// Checked means that Args is known to be strict JSON.
	Checked bool
}

// Info is what a trace says beside its events.
type Info struct {
	Profiler Profiler
	// Rank is nil unless the file names one.
	Rank *int
	Host string
	// Epoch is the wall-clock time, in Unix nanoseconds, of the trace's time 0.
	Epoch int64
	// Duration is the length of the capture in nanoseconds; 0 where unknown.
	Duration int64
	// GPUs describes each Event's Device.
	GPUs        map[int]GPU
	Diagnostics []Diagnostic
	// Contexts lists the processes that created a CUDA context.
	Contexts []int
	// Marks holds the last of gpuwrap's own marks from each process, by the process's serial number.
	Marks map[uint32]Mark
	// Labels has the names of threads by {process, thread}, and of processes by {process, ""}.
	Labels map[[2]string]string
	// Damage counts what could not be read, by what was wrong.
	Damage map[string]int64
	// SetAside counts the records whose times cannot be true.
	SetAside int64
}

// Profiler is the tool that made a trace, or "" where that is unknown.
type Profiler string

// The profilers.
const (
	Nsys    Profiler = "nsys"
	PyTorch Profiler = "pytorch"
	JAX     Profiler = "jax"
)

func newInfo() Info {
	return Info{GPUs: map[int]GPU{}, Labels: map[[2]string]string{}, Damage: map[string]int64{}}
}

// GPU is a device that a trace knows of.
type GPU struct {
	Name, UUID string
	// Major is the major number of its compute capability; 0 where unknown.
	Major int
	// SMs counts its multiprocessors; 0 where unknown.
	SMs int
	// Metrics holds the means of its hardware counters, in percent.
	Metrics map[string]float64
}

// Diagnostic is a message of the profiler's. Its PID is 0 if it is about no one process.
type Diagnostic struct {
	PID  int
	Text string
}

// The directions of a copy.
const (
	HostToDevice   = "host to device"
	DeviceToHost   = "device to host"
	deviceToDevice = "device to device"
	peerToPeer     = "peer to peer"
	otherCopy      = "other"
)

// DescribeDamage lists each fault with its count.
func DescribeDamage(damage map[string]int64) string {
	var faults []string
	for _, fault := range slices.Sorted(maps.Keys(damage)) {
		if damage[fault] > 1 {
			fault += fmt.Sprintf(" (%d times)", damage[fault])
		}
		faults = append(faults, fault)
	}
	return strings.Join(faults, "; ")
}
