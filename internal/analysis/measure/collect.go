package measure

import (
	"hash/crc32"
	"maps"

	"github.com/gpuwrap/gpuwrap/internal/analysis/spill"
	"github.com/gpuwrap/gpuwrap/internal/analysis/trace"
)

const (
	// shortRange cannot explain a long gap.
	shortRange = inputGap
	// smallCopy takes about as long from pinned memory as from any other.
	smallCopy = 64 << 10
	// maxTime keeps the sums of a damaged trace's times from overflowing.
	maxTime = 1 << 61
)

// The flags in a record, above its class.
const (
	isKernel = 1 << (5 + iota)
	fromHost
	toHost
)

// collector takes one goroutine's events, in any order. It counts them, and
// hands the sorter those that the sweep needs.
type collector struct {
	totals                  Totals
	processes               processes
	kernels, copies, ranges Tallies
	workers                 map[[2]int]*Worker
	sorted                  *spill.Writer

	// meanings caches what follows from a name, by the event's kind and NameID.
	meanings   [trace.Other][]*meaning
	unnumbered map[kindAndName]*meaning
	// worker and process are those of the last event.
	worker  *Worker
	process *process
	pid     int
	record  []byte
}

type kindAndName struct {
	kind trace.Kind
	name string
}

type meaning struct {
	class    class
	tally    *Tally
	nameKey  int64
	isLaunch bool
}

func newCollector(sorted *spill.Writer) *collector {
	return &collector{
		processes: processes{}, kernels: Tallies{}, copies: Tallies{}, ranges: Tallies{},
		workers: map[[2]int]*Worker{}, unnumbered: map[kindAndName]*meaning{}, sorted: sorted,
	}
}

func (c *collector) meaningOf(event *trace.Event) *meaning {
	cache := &c.meanings[event.Kind]
	if event.NameID < len(*cache) && (*cache)[event.NameID] != nil {
		return (*cache)[event.NameID]
	}
	key := kindAndName{event.Kind, event.Name}
	m := c.unnumbered[key]
	if m == nil {
		m = &meaning{class: classify(event.Kind, event.Name), nameKey: int64(crc32.ChecksumIEEE([]byte(event.Name)))}
		switch event.Kind {
		case trace.Kernel, trace.Graph:
			m.tally = c.kernels.get(event.Name)
		case trace.Copy:
			m.tally = c.copies.get(event.Name)
		case trace.Range:
			m.tally = c.ranges.get(event.Name)
		default:
			m.isLaunch = containsAny(event.Name, "LaunchKernel", "GraphLaunch")
		}
	}
	if len(c.unnumbered) < 2*maxNames {
		if c.unnumbered[key] = m; event.NameID > 0 {
			*cache = append(*cache, make([]*meaning, max(event.NameID+1-len(*cache), 0))...)
			(*cache)[event.NameID] = m
		}
	}
	return m
}

func (c *collector) add(event *trace.Event) {
	start := min(max(event.Start, -maxTime), maxTime)
	// A record that was saved before its work finished has no end.
	duration := min(max(event.End, start), maxTime) - start
	m := c.meaningOf(event)
	if m.tally != nil {
		m.tally.Count, m.tally.TotalNS, m.tally.Bytes = m.tally.Count+1, m.tally.TotalNS+duration, m.tally.Bytes+event.Bytes
	}
	c.count(event, m, duration)

	tag, detail := int64(m.class), int64(0)
	switch {
	case m.class == ignored || m.class == namedRange && duration < shortRange:
		return
	case m.class >= profilerStep:
		start, duration = start+duration, 0 // a step counts once it is done
	case event.Kind <= trace.Graph:
		tag, detail = tag|isKernel, m.nameKey
	case event.Kind == trace.Copy:
		if detail = event.Bytes; event.Pageable && event.Bytes >= smallCopy {
			tag = int64(pageableCopy)
		}
		if event.Name == trace.HostToDevice {
			tag |= fromHost
		} else if event.Pageable {
			tag |= toHost
		}
	}
	pid := event.PID
	if event.Original != nil {
		pid = 0 // a JSON trace is of one process
	}
	c.record = spill.Append(append(c.record[:0], byte(tag)), duration, int64(pid), event.Correlation)
	if event.Kind.OnGPU() {
		c.record = spill.Append(c.record, int64(event.Device), detail)
	} else if m.class == namedRange {
		c.record = append(c.record, event.Name[:min(len(event.Name), 80)]...)
	}
	c.sorted.Add(start, c.record)
}

func (c *collector) count(event *trace.Event, m *meaning, duration int64) {
	if event.Kind == trace.Range {
		c.totals.NVTXRanges++
	}
	if event.Kind > trace.Call {
		return
	}
	if c.process == nil || c.pid != event.PID {
		c.process, c.pid = c.processes.get(event.PID), event.PID
	}
	if event.Kind == trace.Call {
		c.totals.APICalls++
		c.process.calls++
		c.process.launched = c.process.launched || m.isLaunch
		return
	}
	c.process.worked = true
	if c.worker == nil || c.worker.PID != event.PID || c.worker.Device != event.Device {
		key := [2]int{event.PID, event.Device}
		if c.workers[key] == nil {
			c.workers[key] = &Worker{PID: event.PID, Device: event.Device}
		}
		c.worker = c.workers[key]
	}
	switch event.Kind {
	case trace.Kernel:
		c.totals.Kernels, c.totals.KernelNS = c.totals.Kernels+1, c.totals.KernelNS+duration
		c.worker.Kernels, c.worker.KernelNS = c.worker.Kernels+1, c.worker.KernelNS+duration
	case trace.Graph:
		c.totals.GraphLaunches++
	case trace.Copy:
		c.totals.Copies, c.totals.CopyBytes = c.totals.Copies+1, c.totals.CopyBytes+event.Bytes
	default:
		c.totals.Memsets++
	}
}

// absorb adds another goroutine's counts. Only one of them sees GPU work.
func (c *collector) absorb(other *collector) {
	c.totals.Add(other.totals)
	maps.Copy(c.workers, other.workers)
	c.kernels.AddAll(other.kernels.Top(maxNames + 1))
	c.copies.AddAll(other.copies.Top(maxNames + 1))
	c.ranges.AddAll(other.ranges.Top(maxNames + 1))
	for pid, theirs := range other.processes {
		ours := c.processes.get(pid)
		ours.calls, ours.launched, ours.worked = ours.calls+theirs.calls, ours.launched || theirs.launched, ours.worked || theirs.worked
	}
}
