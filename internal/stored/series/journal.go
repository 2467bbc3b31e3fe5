package series

import (
	"cmp"
	"sync"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/base/safefile"
	"github.com/gpuwrap/gpuwrap/internal/stored/job"
)

// maxTail is how much is appended to a file before it is written afresh, with its points merged.
const maxTail = 256 << 10

// Journal gathers a run's samples, and keeps files up to date by appending to
// them, so that SIGKILL loses none that was flushed. Any goroutine may use it.
type Journal struct {
	mu  sync.Mutex
	set Set
	// tail holds the lines that files get appended. When it is too long it is emptied, and a new generation begins.
	tail       []byte
	generation int
}

// Resume returns a journal that goes on from a file, or an empty one if that cannot be read.
func Resume(path string) *Journal {
	set, _ := Read(path)
	return &Journal{set: set}
}

// Add records a sample that stands for the time from start to end.
func (j *Journal) Add(source string, start, end time.Time, values map[job.Metric]float64) {
	point := Point{Start: start, End: end}
	known := max(end.Sub(start), time.Millisecond)
	for metric, value := range values {
		point.set(metric, Value{Mean: value, Peak: value, Known: known})
	}
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.set == nil {
		j.set = Set{}
	}
	j.set.add(source, &point)
	j.tail = appendPoint(j.tail, source, &point)
	if len(j.tail) > maxTail {
		j.tail = nil
		j.generation++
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
type Copy = safefile.Copy

// Flush brings a file up to date. The journal is not locked while the file is written,
// as the storage may hang.
func (j *Journal) Flush(path string, c *Copy) error { return c.Apply(path, j.missingFrom(*c)) }

func (j *Journal) missingFrom(c Copy) safefile.Update {
	j.mu.Lock()
	defer j.mu.Unlock()
	if len(j.set) == 0 {
		return safefile.Update{}
	}
	return c.Missing(j.generation, j.tail, func() []byte { return encodeSet(j.set) })
}
