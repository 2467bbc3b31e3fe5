package summarize

import (
	"context"
	"fmt"
	"os"
	"runtime"
	"sync"

	"golang.org/x/sync/semaphore"

	"github.com/gpuwrap/gpuwrap/internal/base/units"
	"github.com/gpuwrap/gpuwrap/internal/stored/tracefile"
)

// converters lets nsys convert several files at once, as the CPUs and the memory allow.
type converters struct {
	// gate is held by the one that is next to begin, so that they begin in the order in which they came.
	gate  sync.Mutex
	mutex sync.Mutex
	// ended is closed when one ends.
	ended chan struct{}
	// running counts them, and promised is the memory that they may take. room is what there was before the first.
	running        int
	promised, room int64
	// endTurn is for the job's turn on this node, which all of them share.
	endTurn  func()
	finished int
}

// makeRoom waits until converting a file cannot cost a job its memory: none beside a live workload, and only as many as fit.
func (s *Summarizer) makeRoom(ctx context.Context, need int64) (release func(), err error) {
	c := &s.converters
	c.gate.Lock()
	defer c.gate.Unlock()
	for {
		ended, err := s.tryToBegin(ctx, need)
		if err != nil {
			return nil, err
		}
		if ended == nil {
			return func() { s.endConversion(need) }, nil
		}
		select {
		case <-ctx.Done():
			return nil, ctx.Err()
		case <-ended:
		}
	}
}

// tryToBegin returns something to wait for, or nil if the conversion may begin.
func (s *Summarizer) tryToBegin(ctx context.Context, need int64) (ended <-chan struct{}, err error) {
	c := &s.converters
	c.mutex.Lock()
	defer c.mutex.Unlock()
	if c.running > 0 && (c.running >= runtime.GOMAXPROCS(0) || c.promised+need > c.room || s.hasLiveWorkloads()) {
		return c.ended, nil
	}
	if c.running == 0 {
		c.endTurn, err = s.takeTurnInJob(ctx)
		if err != nil {
			return nil, err
		}
		c.room, err = s.roomFor(need)
		if err != nil {
			c.endTurn()
			return nil, err
		}
		c.ended = make(chan struct{})
	}
	c.running++
	c.promised += need
	s.showConversions()
	return nil, nil
}

func (s *Summarizer) endConversion(need int64) {
	c := &s.converters
	c.mutex.Lock()
	defer c.mutex.Unlock()
	c.running--
	c.finished++
	c.promised -= need
	if c.running == 0 {
		c.endTurn()
	}
	close(c.ended)
	c.ended = make(chan struct{})
	s.showConversions()
}

func (s *Summarizer) showConversions() {
	c := &s.converters
	if c.running == 0 {
		s.Progress.Doing("")
		return
	}
	s.Progress.Doing(fmt.Sprintf("converting with nsys: %d at work, %d of %d done", c.running, c.finished, max(s.expected, c.finished+c.running)))
}

// readingBudget bounds the traces that are read at once. A large one takes all of it, as it needs most of the report's memory.
const readingBudget = 32 * units.MiB

var reading = sync.OnceValue(func() *semaphore.Weighted { return semaphore.NewWeighted(readingBudget) })

// takeTurnToRead weighs a file by about how large an export of the same events would be.
func takeTurnToRead(ctx context.Context, path string) (release func(), err error) {
	info, err := os.Stat(path)
	if err != nil {
		return nil, err
	}
	weight := info.Size()
	if file, _ := tracefile.Identify(path); file.IsCompressed {
		weight *= 8
	} else if file.Format == tracefile.JSON {
		weight /= 2
	}
	weight = min(max(weight, readingBudget/6), readingBudget)
	if err := reading().Acquire(ctx, weight); err != nil {
		return nil, err
	}
	return func() { reading().Release(weight) }, nil
}
