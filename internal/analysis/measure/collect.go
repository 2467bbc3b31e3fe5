package measure

import (
	"hash/crc32"
	"maps"
	"math/bits"
	"slices"
	"strings"

	"github.com/gpuwrap/gpuwrap/internal/analysis/kernels"
	"github.com/gpuwrap/gpuwrap/internal/analysis/spill"
	"github.com/gpuwrap/gpuwrap/internal/analysis/trace"
)

const (
	// A copy below smallCopy bytes takes about as long from pinned memory as from any other.
	smallCopy = 64 << 10
	// maxTime keeps the sums of a damaged trace's times from overflowing.
	maxTime = 1<<61 - 1
	// maxCacheBytes bounds the names whose meaning is remembered.
	maxCacheBytes = 4 << 20
)

// collector takes one goroutine's events, in any order. It counts them, and
// hands the sorter those that the sweep needs.
type collector struct {
	totals                  Totals
	classes                 ClassTimes
	processes               processes
	kernels, copies, ranges Tallies
	workers                 map[workerKey]*Worker
	sorted                  *spill.Writer
	python                  pythonCalls
	names                   *nameTable
	origins                 map[kernels.Origin]bool
	usesMPI                 bool
	// rangeNames has, by pid, a bit for the hash of each range's name.
	rangeNames map[int]uint64

	possible possibleTimes
	times    timeSurvey
	setAside int64

	// These cache what follows from a name: by the event's kind and NameID, and by its kind and text.
	byNameID   [trace.Other + 1][]*nameInfo
	byName     map[kindAndName]*nameInfo
	cacheBytes int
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
	id       nameID
	nameHash int64
	traits   packedTraits
	// isLaunch and drains describe a call: it launches a kernel or graph, or waits for a whole stream.
	isLaunch, drains bool
	// number is the one in a range's name, or -1.
	number int64
}

func newCollector(sorted *spill.Writer, names *nameTable, possible possibleTimes) *collector {
	return &collector{
		processes: processes{}, kernels: Tallies{}, copies: Tallies{}, ranges: Tallies{},
		workers: map[workerKey]*Worker{}, byName: map[kindAndName]*nameInfo{}, origins: map[kernels.Origin]bool{}, rangeNames: map[int]uint64{},
		sorted: sorted, names: names, possible: possible,
	}
}

func (c *collector) infoOf(event *trace.Event) *nameInfo {
	const overhead = 128
	byID := &c.byNameID[event.Kind]
	if event.NameID < len(*byID) && (*byID)[event.NameID] != nil {
		return (*byID)[event.NameID]
	}
	key := kindAndName{event.Kind, event.Name}
	if event.Kind == trace.Range {
		key.name = withoutOperatorNumbers(key.name)
	}
	info := c.byName[key]
	if info == nil {
		info = c.newInfo(key)
		if c.cacheBytes > maxCacheBytes {
			c.forgetNames()
		}
		c.byName[key] = info
		c.cacheBytes += len(key.name) + overhead
	}
	if event.NameID > 0 {
		missing := max(event.NameID+1-len(*byID), 0)
		*byID = append(*byID, make([]*nameInfo, missing)...)
		(*byID)[event.NameID] = info
	}
	return info
}

func (c *collector) forgetNames() {
	clear(c.byName)
	c.cacheBytes = 0
	for _, byID := range c.byNameID {
		clear(byID)
	}
}

func (c *collector) newInfo(key kindAndName) *nameInfo {
	name := key.name
	info := &nameInfo{class: operator}
	if key.kind != trace.Kernel && key.kind != trace.Other {
		info.class = classify(key.kind, name)
	}
	switch key.kind {
	case trace.Kernel:
		traits := kernels.Describe(name)
		info.class = classifyKernel(traits)
		info.traits = packTraits(traits)
		info.tally = c.tallyIn(c.kernels, name)
		c.origins[traits.Origin] = true
	case trace.Graph:
		info.traits = isWholeGraph
		info.tally = c.tallyIn(c.kernels, name)
	case trace.Copy:
		info.tally = c.tallyIn(c.copies, name)
	case trace.Range:
		name = c.readRangeName(shortened(name), info)
		info.tally = c.tallyIn(c.ranges, name)
	default:
		info.isLaunch = containsAny(name, "LaunchKernel", "GraphLaunch", "LaunchCooperativeKernel")
		info.drains = info.class == syncing && !strings.Contains(name, "Event")
		c.usesMPI = c.usesMPI || key.kind == trace.Message
	}
	info.nameHash = int64(crc32.ChecksumIEEE([]byte(name)))
	info.id = c.names.idOf(name, false)
	return info
}

// readRangeName returns the name under which a range is counted.
func (c *collector) readRangeName(name string, info *nameInfo) string {
	var family string
	family, info.number = familyOf(name)
	c.usesMPI = c.usesMPI || strings.HasPrefix(name, "MPI_")
	if info.class == operator {
		c.origins[kernels.PyTorch] = true
	}
	if info.class.marksStep() {
		return family
	}
	return c.names.countedAs(name, family)
}

