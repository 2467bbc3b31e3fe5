// Package trace reads profilers' files into one stream of events.
package trace

import (
	"bytes"
	"errors"
	"fmt"
	"io"

	"github.com/gpuwrap/gpuwrap/internal/job"
	"github.com/gpuwrap/gpuwrap/internal/sqlite"
)

// Kind is what an event stands for.
type Kind uint8

// The kinds of event. Those up to Memset occupy the GPU.
const (
	Kernel Kind = iota
	Graph       // a whole CUDA graph, whose kernels are not listed
	Copy
	Memset
	Call  // a CUDA API call on the host
	Range // an NVTX range or a PyTorch annotation
)

// OnGPU reports whether the event is time that a GPU spent working.
func (k Kind) OnGPU() bool { return k <= Memset }

// Event is one stretch of time, in nanoseconds on the trace's own clock.
type Event struct {
	Kind       Kind
	Start, End int64
	PID        int
	Device     int
	// Name is a copy's direction, and otherwise the name of what ran.
	Name  string
	Bytes int64
}

// Info is what a trace says beside its events.
type Info struct {
	// Rank is nil unless the file names one.
	Rank *int
	// Duration is the length of the capture in nanoseconds; 0 where unknown.
	Duration int64
	// GPUs maps an Event's Device to the GPU's model.
	GPUs        map[int]string
	Diagnostics []Diagnostic
	// Contexts lists the processes that created a CUDA context.
	Contexts []int
}

// Diagnostic is a remark of the profiler about one process, or about none (PID 0).
type Diagnostic struct {
	PID  int
	Text string
}

// Format is a kind of file.
type Format int

// The formats that Sniff tells apart. The last two need nsys before they can be read.
const (
	NsysExport Format = iota + 1
	PyTorchJSON
	NsysReport
	NsysStream
)

// StreamMark begins a .qdstrm file, and ends a whole one.
const StreamMark = "U3w[END]"

// ErrNotATrace marks a file of some other kind.
var ErrNotATrace = errors.New("not a trace")

// Sniff tells a file's format by its content, whatever its name.
func Sniff(path string) (Format, error) {
	file, err := job.OpenRegular(path, 0)
	if err != nil {
		return 0, err
	}
	defer file.Close()
	head, err := io.ReadAll(io.LimitReader(file, 256))
	if err != nil {
		return 0, err
	}
	startsWith := func(prefix string) bool { return bytes.HasPrefix(head, []byte(prefix)) }
	text := bytes.TrimLeft(head, "\ufeff \t\r\n")
	switch {
	case len(head) == 0:
		return 0, fmt.Errorf("%w: the file is empty", ErrNotATrace)
	case startsWith(sqlite.Magic):
		return NsysExport, nil
	case startsWith(StreamMark):
		return NsysStream, nil
	case startsWith("NVIDIA "):
		return NsysReport, nil
	case startsWith(gzipMagic), len(text) > 0 && (text[0] == '{' || text[0] == '['):
		return PyTorchJSON, nil
	}
	return 0, fmt.Errorf("%w: gpuwrap reads .nsys-rep, .qdstrm, nsys's SQLite exports and PyTorch profiler JSON", ErrNotATrace)
}

// Read passes each event of an export or a JSON trace to visit, in no set order.
// The Event is valid only during the call.
func Read(path string, visit func(*Event)) (Info, error) {
	format, err := Sniff(path)
	if err != nil {
		return Info{}, err
	}
	file, err := job.OpenRegular(path, 0)
	if err != nil {
		return Info{}, err
	}
	defer file.Close()
	if format == PyTorchJSON {
		return readPyTorch(file, visit)
	}
	stat, err := file.Stat()
	if err != nil {
		return Info{}, err
	}
	db, err := sqlite.Open(file, stat.Size())
	if err != nil {
		return Info{}, err
	}
	return readExport(db, visit)
}
