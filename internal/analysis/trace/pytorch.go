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
			ID, ComputeMajor int
			Name             string
		}
		_ = json.Unmarshal(raw, &devices) // the GPUs then go unnamed
		for _, device := range devices {
			r.info.GPUs[device.ID] = GPU{Name: device.Name, Major: device.ComputeMajor}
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
		e.Name = pyTorchDirection(e.Name)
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
		r.readCallStack()
		return
	default:
		return
	}
	// A GPU event's "pid" is its device, and its "tid" its stream.
	if e.Kind.OnGPU() {
		e.Device = int(jsonscan.Int(process))
		e.Stream = int(jsonscan.Int(thread))
	} else {
		e.PID = int(jsonscan.Int(process))
		e.TID = int(jsonscan.Int(thread))
	}
	cursor := jsonscan.Over(r.original.Args)
	for key := range cursor.Members() {
		switch string(key) {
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

// pyTorchDirection reads a name such as "Memcpy HtoD (Pageable -> Device)".
func pyTorchDirection(name string) string {
	switch {
	case strings.Contains(name, "HtoD"):
		return HostToDevice
	case strings.Contains(name, "DtoH"):
		return DeviceToHost
	case strings.Contains(name, "DtoD"):
		return deviceToDevice
	case strings.Contains(name, "PtoP"):
		return peerToPeer
	}
	return otherCopy
}
