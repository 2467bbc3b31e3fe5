// Package series keeps usage over time in bounded space. As a run grows longer,
// neighbouring points are merged, and each keeps its mean and its peak.
package series

import (
	"bytes"
	"math"
	"slices"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/stored/job"
)

// MaxPoints bounds each source's series.
const MaxPoints = 400

// Task is the source of a task's own CPU, memory and rates. A GPU's source is its UUID.
const Task = "task"

// Value is one metric within one point.
type Value struct {
	Mean, Peak float64
	// Known is how much of the point's span the metric was known for.
	Known time.Duration
}

func (v *Value) merge(other Value) {
	if other.Known <= 0 {
		return
	}
	if v.Known == 0 || other.Peak > v.Peak {
		v.Peak = other.Peak
	}
	v.Known += other.Known
	v.Mean += (other.Mean - v.Mean) * float64(other.Known) / float64(v.Known)
}

// Point is a stretch of time, and what was sampled in it.
type Point struct {
	Start, End time.Time
	// values is indexed as job.Metrics is, and ends at the last that is known.
	values []Value
}

// makeRoom lengthens values by no more than is needed, as a wrapper keeps thousands of points.
func (p *Point) makeRoom(length int) {
	if length > len(p.values) {
		longer := make([]Value, length)
		copy(longer, p.values)
		p.values = longer
	}
}

// Get returns a metric, if it was known during the point.
func (p *Point) Get(metric job.Metric) (Value, bool) {
	if at := slices.Index(job.Metrics[:], metric); at >= 0 && at < len(p.values) {
		return p.values[at], p.values[at].Known > 0
	}
	return Value{}, false
}

// set ignores the metrics of later releases, and values that JSON could not hold.
func (p *Point) set(metric job.Metric, value Value) {
	at := slices.Index(job.Metrics[:], metric)
	isFinite := !math.IsNaN(value.Mean) && !math.IsInf(value.Mean, 0)
	if at >= 0 && isFinite {
		p.makeRoom(at + 1)
		p.values[at] = value
	}
}

func (p *Point) merge(later *Point) {
	if later.End.After(p.End) {
		p.End = later.End
	}
	p.makeRoom(len(later.values))
	for i := range later.values {
		p.values[i].merge(later.values[i])
	}
}

// Series is one source's points, in order of time.
type Series struct {
	Points []Point
	// width is the span up to which points are merged.
	width time.Duration
}

func (s *Series) add(point *Point) {
	if last := len(s.Points) - 1; last >= 0 && point.End.Sub(s.Points[last].Start) <= s.width {
		s.Points[last].merge(point)
		return
	}
	s.Points = append(s.Points, *point)
	if len(s.Points) > MaxPoints {
		// At least double the width, and merge the points again in place.
		s.width = max(2*s.width, 2*point.End.Sub(s.Points[0].Start)/MaxPoints, time.Millisecond)
		old := s.Points
		s.Points = old[:0]
		for _, point := range old {
			s.add(&point)
		}
	}
}

// Stats sums up the whole series.
func (s *Series) Stats() map[job.Metric]job.Stat {
	var all Point
	for i := range s.Points {
		all.merge(&s.Points[i])
	}
	stats := map[job.Metric]job.Stat{}
	for i, value := range all.values {
		if value.Known > 0 {
			stats[job.Metrics[i]] = job.Stat{Mean: rounded(value.Mean), Peak: rounded(value.Peak), Known: value.Known}
		}
	}
	return stats
}

// Profile is the first of metrics that is known, as a percentage over time.
func (s *Series) Profile(metrics ...job.Metric) job.Profile {
	if len(s.Points) == 0 {
		return job.Profile{}
	}
	const maxBins = 64
	bins := make([]Point, min(len(s.Points), maxBins))
	start := s.Points[0].Start
	width := max(s.Points[len(s.Points)-1].End.Sub(start)/time.Duration(len(bins)), 1)
	for i := range s.Points {
		point := &s.Points[i]
		middle := point.Start.Sub(start) + point.End.Sub(point.Start)/2
		bin := min(max(int(middle/width), 0), len(bins)-1)
		bins[bin].merge(point)
	}
	profile := job.Profile{Start: start.UnixNano(), Width: int64(width), Percent: bytes.Repeat([]byte{job.NotKnown}, len(bins))}
	for i := range bins {
		for _, metric := range slices.Backward(metrics) {
			if value, known := bins[i].Get(metric); known {
				profile.Percent[i] = byte(min(max(math.Round(value.Mean), 0), 100))
			}
		}
	}
	return profile
}

// rounded drops the digits that would only make the file larger.
func rounded(value float64) float64 {
	if value > 1e4 {
		return math.Round(value)
	}
	return math.Round(value*100) / 100
}

// Set holds the series of one run, by source.
type Set map[string]*Series

// maxSources bounds what a damaged file costs.
const maxSources = 256

func (set Set) add(source string, point *Point) {
	if set[source] == nil && len(set) < maxSources {
		set[source] = &Series{}
	}
	if set[source] != nil {
		set[source].add(point)
	}
}
