package stacks

import (
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/base/safefile"
	"github.com/gpuwrap/gpuwrap/internal/stored/job"
)

const (
	// The times of samples are rounded to this, which saves digits.
	sampleUnit = 10 * time.Microsecond
	maxDepth   = 512
	maxName    = 1024
)

// Stack is a thread's frames, innermost first, which must not change. It remembers its position
// in one Journal, so a thread that has not moved costs no search.
type Stack struct {
	Frames []job.Frame

	// position is valid while the journal has these tables.
	position   int32
	tablesMade int
}

// NewStack copies the frames, and cuts short what is too deep or too long to store.
func NewStack(frames []job.Frame) *Stack {
	kept := slices.Clone(frames[:min(len(frames), maxDepth)])
	for i, frame := range kept {
		if short := shortened(frame); short != frame {
			kept[i] = job.Frame{File: strings.Clone(short.File), Line: short.Line, Function: strings.Clone(short.Function)}
		}
	}
	return &Stack{Frames: kept}
}

// Has reports whether NewStack would make the same stack of these frames.
func (s *Stack) Has(frames []job.Frame) bool {
	return slices.EqualFunc(s.Frames, frames[:min(len(frames), maxDepth)], func(kept, frame job.Frame) bool { return kept == shortened(frame) })
}

func shortened(frame job.Frame) job.Frame {
	frame.File = frame.File[max(len(frame.File)-maxName, 0):]
	frame.Function = frame.Function[max(len(frame.Function)-maxName, 0):]
	return frame
}

// Journal gathers a run's stacks in bounded space, and keeps files up to date by appending to
// them, so that SIGKILL loses nothing that was flushed. Any goroutine may use it.
type Journal struct {
	mu sync.Mutex
	content
	limits limits
	// tablesMade counts the times that the tables were made afresh.
	tablesMade    int
	lanePositions map[laneKey]uint16
	// open is the time that has been added since the last span was closed.
	open map[where]time.Duration

	// tail holds the lines that files get appended. When the content is compacted it is emptied, and a new generation begins.
	tail       []byte
	generation int
	// tailTables and tailSamples are how much of the tables and the samples is in the tail or before it.
	tailTables  extent
	tailSamples int
}

// laneKey lacks the rank, which a process may set some time after its start.
type laneKey struct {
	role    Role
	pid     int
	program string
	main    bool
}

func keyOf(lane Lane) laneKey { return laneKey{lane.Role, lane.PID, lane.Program, lane.Main} }

// Add gives a thread's time to the open span.
func (j *Journal) Add(lane Lane, stack *Stack, state State, spent time.Duration) {
	j.mu.Lock()
	defer j.mu.Unlock()
	place := j.locate(lane, stack, state)
	j.open[place] += spent
}

// AddSample records one look in a trace window. It adds no time to a span.
func (j *Journal) AddSample(at time.Time, lane Lane, stack *Stack, state State, spent time.Duration) {
	j.mu.Lock()
	defer j.mu.Unlock()
	place := j.locate(lane, stack, state)
	j.samples = append(j.samples, sample{at.Round(sampleUnit).UnixNano(), entry{place, spent.Round(sampleUnit)}})
}

func (j *Journal) locate(lane Lane, stack *Stack, state State) where {
	if j.tables == nil {
		j.begin()
	}
	if stack.tablesMade != j.tablesMade {
		stack.position = j.tables.addStack(j.tables.addCalls(stack.Frames))
		stack.tablesMade = j.tablesMade
	}
	return where{stack.position, j.lanePosition(lane), stateNumber(state)}
}

func (j *Journal) begin() {
	j.tables = newTables()
	j.tablesMade++
	j.tailTables = emptyExtent
	j.lanePositions = map[laneKey]uint16{}
	j.open = map[where]time.Duration{}
	if j.limits == (limits{}) {
		j.limits = usualLimits
	}
}

func (j *Journal) lanePosition(lane Lane) uint16 {
	position, known := j.lanePositions[keyOf(lane)]
	switch {
	case !known && len(j.lanes) >= 2*j.limits.lanes && lane != sharedLane(lane):
		return j.lanePosition(sharedLane(lane))
	case !known:
		position = uint16(len(j.lanes))
		j.lanePositions[keyOf(lane)] = position
		j.lanes = append(j.lanes, lane)
	case lane.Rank == nil || j.lanes[position].Rank != nil && *j.lanes[position].Rank == *lane.Rank:
		return position
	}
	j.lanes[position] = lane
	j.tail = appendLine(j.tail, line{Lane: &laneLine{int(position), lane}})
	return position
}

// CloseSpan makes a span of the time that has been added since the last.
func (j *Journal) CloseSpan(start, end time.Time) {
	j.mu.Lock()
	defer j.mu.Unlock()
	if len(j.open) == 0 {
		return
	}
	closed := span{start: start.UnixNano(), end: end.UnixNano(), entries: entriesOf(j.open)}
	if length := end.Sub(start); (time.Duration(closed.end-closed.start) - length).Abs() > length/100 {
		// The wall clock has been set meanwhile.
		closed.start = closed.end - int64(length)
	}
	for i := range closed.entries {
		closed.entries[i].time = closed.entries[i].time.Round(time.Millisecond)
	}
	clear(j.open)
	j.spans = append(j.spans, closed)
	j.extendTail()
	j.tail = appendSpan(j.tail, closed)
	if j.isOverLimits() {
		j.compact()
		j.tail = nil
		j.generation++
		j.tailTables = j.tables.extent()
		j.tailSamples = len(j.samples)
	}
}

func (j *Journal) extendTail() {
	j.tail = appendTables(j.tail, j.tables, j.tailTables)
	j.tail = appendSamples(j.tail, j.samples[j.tailSamples:])
	j.tailTables = j.tables.extent()
	j.tailSamples = len(j.samples)
}

// Copy is how far one file has been written. It belongs to one goroutine.
type Copy = safefile.Copy

// Flush brings a file up to date with the closed spans and all samples. The journal is not
// locked while the file is written, as the storage may hang.
func (j *Journal) Flush(path string, c *Copy) error { return c.Apply(path, j.missingFrom(*c)) }

func (j *Journal) missingFrom(c Copy) safefile.Update {
	j.mu.Lock()
	defer j.mu.Unlock()
	if len(j.spans) == 0 && len(j.samples) == 0 {
		return safefile.Update{}
	}
	j.extendTail()
	return c.Missing(j.generation, j.tail, j.encode)
}
