package timeline

import (
	"fmt"
	"slices"
)

// These keep the overview to a few MB before compression.
const (
	overviewBins = 200
	overviewRows = 128
)

// activity has, for each bin of time, a GPU's busy time or another process's count of events.
type activity struct {
	bins []int64
	// busyUntil is how far a GPU's time has been counted, so that work which overlaps counts once.
	busyUntil int64
}

// overview is a small trace of the whole job, with a bar for each part.
type overview struct {
	binWidth int64
	// events counts those of the whole job in each bin.
	events    []int64
	processes []*process
}

// newOverview gives rows to the GPUs first, and to other processes while there is room.
func newOverview(processes []*process, last int64) *overview {
	o := &overview{binWidth: last/overviewBins + 1, events: make([]int64, overviewBins)}
	for _, isGPU := range []bool{true, false} {
		for _, p := range processes {
			if p.isGPU == isGPU && len(o.processes) < overviewRows {
				p.activity.bins = make([]int64, overviewBins)
				o.processes = append(o.processes, p)
			}
		}
	}
	return o
}

// add counts an event. Events come in order of start.
func (o *overview) add(e *sortedEvent) {
	bin := min(uint64(e.start/o.binWidth), overviewBins-1)
	o.events[bin]++
	owner := e.thread.process
	a := &owner.activity
	switch {
	case a.bins == nil: // it has no row
	case !owner.isGPU:
		a.bins[bin]++
	case e.flags&onGPU != 0:
		from := max(e.start, a.busyUntil)
		end := e.start + e.length
		for ; from < end && bin < overviewBins; bin++ {
			to := min(int64(bin+1)*o.binWidth, end)
			if to > from {
				a.bins[bin] += to - from
				a.busyUntil = to
				from = to
			}
		}
	}
}

// render appends the overview's JSON. The whole job is its process 0.
func (o *overview) render(out []byte, index *Index) []byte {
	out = append(out, partHeader...)
	out = appendProcessName(out, &process{name: "whole job"})
	out = append(out, ",\n"+`{"ph":"M","name":"thread_name","pid":0,"tid":0,"args":{"name":"parts"}}`...)
	for _, part := range index.Parts {
		out = fmt.Appendf(out, ",\n"+`{"ph":"X","cat":"part","name":%q,"pid":0,"tid":0,"ts":`, part.File)
		out = appendMicroseconds(out, part.StartNS)
		out = append(out, `,"dur":`...)
		out = appendMicroseconds(out, part.LastStartNS-part.StartNS)
		out = fmt.Appendf(out, `,"args":{"events":%d}}`, part.Events)
	}
	out = o.appendCounter(out, 0, "events per second", o.events, 1e9)
	for _, p := range o.processes {
		if !slices.ContainsFunc(p.activity.bins, func(value int64) bool { return value > 0 }) {
			continue
		}
		out = append(out, ',')
		out = appendProcessName(out, p)
		if p.isGPU {
			out = o.appendCounter(out, p.id, "busy percent", p.activity.bins, 100)
		} else {
			out = o.appendCounter(out, p.id, "events per second", p.activity.bins, 1e9)
		}
	}
	return append(out, partFooter...)
}

// appendCounter writes each bin's value per nanosecond, times scale.
func (o *overview) appendCounter(out []byte, pid int, name string, bins []int64, scale float64) []byte {
	for bin, value := range bins {
		out = fmt.Appendf(out, ",\n"+`{"ph":"C","name":%q,"pid":%d,"ts":`, name, pid)
		out = appendMicroseconds(out, int64(bin)*o.binWidth)
		out = fmt.Appendf(out, `,"args":{"value":%.4g}}`, scale*float64(value)/float64(o.binWidth))
	}
	return out
}
