package timeline

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"sort"
	"strings"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/analysis/trace"
	"github.com/gpuwrap/gpuwrap/internal/stored/stacks"
)

const (
	// maxStackRows bounds the rows of one group of lanes.
	maxStackRows = 16
	// leastShare of a span is what a stack needs to have slices of its own.
	leastShare = 0.02
)

// stackRow merges the equal outer frames of one stack after another into nested slices.
type stackRow struct {
	visit func(*trace.Event)
	laneGroup
	// open has the slices under way, outermost first, and since their starts. All have lasted until end so far.
	open  []*stackSlice
	since []int64
	end   int64
}

// newRow numbers the rows of a group from the second on.
func (d *stackDrawing) newRow(group laneGroup, number int) *stackRow {
	if number > 1 {
		group.name = fmt.Sprintf("%s %02d", group.name, number)
	}
	return &stackRow{visit: d.visit, laneGroup: group}
}

// shared counts the open slices that a path would continue.
func (r *stackRow) shared(path []*stackSlice) (count int) {
	for count < len(path) && count < len(r.open) && path[count] == r.open[count] {
		count++
	}
	return count
}

func (r *stackRow) add(path []*stackSlice, start, end int64) {
	if start != r.end {
		r.closeFrom(0)
	}
	kept := r.shared(path)
	r.closeFrom(kept)
	for _, slice := range path[kept:] {
		r.open = append(r.open, slice)
		r.since = append(r.since, start)
	}
	r.end = end
}

func (r *stackRow) closeFrom(outermost int) {
	for depth := outermost; depth < len(r.open); depth++ {
		// Each is a nanosecond shorter than its caller, as a viewer could nest two of equal length either way.
		end := r.end - int64(depth)
		if end <= r.since[depth] {
			break
		}
		original := trace.Original{Phase: 'X', Name: r.open[depth].name, Category: stacksCategory, Thread: r.name}
		original.Args = []byte(r.open[depth].args)
		original.Checked = true
		r.visit(&trace.Event{Kind: trace.Other, Start: r.since[depth], End: end, PID: r.pid, Original: &original})
	}
	r.open = r.open[:outermost]
	r.since = r.since[:outermost]
}

// drawSamples returns the times that the samples cover, in order.
func (d *stackDrawing) drawSamples(group laneGroup, samples []stacks.Sample) (covered []interval) {
	var rows []*stackRow
	for _, sample := range samples {
		path := d.pathOf(sample.Spent)
		start := sample.At - int64(sample.Time)
		// A sample's time need not reach exactly back to the one before it.
		slack := int64(sample.Time / 2)
		row := chooseRow(rows, path, start, slack)
		switch {
		case row != nil:
		case len(rows) > 0 && group.name == mainThreadRow:
			row = rows[0]
		case len(rows) < maxStackRows:
			row = d.newRow(group, len(rows)+1)
			rows = append(rows, row)
		default:
			continue
		}
		if len(row.open) > 0 && start-row.end <= slack {
			start = row.end
		}
		if start < sample.At {
			row.add(path, start, sample.At)
			covered = cover(covered, interval{start, sample.At})
		}
	}
	for _, row := range rows {
		row.closeFrom(0)
	}
	return covered
}

// chooseRow stands in for the thread's identity, which a sample lacks. Of the rows that are free by the sample's
// start, it prefers one that has just ended, and then the one whose stack is most alike. It returns nil if none is free.
func chooseRow(rows []*stackRow, path []*stackSlice, start, slack int64) (best *stackRow) {
	bestScore := -1
	for _, row := range rows {
		score := 0
		if start-row.end <= slack {
			score = 1 + row.shared(path)
		}
		if row.end-start <= slack && score > bestScore {
			best = row
			bestScore = score
		}
	}
	return best
}

