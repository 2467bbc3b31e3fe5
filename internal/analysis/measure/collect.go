package measure

import (
	"hash/crc32"
	"maps"

	"github.com/gpuwrap/gpuwrap/internal/analysis/spill"
	"github.com/gpuwrap/gpuwrap/internal/analysis/trace"
)

const (
	// A range shorter than shortRange cannot explain a long gap, so it is not sorted.
	shortRange = inputGap
	// A copy below smallCopy bytes takes about as long from pinned memory as from any other.
	smallCopy = 64 << 10
	// maxTime keeps the sums of a damaged trace's times from overflowing.
	maxTime = 1 << 61
	// maxRangeName is how many bytes of a range's name a record holds.
	maxRangeName = 80
)

// A record for the sorter begins with one byte, which holds the event's class and these flags.
// The duration, pid and correlation id follow. GPU work then has its device, and a kernel's
// name hash or a copy's bytes. A range has its name. replay.visit reads them back.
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
	workers                 map[workerKey]*Worker
	sorted                  *spill.Writer
	python                  pythonCalls

	// These cache what follows from a name: by the event's kind and NameID, and by its kind and text.
	byNameID [trace.Other][]*nameInfo
	byName   map[kindAndName]*nameInfo
	// worker and process are those of the last event.
	worker  *Worker
	process *process
	pid     int
	record  []byte
}

type workerKey struct{ pid, device int }

type kindAndName struct {
	kind trace.Kind
	name string
}

// nameInfo is what all the events of one kind and name have in common.
type nameInfo struct {
	class    class
	tally    *Tally
	nameHash int64
	isLaunch bool
}

func newCollector(sorted *spill.Writer) *collector {
	return &collector{
		processes: processes{}, kernels: Tallies{}, copies: Tallies{}, ranges: Tallies{},
		workers: map[workerKey]*Worker{}, byName: map[kindAndName]*nameInfo{}, sorted: sorted,
	}
}

func (c *collector) infoOf(event *trace.Event) *nameInfo {
	byID := &c.byNameID[event.Kind]
	if event.NameID < len(*byID) && (*byID)[event.NameID] != nil {
		return (*byID)[event.NameID]
	}
	key := kindAndName{event.Kind, event.Name}
	info := c.byName[key]
	if info == nil {
		info = c.newInfo(event)
	}
	if len(c.byName) >= 2*maxNames {
		return info
	}
	c.byName[key] = info
	if event.NameID > 0 {
		missing := max(event.NameID+1-len(*byID), 0)
		*byID = append(*byID, make([]*nameInfo, missing)...)
		(*byID)[event.NameID] = info
	}
	return info
}

func (c *collector) newInfo(event *trace.Event) *nameInfo {
	info := &nameInfo{class: classify(event.Kind, event.Name), nameHash: int64(crc32.ChecksumIEEE([]byte(event.Name)))}
	switch event.Kind {
	case trace.Kernel, trace.Graph:
		info.tally = c.kernels.get(event.Name)
	case trace.Copy:
		info.tally = c.copies.get(event.Name)
	case trace.Range:
		info.tally = c.ranges.get(event.Name)
	default:
		info.isLaunch = containsAny(event.Name, "LaunchKernel", "GraphLaunch")
	}
	return info
}

func (c *collector) add(event *trace.Event) {
	start := min(max(event.Start, -maxTime), maxTime)
	// A record that was saved before its work finished has no end.
	duration := min(max(event.End, start), maxTime) - start
	if event.Kind == trace.Other {
		c.addPython(event, start, duration)
		return
	}
	info := c.infoOf(event)
	if info.tally != nil {
		info.tally.Count++
		info.tally.TotalNS += duration
		info.tally.Bytes += event.Bytes
	}
	c.count(event, info, duration)
	if info.class == ignored || info.class == namedRange && duration < shortRange {
		return
	}
	c.addRecord(event, info, start, duration)
}

func (c *collector) addRecord(event *trace.Event, info *nameInfo, start, duration int64) {
	tag := byte(info.class)
	var detail int64
	switch {
	case info.class >= profilerStep:
		// A step counts once it is done.
		start += duration
		duration = 0
	case event.Kind <= trace.Graph:
		tag |= isKernel
		detail = info.nameHash
	case event.Kind == trace.Copy:
		tag = copyTag(event)
		detail = event.Bytes
	}
	pid := event.PID
	if event.Original != nil {
		pid = 0 // a JSON trace is of one process
	}
	c.record = spill.Append(append(c.record[:0], tag), duration, int64(pid), event.Correlation)
	if event.Kind.OnGPU() {
		c.record = spill.Append(c.record, int64(event.Device), detail)
	} else if info.class == namedRange {
		c.record = append(c.record, event.Name[:min(len(event.Name), maxRangeName)]...)
	}
	c.sorted.Add(start, c.record)
}

func copyTag(event *trace.Event) byte {
	tag := byte(copying)
	if event.Pageable && event.Bytes >= smallCopy {
		tag = byte(pageableCopy)
	}
	if event.Name == trace.HostToDevice {
		tag |= fromHost
	} else if event.Pageable {
		tag |= toHost
	}
	return tag
}

func (c *collector) count(event *trace.Event, info *nameInfo, duration int64) {
	if event.Kind == trace.Range {
		c.totals.NVTXRanges++
	}
	if event.Kind > trace.Call {
		return
	}
	if c.process == nil || c.pid != event.PID {
		c.process = c.processes.get(event.PID)
		c.pid = event.PID
	}
	if event.Kind == trace.Call {
		c.totals.APICalls++
		c.process.calls++
		c.process.launched = c.process.launched || info.isLaunch
		return
	}
	c.process.worked = true
	if c.worker == nil || c.worker.PID != event.PID || c.worker.Device != event.Device {
		key := workerKey{event.PID, event.Device}
		if c.workers[key] == nil {
			c.workers[key] = &Worker{PID: event.PID, Device: event.Device}
		}
		c.worker = c.workers[key]
	}
	switch event.Kind {
	case trace.Kernel:
		c.totals.Kernels++
		c.totals.KernelNS += duration
		c.worker.Kernels++
		c.worker.KernelNS += duration
	case trace.Graph:
		c.totals.GraphLaunches++
	case trace.Copy:
		c.totals.Copies++
		c.totals.CopyBytes += event.Bytes
	default:
		c.totals.Memsets++
	}
}

// absorb adds another goroutine's counts. Only one of them sees GPU work.
func (c *collector) absorb(other *collector) {
	c.totals.Add(other.totals)
	maps.Copy(c.workers, other.workers)
	if len(other.python.texts) > 0 {
		c.python = other.python
	}
	c.kernels.AddAll(other.kernels.Top(maxNames + 1))
	c.copies.AddAll(other.copies.Top(maxNames + 1))
	c.ranges.AddAll(other.ranges.Top(maxNames + 1))
	for pid, theirs := range other.processes {
		ours := c.processes.get(pid)
		ours.calls += theirs.calls
		ours.launched = ours.launched || theirs.launched
		ours.worked = ours.worked || theirs.worked
	}
}
