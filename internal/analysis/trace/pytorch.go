package trace

import (
	"bytes"
	"encoding/json"
	"strings"

	"github.com/gpuwrap/gpuwrap/internal/analysis/jsonscan"
)

// readProperty reads a member of the outer object other than traceEvents.
func (r *jsonReader) readProperty(key string, raw []byte) {
	raw, _ = jsonscan.Strict(raw)
	switch key {
	case "baseTimeNanoseconds":
		r.info.Epoch = jsonscan.Int(raw)
	case "host_name":
		r.info.Host = string(jsonscan.Text(raw))
	case "distributedInfo":
		cursor := jsonscan.Over(raw)
		for key := range cursor.Members() {
			rank, ok := jsonscan.Scaled(cursor.Raw(), 0)
			if ok && rank >= 0 && string(key) == "rank" {
				r.info.Rank = new(int(rank))
			}
		}
	case "deviceProperties":
		var devices []struct {
			ID, ComputeMajor, NumSms, MultiProcessorCount int
			Name                                          string
		}
		_ = json.Unmarshal(raw, &devices) // the GPUs then go unnamed
		for _, device := range devices {
			r.info.GPUs[device.ID] = GPU{Name: device.Name, Major: device.ComputeMajor, SMs: max(device.NumSms, device.MultiProcessorCount)}
		}
	}
}

// classify completes r.event if its category is one of the PyTorch profiler's, old or new.
func (r *jsonReader) classify(process, thread []byte) {
	e := &r.event
	switch strings.ToLower(strings.TrimSpace(r.original.Category)) {
	case "kernel":
		e.Kind = Kernel
	case "gpu_memcpy", "memcpy":
		e.Kind = Copy
		e.Pageable = strings.Contains(e.Name, "Pageable")
		e.Name = directionIn(e.Name)
		e.NameID = 0
	case "gpu_memset", "memset":
		e.Kind = Memset
	case "cuda_runtime", "cuda_driver", "runtime":
		e.Kind = Call
	case "user_annotation":
		e.Kind = Range
	case "python_function":
		if r.options.Python {
			e.Frames = e.Name
		}
		return
	case "cpu_op", "operator":
		if !isAnnotation(e.Name) {
			r.readOperator(thread)
			return
		}
		e.Kind = Range
	default:
		return
	}
	r.info.Profiler = PyTorch
	// A GPU event's "pid" is its device, and its "tid" its stream.
	if e.Kind.OnGPU() {
		e.Device = int(jsonscan.Int(process))
		e.Stream = int(jsonscan.Int(bytes.TrimPrefix(thread, []byte("stream "))))
	} else {
		e.PID = int(jsonscan.Int(process))
		e.TID = int(jsonscan.Int(thread))
	}
	r.readArguments()
}

// isAnnotation recognises the ranges of PyTorch's own that releases before 1.12 list among the operators.
func isAnnotation(name string) bool {
	return strings.HasPrefix(name, "ProfilerStep#") || strings.HasPrefix(name, "enumerate(Data") || strings.HasPrefix(name, "Optimizer.")
}

func (r *jsonReader) readOperator(thread []byte) {
	r.info.Profiler = PyTorch
	r.readCallStack()
	if r.options.Operators {
		r.event.IsOperator = true
		r.event.TID = int(jsonscan.Int(thread))
	}
}

func (r *jsonReader) readArguments() {
	e := &r.event
	var elements, elementSize int64
	cursor := jsonscan.Over(r.original.Args)
	for key := range cursor.Members() {
		switch string(key) {
		case "grid":
			e.Blocks = productOf(cursor.Raw())
		case "In msg nelems", "Out msg nelems":
			elements = max(elements, jsonscan.Int(cursor.Raw()))
		case "dtype":
			elementSize = sizeOf(string(jsonscan.Text(cursor.Raw())))
		case "device":
			e.Device = int(jsonscan.Int(cursor.Raw()))
		case "stream":
			e.Stream = int(jsonscan.Int(cursor.Raw()))
		case "correlation":
			e.Correlation = jsonscan.Int(cursor.Raw())
		case "bytes":
			e.Bytes = jsonscan.Int(cursor.Raw())
		}
	}
	if e.Kind == Kernel {
		e.Bytes = elements * elementSize
	}
}

// productOf multiplies a list of numbers, and is 0 for anything else.
func productOf(list []byte) int64 {
	product := int64(1)
	sides := 0
	cursor := jsonscan.Over(list)
	for range cursor.Elements() {
		product *= jsonscan.Int(cursor.Raw())
		sides++
	}
	return product * int64(min(sides, 1))
}

// sizeOf is the bytes in one element of a type, or 0 for a type that is not known.
func sizeOf(dtype string) int64 {
	switch dtype {
	case "Double", "Long", "ComplexFloat":
		return 8
	case "Float", "Int":
		return 4
	case "Half", "BFloat16", "Short":
		return 2
	case "Byte", "Char", "Bool", "Float8_e4m3fn", "Float8_e5m2":
		return 1
	}
	return 0
}

// readCallStack takes an operator's stack, which is all that releases before python_function record.
func (r *jsonReader) readCallStack() {
	const key = "Call stack"
	if !r.options.Python || !bytes.Contains(r.original.Args, []byte(key)) {
		return
	}
	cursor := jsonscan.Over(r.original.Args)
	for member := range cursor.Members() {
		if string(member) == key {
			r.event.Frames = string(jsonscan.Text(cursor.Raw()))
			r.event.WholeStack = true
		}
	}
}

// directionIn reads a name such as "Memcpy HtoD (Pageable -> Device)" or "MemcpyH2D".
func directionIn(name string) string {
	has := func(part string) bool { return strings.Contains(name, part) }
	switch {
	case has("HtoD"), has("H2D"):
		return HostToDevice
	case has("DtoH"), has("D2H"):
		return DeviceToHost
	case has("DtoD"), has("D2D"):
		return deviceToDevice
	case has("PtoP"), has("P2P"):
		return peerToPeer
	}
	return otherCopy
}