// tallyIn empties the cache if that may point to tallies which have been dropped.
func (c *collector) tallyIn(tallies Tallies, name string) *Tally {
	before := len(tallies)
	tally := tallies.get(name)
	if len(tallies) < before {
		c.forgetNames()
	}
	return tally
}

func (c *collector) add(event *trace.Event) {
	start := min(max(event.Start, -maxTime), maxTime)
	// A record that was saved before its work finished has no end.
	end := min(max(event.End, start), maxTime)
	if !c.possible.includes(event.Kind, start, end) {
		c.setAside++
		return
	}
	if event.End < event.Start && event.Kind.OnGPU() {
		c.setAside++ // it still counts as one, of no length
	}
	c.times.add(event, start, end)
	if event.Frames != "" {
		c.addPython(event, start, end-start)
	}
	if event.Kind == trace.Other && !event.IsOperator {
		return
	}
	info := c.infoOf(event)
	if info.tally != nil {
		c.addToTally(event, info, end-start)
	}
	c.count(event, info, end-start)
	if info.class != ignored {
		c.addRecord(event, info, start, end)
	}
}

func (c *collector) addToTally(event *trace.Event, info *nameInfo, duration int64) {
	info.tally.Count++
	info.tally.TotalNS += duration
	info.tally.Bytes += event.Bytes
	if info.id == 0 && info.tally.TotalNS > c.totals.KernelNS/1000 {
		info.id = c.names.idOf(info.tally.Name, true)
	}
}

func (c *collector) addRecord(event *trace.Event, info *nameInfo, start, end int64) {
	e := sweepEvent{class: info.class, start: start, end: end, name: info.id, lane: int64(event.TID), correlation: event.Correlation}
	// A JSON trace is of one process.
	if event.Original == nil {
		e.pid = event.PID
	}
	switch event.Kind {
	case trace.Kernel, trace.Graph:
		e.isKernel = true
		e.nameHash = info.nameHash
		e.traits = info.traits
		e.blocks = max(event.Blocks, 0)
	case trace.Copy:
		if event.Pageable && event.Bytes >= smallCopy {
			e.class = pageableCopy
		}
		e.fromHost = event.Name == trace.HostToDevice
		if !e.fromHost && event.Name != trace.DeviceToHost {
			e.traits = staysOnDevices
		}
		e.toHost = event.Pageable && !e.fromHost
	case trace.Call:
		e.isKernel = info.isLaunch && !event.Failed
		e.toHost = info.drains && end > start
	case trace.Range:
		if event.IsStep {
			e.class = trainingStep
		}
		e.correlation = info.number + 1
	default:
	}
	if event.Kind.OnGPU() {
		e.device = event.Device
		e.lane = int64(event.Stream)
		e.bytes = event.Bytes
	}
	c.record = e.appendTo(c.record[:0])
	c.sorted.Add(keyOf(start, e.class), c.record)
}

func (c *collector) count(event *trace.Event, info *nameInfo, duration int64) {
	if event.Kind == trace.Range {
		c.totals.NVTXRanges++
		if info.class != operator && event.Original == nil {
			c.rangeNames[event.PID] |= 1 << (info.nameHash % 64)
		}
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
		c.classes[info.traits.class()] += duration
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

// absorb adds another goroutine's counts. Only one of them sees GPU work and ranges.
func (c *collector) absorb(other *collector) {
	c.totals.Add(other.totals)
	c.classes.Add(&other.classes)
	c.times.absorb(&other.times)
	c.setAside += other.setAside
	c.usesMPI = c.usesMPI || other.usesMPI
	maps.Copy(c.workers, other.workers)
	maps.Copy(c.origins, other.origins)
	maps.Copy(c.rangeNames, other.rangeNames)
	maps.Copy(c.kernels, other.kernels)
	maps.Copy(c.copies, other.copies)
	maps.Copy(c.ranges, other.ranges)
	if len(other.python.texts) > 0 {
		c.python = other.python
	}
	for pid, theirs := range other.processes {
		ours := c.processes.get(pid)
		ours.calls += theirs.calls
		ours.launched = ours.launched || theirs.launched
		ours.worked = ours.worked || theirs.worked
	}
}

// withoutCUDA lists the processes that left no CUDA record, though their ranges show that they ran the same code as those which did.
// A loader's workers have ranges of their own.
func (c *collector) withoutCUDA() (pids []int) {
	const most = 1024
	var ofWorkers uint64
	for key := range c.workers {
		ofWorkers |= c.rangeNames[key.pid]
	}
	for _, pid := range slices.Sorted(maps.Keys(c.rangeNames)) {
		hasRecords := c.processes[pid] != nil && (c.processes[pid].worked || c.processes[pid].calls > 1)
		if !hasRecords && 2*bits.OnesCount64(c.rangeNames[pid]&ofWorkers) > bits.OnesCount64(ofWorkers) && len(pids) < most {
			pids = append(pids, pid)
		}
	}
	return pids
}
