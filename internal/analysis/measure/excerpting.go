package measure

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/analysis/code"
	"github.com/gpuwrap/gpuwrap/internal/analysis/kernels"
	"github.com/gpuwrap/gpuwrap/internal/base/text"
)

// These bound the excerpts of one trace.
const (
	maxExcerptWorkers = 8
	maxSpans          = 9000
	maxLanes          = 40
	maxLaneDepth      = 5
	excerptSteps      = 3
)

// excerpter replays one stretch of one worker once more, and keeps its events.
type excerpter struct {
	Excerpt
	replay *replay
	names  *nameTable
	// nameAt and textAt give the places in Names.
	nameAt map[nameID]int64
	textAt map[string]int64
	lanes  map[laneKey]*Lane
	spans  int
}

// laneKey orders the lanes. depth counts from the outermost range.
type laneKey struct {
	group     laneGroup
	id, depth int64
}

type laneGroup int

const (
	streamLanes laneGroup = iota
	idleLane
	callLanes
	rangeLanes
	operatorLanes
	stackLanes
)

var errPastExcerpts = errors.New("past the last excerpt")

// takeExcerpts goes through the parts of the sorted trace that show its busiest workers best.
func takeExcerpts(read sortedTrace, summary *Summary, replayed *replay, joined *join) ([]byte, error) {
	workers := slices.SortedStableFunc(slices.Values(summary.Workers), func(a, b Worker) int { return cmp.Compare(b.Kernels, a.Kernels) })
	var all []*excerpter
	for _, worker := range workers[:min(len(workers), maxExcerptWorkers)] {
		for _, chosen := range chooseExcerpts(&worker, replayed.eventsPerKernel()) {
			all = append(all, newExcerpter(chosen, read))
		}
	}
	if len(all) == 0 {
		return nil, nil
	}
	last := slices.MaxFunc(all, func(a, b *excerpter) int { return cmp.Compare(a.End, b.End) }).End
	isWanted := func(first, last int64) bool {
		return slices.ContainsFunc(all, func(x *excerpter) bool { return startOf(first) <= x.End && startOf(last) >= x.Start-(x.End-x.Start) })
	}
	var e sweepEvent
	err := read.sorter.MergeSome(isWanted, func(key int64, _ int, record []byte) error {
		e.decode(key, record)
		for _, x := range all {
			x.add(&e)
		}
		// The work after an excerpt's end still closes its last gap.
		if e.start > last && e.class < gpuClasses {
			return errPastExcerpts
		}
		return nil
	})
	if err != nil && !errors.Is(err, errPastExcerpts) {
		return nil, err
	}
	var excerpts []Excerpt
	for _, x := range all {
		x.addStacks(joined)
		excerpts = append(excerpts, x.finish())
	}
	return encodeExcerpts(excerpts)
}

// chooseExcerpts returns only the bounds of each.
func chooseExcerpts(w *Worker, eventsPerKernel float64) []Excerpt {
	account := cmp.Or(w.Steady, w.Once)
	span := account.End - account.Start
	if span <= 0 {
		return nil
	}
	fitting := int64(min(float64(span)*maxSpans/(eventsPerKernel*float64(max(account.Kernels, 1))), float64(span)))
	typical := Excerpt{PID: w.PID, Device: w.Device, IsTypical: true, Start: account.Start + (span-fitting)/2}
	length := fitting
	if w.Steps != nil && w.Steady != nil {
		length = excerptSteps * w.Steps.MeanNS
		typical.Start = max(min(w.Steps.typicalStart, account.End-length), account.Start)
		length = min(length, account.End-typical.Start)
	}
	typical.End = typical.Start + max(length, 1)

	losses := account.Times
	losses[Compute] = 0
	losses[PlainMath] = 0
	loss := losses.Largest()
	at := account.LongestAt[loss]
	if 20*losses[loss] < account.Times.Sum() || at >= typical.Start && at < typical.Start+min(length, fitting) {
		return []Excerpt{typical}
	}
	margin := max(min(length, fitting)/excerptSteps, int64(time.Microsecond))
	worst := Excerpt{PID: w.PID, Device: w.Device, Start: max(at-margin, account.Start), End: min(at+account.Longest[loss]+margin, account.End)}
	if worst.End <= worst.Start {
		return []Excerpt{typical}
	}
	return []Excerpt{typical, worst}
}

func newExcerpter(bounds Excerpt, read sortedTrace) *excerpter {
	x := &excerpter{
		Excerpt: bounds, replay: newReplay(read.counted.names, read.info), names: read.counted.names,
		nameAt: map[nameID]int64{}, textAt: map[string]int64{}, lanes: map[laneKey]*Lane{},
	}
	x.replay.shared.launchRoom = 1 << 13
	x.replay.shared.logRoom = 0
	x.replay.onGap = func(category Category, start, end int64) {
		// Shorter gaps are plain to see, and too many to keep.
		const least = int64(2 * time.Microsecond)
		x.Idle[category] += max(min(end, x.End)-max(start, x.Start), 0)
		if end-start >= least {
			x.addSpan(laneKey{group: idleLane}, start, end, x.placeOf(categoryKeys[category]), categoryKeys[category])
		}
	}
	return x
}

