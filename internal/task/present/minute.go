package present

import (
	"cmp"
	"math"
	"slices"
	"sync"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/stored/job"
	"github.com/gpuwrap/gpuwrap/internal/stored/series"
	"github.com/gpuwrap/gpuwrap/internal/system/gpu"
)

// Seconds is how many loads a GPU's last minute has.
const Seconds = 60

const (
	// readingLasts bridges a sample that is late. After that, a GPU's figures are unknown.
	readingLasts = 3 * time.Second
	// maxReadings is more than a minute of them, which come once a second.
	maxReadings = Seconds + 10
)

// GPU is the last minute of one of a task's GPUs.
type GPU struct {
	job.GPU
	// Load has a byte for each second, oldest first: 0 to 100, or job.NotKnown. It is empty without any reading.
	Load []byte `json:"load,omitempty"`
	// UsedBytes and Watts are the latest, or nil if they are unknown.
	UsedBytes *float64 `json:"used_bytes,omitempty"`
	Watts     *float64 `json:"watts,omitempty"`
	// PIDs are the processes that have a context on it.
	PIDs []int `json:"pids,omitempty"`
	// Note says why figures may be missing.
	Note string `json:"note,omitempty"`
}

// LastMinute keeps each GPU's latest samples, which the stored series merges in a long run.
// Any goroutine may use it, and its zero value is ready.
type LastMinute struct {
	mu     sync.Mutex
	byUUID map[string]*history
}

type history struct {
	loads    []reading
	latest   gpu.Sample
	latestAt time.Time
	problem  string
}

// reading is a load, and the time for which it stands.
type reading struct {
	from, until time.Time
	load        byte
}

// Add takes a sample that was made now.
func (m *LastMinute) Add(sample gpu.Sample, now time.Time) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.byUUID == nil {
		m.byUUID = map[string]*history{}
	}
	h := m.byUUID[sample.UUID]
	if h == nil {
		h = &history{}
		m.byUUID[sample.UUID] = h
	}
	h.problem = cmp.Or(sample.Error, sample.Unknown[job.Utilization], h.problem)
	if len(sample.Values) == 0 {
		return
	}
	h.latest = sample
	h.latestAt = now
	if len(h.loads) == maxReadings {
		h.loads = slices.Delete(h.loads, 0, 1)
	}
	h.loads = append(h.loads, reading{from: now, until: now.Add(readingLasts), load: loadOf(sampled(sample))})
}

// Fill gives a GPU the minute up to now.
func (m *LastMinute) Fill(one *GPU, now time.Time) {
	m.mu.Lock()
	defer m.mu.Unlock()
	h := m.byUUID[one.UUID]
	if h == nil {
		one.Note = cmp.Or(one.Note, "NVML has not answered yet")
		return
	}
	one.Load = bySecond(h.loads, now)
	one.Note = h.problem
	if now.Sub(h.latestAt) > readingLasts {
		one.Note = cmp.Or(one.Note, "NVML does not answer")
		return
	}
	one.setLatest(sampled(h.latest))
	for _, process := range h.latest.Processes {
		one.PIDs = append(one.PIDs, process.PID)
	}
}

// FillFromSeries gives a GPU the last minute that a stored series has.
func (g *GPU) FillFromSeries(stored *series.Series) {
	if stored == nil || len(stored.Points) == 0 {
		return
	}
	var loads []reading
	for i := range stored.Points {
		point := &stored.Points[i]
		loads = append(loads, reading{from: point.Start, until: point.End, load: loadOf(averaged(point))})
	}
	last := &stored.Points[len(stored.Points)-1]
	g.Load = bySecond(loads, last.End)
	g.setLatest(averaged(last))
}

// figures gives a metric's value, or nil if it is unknown.
type figures func(job.Metric) *float64

func sampled(sample gpu.Sample) figures {
	return func(metric job.Metric) *float64 {
		if value, known := sample.Values[metric]; known {
			return &value
		}
		return nil
	}
}

func averaged(point *series.Point) figures {
	return func(metric job.Metric) *float64 {
		if value, known := point.Get(metric); known {
			return &value.Mean
		}
		return nil
	}
}

func (g *GPU) setLatest(figure figures) {
	g.UsedBytes = figure(job.Memory)
	g.Watts = figure(job.Power)
}

// loadOf takes SM activity where there is no utilisation, as on a MIG slice.
func loadOf(figure figures) byte {
	load := cmp.Or(figure(job.Utilization), figure(job.SMActivity))
	if load == nil {
		return job.NotKnown
	}
	return byte(min(max(math.Round(*load), 0), 100))
}

// bySecond gives each second of the minute up to end the latest reading that stands for it.
func bySecond(readings []reading, end time.Time) []byte {
	loads := make([]byte, Seconds)
	for i := range loads {
		loads[i] = job.NotKnown
		at := end.Add(-time.Duration(Seconds-1-i) * time.Second)
		for _, r := range slices.Backward(readings) {
			if r.from.After(at) {
				continue
			}
			if !r.until.Before(at) {
				loads[i] = r.load
			}
			break
		}
	}
	return loads
}
