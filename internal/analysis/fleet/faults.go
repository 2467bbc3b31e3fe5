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
	thermalThrottle
	hardwareThrottle
	faultKinds
)

// mostXids is more numbers than the driver has.
const mostXids = 256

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

// faultHistory is the faults of some jobs.
type faultHistory struct {
	faultCounts
	jobs, lastEnd int64
}

func (f *faultHistory) add(more faultHistory) {
	for kind, count := range more.counts {
		f.counts[kind] += count
	}
	f.addXids(more.xids)
	f.jobs += more.jobs
	f.lastEnd = max(f.lastEnd, more.lastEnd)
}

func (f *faultHistory) describe(zone *time.Location) Faults {
	return Faults{
		Repeated:         f.jobs > 1 || f.counts[xidErrors]+f.counts[eccErrors]+f.counts[losses] > 1,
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

type nodeKey struct{ cluster, node nameID }

type cardKey struct {
	nodeKey
	gpu, model nameID
}

// cardFaults is what jobs met on one card.
type cardFaults struct {
	faultHistory
	// shared sightings are kept apart until all are known, since jobs that ran together saw the same faults.
	shared []sharedSighting
}

type sharedSighting struct {
	span
	counts [faultKinds]int64
}

// faultBook gathers the faults of all cards.
type faultBook struct {
	cards map[cardKey]*cardFaults
	// nodeJobs counts the jobs that met a fault on a card of their own.
	nodeJobs map[nodeKey]int64
}

func newFaultBook() faultBook {
	return faultBook{cards: map[cardKey]*cardFaults{}, nodeJobs: map[nodeKey]int64{}}
}

func (b faultBook) add(h *holding) {
	node := nodeKey{cluster: h.cluster, node: h.node}
	hasOwn := false
	for _, s := range h.sightings {
		card := entryOf(b.cards, cardKey{nodeKey: node, gpu: s.gpu, model: s.model})
		if s.isShared {
			card.shared = append(card.shared, sharedSighting{span: h.span, counts: s.counts})
			card.add(faultHistory{faultCounts: faultCounts{xids: s.xids}, lastEnd: h.end})
			continue
		}
		card.add(faultHistory{faultCounts: s.faultCounts, jobs: 1, lastEnd: h.end})
		hasOwn = true
	}
	if hasOwn {
		b.nodeJobs[node]++
	}
}

func (b faultBook) absorb(other faultBook) {
	for key, more := range other.cards {
		card := entryOf(b.cards, key)
		card.add(more.faultHistory)
		card.shared = append(card.shared, more.shared...)
	}
	for node, jobs := range other.nodeJobs {
		b.nodeJobs[node] += jobs
	}
}

// leastFaults returns the fewest faults that explain what the jobs on a shared card saw.
// That is the largest sum over jobs that did not overlap, since only those cannot have seen the same fault.
func leastFaults(sightings []sharedSighting) (least faultHistory) {
	slices.SortFunc(sightings, func(a, b sharedSighting) int {
		return cmp.Or(cmp.Compare(a.end, b.end), cmp.Compare(a.start, b.start), slices.Compare(a.counts[:], b.counts[:]))
	})
	// upTo[n] is the faults that the first n jobs need.
	upTo := make([]faultHistory, 1, len(sightings)+1)
	for i, s := range sightings {
		endedBefore := sort.Search(i, func(n int) bool { return sightings[n].end > s.start })
		before := upTo[endedBefore]
		least.jobs = max(least.jobs, before.jobs+1)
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
	for key, card := range b.cards {
		card.add(leastFaults(card.shared))
		gpus = append(gpus, FaultyGPU{
			Cluster: names[key.cluster], Node: names[key.node], GPU: names[key.gpu], Model: names[key.model], Faults: card.describe(zone),
		})
		node := entryOf(byNode, key.nodeKey)
		node.add(card.faultHistory)
		node.gpus++
		node.shared = append(node.shared, card.shared...)
	}
	nodes := []FaultyNode{}
	for key, node := range byNode {
		// A job that met faults on several cards is still one job.
		node.jobs = b.nodeJobs[key] + leastFaults(node.shared).jobs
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
