package fleet

import (
	"cmp"
	"slices"
	"sort"
	"strings"
	"time"
)

// The kinds of fault. Throttling is in milliseconds. A power cap is no fault, as a busy GPU often runs at it.
const (
	xidErrors = iota
	eccErrors
	losses
	// earlierLosses counts the jobs that found the card lost from their start.
	earlierLosses
	thermalThrottle
	hardwareThrottle
	faultKinds
)

// mostXids is more numbers than the driver has.
const mostXids = 256

// sustainedThrottle is enough to list a card for, even in one job. It is in milliseconds.
const sustainedThrottle = 120_000

// The driver reports a fall off the bus, and an uncorrected ECC error, with an Xid as well.
const xidOfALoss = 79

var xidsOfECC = []int{48, 94, 95}

type faultCounts struct {
	counts [faultKinds]int64
	xids   []int
}

func (f *faultCounts) addXids(more []int) {
	for _, xid := range more {
		if at, isKnown := slices.BinarySearch(f.xids, xid); !isKnown {
			f.xids = slices.Insert(f.xids, at, xid)
			f.xids = f.xids[:min(len(f.xids), mostXids)]
		}
	}
}

// errorCount does not count an error again for its Xid.
func (f *faultCounts) errorCount() int64 {
	hasXid := func(xid int) bool { return slices.Contains(f.xids, xid) }
	explained := f.counts[losses]*oneIf(hasXid(xidOfALoss)) + f.counts[eccErrors]*oneIf(slices.ContainsFunc(xidsOfECC, hasXid))
	return f.counts[losses] + f.counts[eccErrors] + max(f.counts[xidErrors]-explained, 0)
}

// faultHistory is the faults of some jobs.
type faultHistory struct {
	faultCounts
	jobs, lastEnd int64
	// isSustained means that a card was throttled for long. A short spell on each of a node's cards does not add up to that.
	isSustained bool
}

func (f *faultHistory) add(more faultHistory) {
	for kind, count := range more.counts {
		f.counts[kind] += count
	}
	f.addXids(more.xids)
	f.jobs += more.jobs
	f.lastEnd = max(f.lastEnd, more.lastEnd)
	f.isSustained = f.isSustained || more.isSustained
}

func (f *faultHistory) describe(zone *time.Location) Faults {
	return Faults{
		Repeated:         f.jobs > 1 || f.errorCount() > 1 || f.isSustained,
		Jobs:             f.jobs,
		XidErrors:        f.counts[xidErrors],
		Xids:             orEmpty(f.xids),
		ECCUncorrected:   f.counts[eccErrors],
		Lost:             f.counts[losses],
		ThermalThrottle:  seconds(float64(f.counts[thermalThrottle])),
		HardwareThrottle: seconds(float64(f.counts[hardwareThrottle])),
		Last:             timeIn(zone, f.lastEnd),
	}
}

// jobMark tells a job's first fault from its others, as it may have several attempts. A job's holdings come together.
type jobMark struct{ lastSerial int64 }

// count is 1 when it is first given a job's serial number, and 0 after that.
func (m *jobMark) count(serial int64) int64 {
	isNew := m.lastSerial != serial
	m.lastSerial = serial
	return oneIf(isNew)
}

// cardFaults is what jobs met on one card.
type cardFaults struct {
	faultHistory
	mark jobMark
	// shared sightings are kept apart until all are known, since jobs that ran together saw the same faults.
	shared []sharedSighting
}

func (c *cardFaults) absorb(other *cardFaults) {
	c.add(other.faultHistory)
	c.shared = append(c.shared, other.shared...)
}

// settle completes the history, once all sightings are known.
func (c *cardFaults) settle() {
	c.add(leastFaults(c.shared))
	// A card that stays lost has fallen once, though perhaps while no job had it.
	c.counts[losses] = max(c.counts[losses], min(c.counts[earlierLosses], 1))
	c.isSustained = max(c.counts[thermalThrottle], c.counts[hardwareThrottle]) >= sustainedThrottle
}

type sharedSighting struct {
	span
	counts [faultKinds]int64
	// jobs is 0 if the job has been counted already.
	jobs int64
}

// nodeJobs counts the jobs that met a fault on a card of their own.
type nodeJobs struct {
	mark jobMark
	jobs int64
}

// faultBook gathers the faults of all cards.
type faultBook struct {
	cards map[cardKey]*cardFaults
	nodes map[nodeKey]*nodeJobs
}

func newFaultBook() faultBook {
	return faultBook{cards: map[cardKey]*cardFaults{}, nodes: map[nodeKey]*nodeJobs{}}
}

