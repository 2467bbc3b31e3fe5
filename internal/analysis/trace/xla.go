package trace

import (
	"strconv"
	"strings"

	"github.com/gpuwrap/gpuwrap/internal/analysis/jsonscan"
)

// xlaStats is what XLA's profiler says of an event, in either of its formats.
type xlaStats struct {
	correlation, bytes, blocks int64
	isCopy, isMemset, isStep   bool
	isPageable                 bool
}

// take reads one stat. The details are words such as "grid:4,1,1" and "size:1024".
func (s *xlaStats) take(key, value string) {
	switch key {
	case "correlation_id":
		s.correlation, _ = strconv.ParseInt(value, 10, 64) // 0 is no id
	case "step_num":
		s.isStep = true
	case "kernel_details", "memcpy_details", "memset_details":
		s.isCopy = key == "memcpy_details"
		s.isMemset = key == "memset_details"
		for word := range strings.FieldsSeq(value) {
			s.takeDetail(word)
		}
	}
}

func (s *xlaStats) takeDetail(word string) {
	name, value, _ := strings.Cut(word, ":")
	switch name {
	case "size", "num_bytes":
		s.bytes = jsonscan.Int([]byte(value))
	case "kind_src", "kind_dst":
		s.isPageable = s.isPageable || value == "pageable"
	case "grid":
		s.blocks = 1
		for side := range strings.SplitSeq(value, ",") {
			s.blocks *= jsonscan.Int([]byte(side))
		}
	}
}

// xlaDevice reads a plane's name, such as "/device:GPU:3". In JSON, the host's name may come before it.
func xlaDevice(title string) (device int, isGPU bool) {
	_, number, isGPU := strings.Cut(title, "/device:GPU:")
	number, _, _ = strings.Cut(number, " ")
	device, err := strconv.Atoi(number)
	return device, isGPU && err == nil
}

// classifyXLA completes the event by the names of its plane and line. It leaves any other as it is.
func (r *emitter) classifyXLA(stats *xlaStats) {
	e := &r.event
	plane := r.info.Labels[[2]string{r.original.Process}]
	thread, _ := strconv.Atoi(r.original.Thread)
	if device, isGPU := xlaDevice(plane); isGPU {
		// A GPU's other lines, such as "XLA Ops", show the same time again.
		if strings.HasPrefix(r.info.Labels[[2]string{r.original.Process, r.original.Thread}], "Stream #") {
			e.Device = device
			e.Stream = thread
			r.describeXLAWork(stats)
		}
		return
	}
	if !strings.Contains(plane, "/host:") {
		return
	}
	e.TID = thread
	switch {
	case strings.HasPrefix(e.Name, "$"):
		// This is a Python call. Its file has no directory, so the user's code cannot be told from a library's.
	case stats.correlation > 0:
		e.Kind = Call
		e.Correlation = stats.correlation
		e.Name = xlaCallName(e.Name, stats)
		e.NameID = 0
	default:
		e.Kind = Range
		e.IsStep = stats.isStep
	}
}

func (r *emitter) describeXLAWork(stats *xlaStats) {
	e := &r.event
	e.Correlation = stats.correlation
	e.Bytes = stats.bytes
	switch {
	case stats.isCopy || strings.HasPrefix(e.Name, "Memcpy"):
		e.Kind = Copy
		e.Pageable = stats.isPageable
		e.Name = directionIn(e.Name)
		e.NameID = 0
	case stats.isMemset || strings.HasPrefix(e.Name, "Memset"):
		e.Kind = Memset
	default:
		e.Kind = Kernel
		e.Blocks = stats.blocks
	}
}

// xlaCallName names a call, which XLA may have named after the work that it asked for.
func xlaCallName(name string, stats *xlaStats) string {
	hasPrefix := strings.HasPrefix(name, "cu") || strings.HasPrefix(name, "hip")
	switch {
	case hasPrefix && !strings.ContainsAny(name, ":<(") && name != strings.ToLower(name):
		return name
	case stats.isCopy || strings.HasPrefix(name, "Memcpy"):
		return "cuMemcpyAsync"
	case stats.isMemset || strings.HasPrefix(name, "Memset"):
		return "cuMemsetAsync"
	}
	return "cuLaunchKernel"
}

// classifyJAX takes an event of JAX's JSON, which has no category, and gives every stat as text.
func (r *jsonReader) classifyJAX() {
	var stats xlaStats
	cursor := jsonscan.Over(r.original.Args)
	for key := range cursor.Members() {
		stats.take(string(key), string(jsonscan.Text(cursor.Raw())))
	}
	r.classifyXLA(&stats)
}
