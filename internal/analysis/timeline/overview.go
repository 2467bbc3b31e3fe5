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

// activity is a row's busy time if it is a GPU, and else its count of events, over time.
type activity struct {
	bins    []int64
	reached int64
}

// overview is a small trace of the whole job, with a bar for each part.
type overview struct {
	width     int64
	all       []int64
	processes []*process
}

func newOverview(processes []*process, last int64) *overview {
	o := &overview{width: last/overviewBins + 1, all: make([]int64, overviewBins)}
	// GPUs have the first claim on a row.
	for _, isGPU := range []bool{true, false} {
		for _, p := range processes {
			if p.isGPU == isGPU && len(o.processes) < overviewRows {
				p.summary.bins, o.processes = make([]int64, overviewBins), append(o.processes, p)
			}
		}
	}
	return o
}

func (o *overview) add(e *sortedEvent) {
	bin, row := min(uint64(e.start/o.width), overviewBins-1), e.thread.process
	o.all[bin]++
	switch a := &row.summary; {
	case a.bins == nil:
	case !row.isGPU:
		a.bins[bin]++
	case e.flags&onGPU != 0:
		for from, end := max(e.start, a.reached), e.start+e.length; from < end && bin < overviewBins; bin++ {
			if to := min(int64(bin+1)*o.width, end); to > from {
				a.bins[bin], from, a.reached = a.bins[bin]+to-from, to, to
			}
		}
	}
}

func (o *overview) render(out []byte, index *Index) []byte {
	counter := func(pid int, name string, bins []int64, scale float64) {
		for bin, value := range bins {
			out = appendMicroseconds(fmt.Appendf(out, ",\n"+`{"ph":"C","name":%q,"pid":%d,"ts":`, name, pid), int64(bin)*o.width)
			out = fmt.Appendf(out, `,"args":{"value":%.4g}}`, scale*float64(value)/float64(o.width))
		}
	}
	out = appendProcessName(append(out, partHeader...), &process{name: "whole job"})
	out = append(out, ",\n"+`{"ph":"M","name":"thread_name","pid":0,"tid":0,"args":{"name":"parts"}}`...)
	for _, part := range index.Parts {
		out = appendMicroseconds(fmt.Appendf(out, ",\n"+`{"ph":"X","cat":"part","name":%q,"pid":0,"tid":0,"ts":`, part.File), part.StartNS)
		out = fmt.Appendf(appendMicroseconds(append(out, `,"dur":`...), part.LastStartNS-part.StartNS), `,"args":{"events":%d}}`, part.Events)
	}
	counter(0, "events per second", o.all, 1e9)
	for _, p := range o.processes {
		if !slices.ContainsFunc(p.summary.bins, func(value int64) bool { return value > 0 }) {
			continue
		}
		if out = appendProcessName(append(out, ','), p); p.isGPU {
			counter(p.id, "busy percent", p.summary.bins, 100)
		} else {
			counter(p.id, "events per second", p.summary.bins, 1e9)
		}
	}
	return append(out, partFooter...)
}