// cover adds an interval that ends no earlier than those before it.
func cover(covered []interval, added interval) []interval {
	for len(covered) > 0 && covered[len(covered)-1].end >= added.start {
		added.start = min(added.start, covered[len(covered)-1].start)
		covered = covered[:len(covered)-1]
	}
	return append(covered, added)
}

// uncovered returns the pieces of whole that lie outside covered, and their length.
func uncovered(whole interval, covered []interval) (pieces []interval, length int64) {
	first := sort.Search(len(covered), func(i int) bool { return covered[i].end > whole.start })
	for _, taken := range covered[first:] {
		if taken.start >= whole.end {
			break
		}
		if taken.start > whole.start {
			pieces = append(pieces, interval{whole.start, taken.start})
		}
		whole.start = taken.end
	}
	if whole.start < whole.end {
		pieces = append(pieces, whole)
	}
	for _, piece := range pieces {
		length += piece.end - piece.start
	}
	return pieces, length
}

// drawSpans fills the group's first row wherever it has no samples. A span has no order, so its stacks lie side by side.
func (d *stackDrawing) drawSpans(group laneGroup, lane *laneTime, covered []interval) {
	row := d.newRow(group, 1)
	for _, number := range slices.Sorted(maps.Keys(lane.spans)) {
		whole := interval{max(d.Spans[number].Start.UnixNano(), row.end), d.Spans[number].End.UnixNano()}
		pieces, length := uncovered(whole, covered)
		shares, total := d.sharesOf(lane.spans[number], samplesIn(lane.samples, whole))
		// The time of several threads is squeezed into the one row. That of a short-lived one leaves a gap.
		const nearlyAll = 0.9
		if float64(total) < nearlyAll*float64(length) {
			total = time.Duration(length)
		}
		for _, piece := range pieces {
			row.divide(piece, shares, total)
		}
	}
	row.closeFrom(0)
}

func samplesIn(samples []stacks.Sample, during interval) []stacks.Sample {
	after := func(at int64) int { return sort.Search(len(samples), func(i int) bool { return samples[i].At > at }) }
	return samples[after(during.start):after(max(during.start, during.end))]
}

func (r *stackRow) divide(piece interval, shares []stackShare, total time.Duration) {
	start := piece.start
	var sum time.Duration
	for _, share := range shares {
		sum += share.time
		end := piece.end - int64(float64(piece.end-piece.start)*(1-float64(sum)/float64(total)))
		if end > start && end <= piece.end {
			r.add(share.path, start, end)
			start = end
		}
	}
}

type stackShare struct {
	path []*stackSlice
	time time.Duration
}

// sharesOf is a span's time without that of its samples, in an order that puts like stacks together.
func (d *stackDrawing) sharesOf(all []stacks.Spent, sampled []stacks.Sample) (shares []stackShare, total time.Duration) {
	times := map[stackInState]time.Duration{}
	for _, spent := range all {
		times[stackInState{spent.Stack, spent.State}] += spent.Time
	}
	for _, sample := range sampled {
		times[stackInState{sample.Stack, sample.State}] -= sample.Time
	}
	for _, spent := range times {
		total += max(spent, 0)
	}
	summary := d.remark("summary, not in order of time")
	others := stackShare{path: []*stackSlice{summary, d.remark("(other stacks)")}}
	for key, spent := range times {
		if spent <= 0 || float64(spent) < leastShare*float64(total) {
			others.time += max(spent, 0)
			continue
		}
		path := d.pathOf(stacks.Spent{Stack: key.stack, State: key.state})
		shares = append(shares, stackShare{append([]*stackSlice{summary}, path...), spent})
	}
	slices.SortFunc(shares, func(a, b stackShare) int {
		return cmp.Or(slices.CompareFunc(a.path, b.path, compareSlices), cmp.Compare(a.time, b.time))
	})
	if others.time > 0 {
		shares = append(shares, others)
	}
	return shares, total
}

func compareSlices(a, b *stackSlice) int {
	return cmp.Or(strings.Compare(a.name, b.name), strings.Compare(a.args, b.args))
}
