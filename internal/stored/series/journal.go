package series

import (
	"cmp"
	"errors"
	"os"
	"sync"
	"syscall"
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
type Copy struct {
	started    bool
	generation int
	// offset is how much of the journal's tail the file has.
	offset int
}

// Flush brings a file up to date. The journal is not locked while the file is written,
// as the storage may hang.
func (j *Journal) Flush(path string, c *Copy) error {
	data, isWhole, reached := j.missingFrom(*c)
	if len(data) == 0 {
		return nil
	}
	var err error
	if isWhole {
		err = safefile.Write(path, func(file *os.File) error {
			_, err := file.Write(data)
			return err
		})
	} else {
		err = appendTo(path, data)
	}
	if err != nil {
		*c = Copy{} // the next flush writes it afresh
		return err
	}
	*c = reached
	return nil
}

// missingFrom returns the lines that a file lacks, or its whole content if it must be written afresh.
func (j *Journal) missingFrom(c Copy) (data []byte, isWhole bool, reached Copy) {
	j.mu.Lock()
	defer j.mu.Unlock()
	reached = Copy{started: true, generation: j.generation, offset: len(j.tail)}
	switch {
	case len(j.set) == 0:
		return nil, false, c
	case c.started && c.generation == j.generation:
		return j.tail[c.offset:], false, reached
	}
	return encodeSet(j.set), true, reached
}

func appendTo(path string, data []byte) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_APPEND|syscall.O_NOFOLLOW, 0)
	if err != nil {
		return err
	}
	_, err = file.Write(data)
	return errors.Join(err, file.Close())
}