func (b faultBook) add(jobSerial int64, h *holding) {
	key := nodeKey{cluster: h.cluster, node: h.node}
	for _, s := range h.sightings {
		card := entryOf(b.cards, cardKey{nodeKey: key, cardLabel: s.cardLabel})
		jobs := card.mark.count(jobSerial)
		if s.isShared {
			card.shared = append(card.shared, sharedSighting{span: h.span, counts: s.counts, jobs: jobs})
			card.add(faultHistory{faultCounts: faultCounts{xids: s.xids}, lastEnd: h.end})
			continue
		}
		card.add(faultHistory{faultCounts: s.faultCounts, jobs: jobs, lastEnd: h.end})
		node := entryOf(b.nodes, key)
		node.jobs += node.mark.count(jobSerial)
	}
}

func (b faultBook) absorb(other faultBook) {
	for key, more := range other.cards {
		entryOf(b.cards, key).absorb(more)
	}
	for key, more := range other.nodes {
		entryOf(b.nodes, key).jobs += more.jobs
	}
}

// leastFaults returns the fewest faults that explain what the jobs on a shared card saw.
// That is the largest sum over jobs that did not overlap, since only those cannot have seen the same fault.
func leastFaults(sightings []sharedSighting) (least faultHistory) {
	slices.SortFunc(sightings, func(a, b sharedSighting) int {
		return cmp.Or(cmp.Compare(a.end, b.end), cmp.Compare(a.start, b.start), slices.Compare(a.counts[:], b.counts[:]), cmp.Compare(a.jobs, b.jobs))
	})
	// upTo[n] is the faults that the first n jobs need.
	upTo := make([]faultHistory, 1, len(sightings)+1)
	for i, s := range sightings {
		endedBefore := sort.Search(i, func(n int) bool { return sightings[n].end > s.start })
		before := upTo[endedBefore]
		least.jobs = max(least.jobs, before.jobs+s.jobs)
		for kind, count := range s.counts {
			least.counts[kind] = max(least.counts[kind], before.counts[kind]+count)
		}
		upTo = append(upTo, least)
	}
	return least
}

func (b faultBook) list(names []string, zone *time.Location) ([]FaultyGPU, []FaultyNode) {
	type nodeFaults struct {
		faultHistory
		gpus int
		// shared has the times of the jobs on all its shared cards.
		shared []sharedSighting
	}
	gpus := []FaultyGPU{}
	byNode := map[nodeKey]*nodeFaults{}
	for key, card := range b.byCard(names) {
		card.settle()
		gpus = append(gpus, FaultyGPU{
			Cluster: names[key.cluster], Node: names[key.node], GPU: key.gpu, Model: card.model, Faults: card.describe(zone),
		})
		node := entryOf(byNode, key.nodeKey)
		node.add(card.faultHistory)
		node.gpus++
		node.shared = append(node.shared, card.shared...)
	}
	nodes := []FaultyNode{}
	for key, node := range byNode {
		// A job that met faults on several cards is still one job.
		node.jobs = entryOf(b.nodes, key).jobs + leastFaults(node.shared).jobs
		nodes = append(nodes, FaultyNode{Cluster: names[key.cluster], Node: names[key.node], GPUs: node.gpus, Faults: node.describe(zone)})
	}
	slices.SortFunc(gpus, func(a, b FaultyGPU) int {
		return cmp.Or(a.compare(b.Faults), slices.Compare([]string{a.Cluster, a.Node, a.GPU, a.Model}, []string{b.Cluster, b.Node, b.GPU, b.Model}))
	})
	slices.SortFunc(nodes, func(a, b FaultyNode) int {
		return cmp.Or(a.compare(b.Faults), strings.Compare(a.Cluster, b.Cluster), strings.Compare(a.Node, b.Node))
	})
	return gpus, nodes
}

// compare puts the worse first. Errors end jobs, so any of them is worse than throttling.
func (f Faults) compare(other Faults) int {
	errors := func(f Faults) int64 { return f.XidErrors + f.ECCUncorrected + f.Lost }
	throttling := func(f Faults) float64 { return f.ThermalThrottle + f.HardwareThrottle }
	if errors(f)+errors(other) == 0 {
		return cmp.Or(cmp.Compare(throttling(other), throttling(f)), cmp.Compare(other.Jobs, f.Jobs))
	}
	return cmp.Or(cmp.Compare(min(errors(other), 1), min(errors(f), 1)), cmp.Compare(other.Jobs, f.Jobs),
		cmp.Compare(errors(other), errors(f)), cmp.Compare(throttling(other), throttling(f)))
}

// entryOf makes the entry if the map lacks it.
func entryOf[K comparable, V any](entries map[K]*V, key K) *V {
	if entries[key] == nil {
		entries[key] = new(V)
	}
	return entries[key]
}