func (x *excerpter) add(e *sweepEvent) {
	isWork := e.class < gpuClasses
	// What comes just before the excerpt tells why the GPU idles at its start.
	isOutside := e.end < x.Start-(x.End-x.Start) || e.start > x.End && x.replay.sweep != nil && x.replay.sweep.drained > x.End
	if e.class == pythonCall || e.pid != x.PID || isWork && e.device != x.Device || isOutside {
		return
	}
	x.replay.add(e)
	if x.spans >= maxSpans {
		x.End = min(x.End, max(e.start, x.Start+1))
	}
	if e.end < x.Start || e.start >= x.End {
		return
	}
	key := laneKey{group: callLanes, id: e.lane}
	kind := SpanCall
	switch {
	case isWork:
		key.group = streamLanes
		kind = kindOfWork(e)
	case e.class == operator:
		key.group = operatorLanes
		key.depth = int64(len(x.replay.host.threadOf(e.lane).operators) - 1)
		kind = SpanOperator
	case e.class > operator || e.class == messaging:
		key.group = rangeLanes
		kind = SpanRange
		// A lane takes the range if its last one has ended.
		for x.isTaken(key, e.start) {
			key.depth++
		}
	}
	if key.depth < maxLaneDepth && (key.group != operatorLanes || key.depth == 0) {
		x.addSpan(key, e.start, e.end, x.placeOfName(e), kind)
	}
}

func (x *excerpter) isTaken(key laneKey, at int64) bool {
	lane := x.lanes[key]
	if lane == nil {
		return false
	}
	last := lane.Spans[len(lane.Spans)-4:]
	return x.Start+last[0]+last[1] > at
}

func kindOfWork(e *sweepEvent) string {
	switch {
	case e.isKernel:
		return e.traits.class().Key()
	case e.class == compute:
		return kernels.Other.Key()
	}
	return categoryKeys[e.class]
}

func (x *excerpter) placeOfName(e *sweepEvent) int64 {
	place, known := x.nameAt[e.name]
	if !known {
		name := x.names.texts[e.name]
		if e.isKernel && e.class < gpuClasses {
			name = kernels.ShortName(name)
		}
		place = x.placeOf(cmp.Or(name, "memset"))
		x.nameAt[e.name] = place
	}
	if e.class.marksStep() && e.correlation > 0 {
		return x.placeOf(numbered(x.Names[place], e.correlation-1))
	}
	return place
}

func (x *excerpter) placeOf(name string) int64 {
	const longest = 120
	name = text.Clip(name, longest)
	place, known := x.textAt[name]
	if !known {
		place = int64(len(x.Names))
		x.textAt[name] = place
		x.Names = append(x.Names, name)
	}
	return place
}

func (x *excerpter) addSpan(key laneKey, start, end, name int64, kind string) {
	if end < x.Start || start >= x.End || x.lanes[key] == nil && len(x.lanes) >= maxLanes && key.group > idleLane && key.group != stackLanes {
		return
	}
	if x.lanes[key] == nil && len(x.lanes) >= 2*maxLanes {
		return
	}
	if x.lanes[key] == nil {
		x.lanes[key] = &Lane{Title: key.title()}
	}
	x.lanes[key].Spans = append(x.lanes[key].Spans, start-x.Start, end-start, name, x.placeOf(kind))
	x.spans++
}

func (k laneKey) title() string {
	switch {
	case k.depth > 0:
		return ""
	case k.group == streamLanes:
		return fmt.Sprint("GPU stream ", k.id)
	case k.group == idleLane:
		return "GPU idle"
	case k.group == stackLanes:
		return "Python stack"
	}
	return fmt.Sprint(map[laneGroup]string{callLanes: "CUDA calls", rangeLanes: "ranges", operatorLanes: "operators"}[k.group], ", ", k.id)
}

// addStacks draws the main thread's samples: the innermost frames of the user's own, and the function that they called.
func (x *excerpter) addStacks(joined *join) {
	rank, found := joined.ranks[x.PID]
	if !found {
		return
	}
	for _, sample := range joined.reading.Samples {
		start := sample.At - joined.epoch
		if start < x.Start || start >= x.End || !rank.Owns(sample.Spent) || !rank.IsMain(sample.Spent) || x.spans >= 2*maxSpans {
			continue
		}
		var labels []string
		place := rank.Place(sample.Stack)
		for _, frame := range slices.Backward(code.Current(joined.reading.Stacks[sample.Stack])) {
			if code.IsOwn(frame) || place.Own != nil && frame == *place.Own {
				labels = append(labels, frame.String())
			}
		}
		if place.Call != nil {
			labels = append(labels, code.CallName(*place.Call))
		}
		for depth, label := range labels[max(len(labels)-maxLaneDepth, 0):] {
			x.extendSpan(laneKey{group: stackLanes, depth: int64(depth)}, start, start+int64(sample.Time), x.placeOf(label))
		}
	}
}

// extendSpan joins a sample to the one before, if that is of the same frame.
func (x *excerpter) extendSpan(key laneKey, start, end, name int64) {
	if lane := x.lanes[key]; lane != nil {
		last := lane.Spans[len(lane.Spans)-4:]
		lastStart := x.Start + last[0]
		if last[2] == name && lastStart+last[1] >= start-(end-start) {
			last[1] = end - lastStart
			return
		}
		last[1] = max(min(last[1], start-lastStart), 0)
	}
	x.addSpan(key, start, end, name, SpanFrame)
}

func (x *excerpter) finish() Excerpt {
	keys := slices.SortedFunc(maps.Keys(x.lanes), func(a, b laneKey) int {
		return cmp.Or(cmp.Compare(a.group, b.group), cmp.Compare(a.id, b.id), cmp.Compare(a.depth, b.depth))
	})
	for _, key := range keys {
		x.Lanes = append(x.Lanes, *x.lanes[key])
	}
	return x.Excerpt
}
