package series

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/base/safefile"
	"github.com/gpuwrap/gpuwrap/internal/stored/job"
)

// Format is the version of the file that this release writes: a header, and then
// a line of JSON for each point.
const Format = 1

// maxTail is how much is appended to a file before it is written afresh, merged.
const maxTail = 256 << 10

type line struct {
	Source  string `json:"source"`
	StartMS int64  `json:"start_ms"`
	SpanMS  int64  `json:"span_ms"`
	// Values holds mean, peak and the milliseconds known. Each is left out where
	// it, and what follows it, is the mean or the span.
	Values map[job.Metric][]float64 `json:"values"`
}

func appendPoint(out []byte, source string, point *Point) []byte {
	start := point.Start.UnixMilli()
	l := line{source, start, max(point.End.UnixMilli()-start, 1), map[job.Metric][]float64{}}
	for i, value := range point.values {
		numbers := []float64{rounded(value.Mean), rounded(value.Peak), float64(max(value.Known.Milliseconds(), 1))}
		if math.Abs(numbers[2]-float64(l.SpanMS)) <= 1 {
			if numbers = numbers[:2]; numbers[0] == numbers[1] {
				numbers = numbers[:1]
			}
		}
		if value.Known > 0 {
			l.Values[job.Metrics[i]] = numbers
		}
	}
	encoded, _ := json.Marshal(l) // every number is finite
	return append(append(out, encoded...), '\n')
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
		if json.Unmarshal(lines.Bytes(), &l) != nil || l.SpanMS <= 0 || l.StartMS < 0 || max(l.SpanMS, l.StartMS) > 1<<42 {
			continue
		}
		point := Point{Start: time.UnixMilli(l.StartMS), End: time.UnixMilli(l.StartMS + l.SpanMS)}
		for metric, numbers := range l.Values {
			if len(numbers) == 0 {
				continue
			}
			known := float64(l.SpanMS)
			if len(numbers) > 2 {
				known = min(numbers[2], known)
			}
			point.set(metric, Value{numbers[0], numbers[min(1, len(numbers)-1)], time.Duration(known) * time.Millisecond})
		}
		set.add(l.Source, &point)
	}
	return set, lines.Err()
}

// Journal gathers a run's samples, and keeps files up to date by appending to
// them, so that SIGKILL loses none that was flushed. Any goroutine may use it.
type Journal struct {
	mu  sync.Mutex
	set Set
	// tail holds the lines since the last merge, and epoch counts the merges.
	tail  []byte
	epoch int
}

// Add records a sample that stands for the time from start to end.
func (j *Journal) Add(source string, start, end time.Time, values map[job.Metric]float64) {
	point := Point{Start: start, End: end}
	for metric, value := range values {
		point.set(metric, Value{value, value, max(end.Sub(start), time.Millisecond)})
	}
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.set == nil {
		j.set = Set{}
	}
	j.set.add(source, &point)
	if j.tail = appendPoint(j.tail, source, &point); len(j.tail) > maxTail {
		j.tail, j.epoch = nil, j.epoch+1
	}
}

// Digest sums up one GPU so far.
func (j *Journal) Digest(source string) (map[job.Metric]job.Stat, job.Profile) {
	j.mu.Lock()
	defer j.mu.Unlock()
	s := cmp.Or(j.set[source], &Series{})
	return s.Stats(), s.Profile(job.Utilization, job.SMActivity)
}

// Copy is how far one file has been written. It belongs to one goroutine.
type Copy struct {
	started       bool
	epoch, offset int
}

// Flush brings a file up to date. The journal is not locked while it is written,
// as the storage may hang.
func (j *Journal) Flush(path string, c *Copy) error {
	j.mu.Lock()
	var data []byte
	afresh := !c.started || c.epoch != j.epoch
	if afresh && len(j.set) > 0 {
		data = fmt.Appendf(nil, "{\"format\":%d}\n", Format)
		for _, source := range slices.Sorted(maps.Keys(j.set)) {
			for i := range j.set[source].Points {
				data = appendPoint(data, source, &j.set[source].Points[i])
			}
		}
	} else if !afresh {
		data = j.tail[c.offset:]
	}
	reached := Copy{true, j.epoch, len(j.tail)}
	j.mu.Unlock()
	if len(data) == 0 {
		return nil
	}

	write := func(file *os.File) error {
		_, err := file.Write(data)
		return err
	}
	var err error
	var file *os.File
	if afresh {
		err = safefile.Write(path, write)
	} else if file, err = os.OpenFile(path, os.O_WRONLY|os.O_APPEND, 0); err == nil {
		err = errors.Join(write(file), file.Close())
	}
	if *c = reached; err != nil {
		c.started = false
	}
	return err
}
