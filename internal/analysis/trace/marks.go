package trace

import (
	"fmt"
	"strings"
)

// markPrefix begins the NVTX marks that wrapper/preload/flush makes.
const markPrefix = "gpuwrap-mark "

// Mark is an NVTX mark by which the flush library says that it has saved a process's
// earlier records. It is evidence about the trace, and never one of its events.
type Mark struct {
	PID int
	// Activity is the process's activity count up to which records were saved; see job.Tail.
	Activity uint64
	// Busy means that the process was still making records.
	Busy bool

	at int64
}

// takeMark reports whether an NVTX mark is one of gpuwrap's, and keeps each process's latest.
func (e *export) takeMark(event *Event) bool {
	fields, isOurs := strings.CutPrefix(event.Name, markPrefix)
	if !isOurs {
		return false
	}
	var serial uint32
	var state string
	mark := Mark{PID: event.PID, at: event.Start}
	if _, err := fmt.Sscan(fields, &serial, &mark.Activity, &state); err != nil {
		return false
	}
	mark.Busy = state == "busy"
	if earlier, known := e.marks[serial]; !known || mark.at >= earlier.at {
		e.marks[serial] = mark
	}
	return true
}
