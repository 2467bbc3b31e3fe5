package series

import (
	"bufio"
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/base/safefile"
	"github.com/gpuwrap/gpuwrap/internal/stored/job"
)

// Format is the version of the file that this release writes: a header, and then
// a line of JSON for each point.
const Format = 1

// maxMS is in the year 2109. Up to there, a time in milliseconds fits in a time.Duration.
const maxMS = 1 << 42

// line is a point as it is stored.
type line struct {
	Source  string `json:"source"`
	StartMS int64  `json:"start_ms"`
	SpanMS  int64  `json:"span_ms"`
	// Values holds each metric's mean, its peak, and for how many milliseconds it is known.
	// The last is left out if it is the whole span, and then the peak too if it is the mean.
	Values map[job.Metric][]float64 `json:"values"`
}

func encodeSet(set Set) []byte {
	data := fmt.Appendf(nil, "{\"format\":%d}\n", Format)
	for _, source := range slices.Sorted(maps.Keys(set)) {
		points := set[source].Points
		for i := range points {
			data = appendPoint(data, source, &points[i])
		}
	}
	return data
}

func appendPoint(out []byte, source string, point *Point) []byte {
	start := point.Start.UnixMilli()
	l := line{Source: source, StartMS: start, SpanMS: max(point.End.UnixMilli()-start, 1), Values: map[job.Metric][]float64{}}
	for i, value := range point.values {
		if value.Known > 0 {
			l.Values[job.Metrics[i]] = encodeValue(value, l.SpanMS)
		}
	}
	encoded, _ := json.Marshal(l) // every number is finite
	return append(append(out, encoded...), '\n')
}

func encodeValue(value Value, spanMS int64) []float64 {
	mean := rounded(value.Mean)
	peak := rounded(value.Peak)
	knownMS := float64(max(value.Known.Milliseconds(), 1))
	switch {
	case math.Abs(knownMS-float64(spanMS)) > 1:
		return []float64{mean, peak, knownMS}
	case peak != mean:
		return []float64{mean, peak}
	}
	return []float64{mean}
}

// Read returns what a file holds. A line that a kill has cut short is skipped.
func Read(path string) (Set, error) {
	file, err := safefile.OpenRegular(path, 0)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	lines := bufio.NewScanner(file)
	lines.Scan()
	if err := safefile.DecodeJSON(bytes.NewReader(lines.Bytes()), Format, &struct{}{}); err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	set := Set{}
	for lines.Scan() {
		var l line
		if json.Unmarshal(lines.Bytes(), &l) == nil && l.hasPossibleTimes() {
			set.add(l.Source, l.point())
		}
	}
	return set, lines.Err()
}

func (l line) hasPossibleTimes() bool {
	return l.StartMS >= 0 && l.SpanMS > 0 && max(l.StartMS, l.SpanMS) <= maxMS
}

func (l line) point() *Point {
	point := &Point{Start: time.UnixMilli(l.StartMS), End: time.UnixMilli(l.StartMS + l.SpanMS)}
	for metric, numbers := range l.Values {
		if len(numbers) > 0 {
			point.set(metric, decodeValue(numbers, l.SpanMS))
		}
	}
	return point
}

func decodeValue(numbers []float64, spanMS int64) Value {
	value := Value{Mean: numbers[0], Peak: numbers[0]}
	if len(numbers) > 1 {
		value.Peak = numbers[1]
	}
	knownMS := float64(spanMS)
	if len(numbers) > 2 {
		knownMS = min(max(numbers[2], 0), knownMS)
	}
	value.Known = time.Duration(knownMS) * time.Millisecond
	return value
}
