package measure

import (
	"encoding/binary"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/analysis/code"
	"github.com/gpuwrap/gpuwrap/internal/analysis/spill"
	"github.com/gpuwrap/gpuwrap/internal/analysis/trace"
	"github.com/gpuwrap/gpuwrap/internal/base/text"
	"github.com/gpuwrap/gpuwrap/internal/stored/job"
	"github.com/gpuwrap/gpuwrap/internal/stored/stacks"
)

// The PyTorch profiler records every Python call. They are turned into samples like the wrapper's, within these bounds.
const (
	pythonLooks      = 8192
	maxPythonThreads = 8
	maxPythonBytes   = 16 << 20
	maxPythonDepth   = 200
	maxPythonFrames  = 400_000
)

// pythonCalls numbers the texts and threads of a trace's Python events, as they are read.
type pythonCalls struct {
	texts      []string
	ids        map[string]int
	bytes      int
	threads    []pythonThread
	start, end int64
	// hasCalls means that there are single calls. The whole stacks of operators then add nothing.
	hasCalls bool
}

type pythonThread struct {
	name   string
	isMain bool
	events int
}

// addPython hands the sorter a record of the event's duration, thread, text, and whether that is a whole stack.
func (c *collector) addPython(event *trace.Event, start, duration int64) {
	p := &c.python
	thread := p.threadOf(event.Original)
	if thread < 0 {
		return
	}
	if len(p.texts) == 0 {
		p.texts = []string{""}
		p.ids = map[string]int{}
		p.start = start
		p.end = start
	}
	p.threads[thread].events++
	p.start = min(p.start, start)
	p.end = max(p.end, start+duration)
	whole := int64(1)
	if !event.WholeStack {
		whole = 0
		p.hasCalls = true
	}
	c.record = spill.Append(append(c.record[:0], byte(pythonCall)), duration, int64(thread), int64(p.idOf(event)), whole)
	c.sorted.Add(keyOf(start, pythonCall), c.record)
}

// threadOf returns -1 for one thread too many. The last place is kept for the main thread.
func (p *pythonCalls) threadOf(event *trace.Original) int {
	for i := range p.threads {
		if p.threads[i].name == event.Thread {
			return i
		}
	}
	isMain := event.Thread == event.Process
	if len(p.threads) >= maxPythonThreads || len(p.threads) == maxPythonThreads-1 && !isMain {
		return -1
	}
	p.threads = append(p.threads, pythonThread{name: event.Thread, isMain: isMain})
	return len(p.threads) - 1
}

// idOf returns 0, which is no frame, once there is no room for a new text.
func (p *pythonCalls) idOf(event *trace.Event) int {
	const overhead = 64
	frames := event.Frames
	if !event.WholeStack && strings.HasPrefix(frames, "<built-in") {
		frames, _, _ = strings.Cut(frames, " of ") // the rest has an address
	}
	id, known := p.ids[frames]
	if !known && p.bytes < maxPythonBytes {
		id = len(p.texts)
		p.ids[frames] = id
		p.texts = append(p.texts, frames)
		p.bytes += len(frames) + overhead
	}
	return id
}

// pythonStacks takes those records in order of time, and samples the calls that are open.
type pythonStacks struct {
	*pythonCalls
	epoch int64
	// times are the moments of the looks, and next the first that is still to come.
	times []int64
	next  int
	// open has each thread's calls, outermost first.
	open      [][]openCall
	recording stacks.Recording
	stackIDs  map[string]int
	frames    int
}

type openCall struct {
	end int64
	id  int
}

func newPythonStacks(calls *pythonCalls, epoch int64) *pythonStacks {
	p := &pythonStacks{pythonCalls: calls, epoch: epoch, open: make([][]openCall, len(calls.threads)), stackIDs: map[string]int{}}
	for i := range pythonLooks {
		// Each look has its own place within its period, so that they cannot keep step with a loop.
		_, offset := math.Modf(float64(i) * math.Phi)
		p.times = append(p.times, calls.start+int64((float64(i)+offset)/pythonLooks*float64(calls.end-calls.start)))
	}
	main := slices.IndexFunc(calls.threads, func(t pythonThread) bool { return t.isMain })
	if main < 0 {
		busiest := slices.MaxFunc(calls.threads, func(a, b pythonThread) int { return a.events - b.events })
		main = slices.Index(calls.threads, busiest)
	}
	for i := range calls.threads {
		p.recording.Lanes = append(p.recording.Lanes, stacks.Lane{Role: stacks.RoleRank, Main: i == main})
	}
	return p
}

// add takes the fields after a record's duration.
func (p *pythonStacks) add(start, end int64, fields spill.Fields) {
	thread := fields.Next()
	call := openCall{end, int(fields.Next())}
	if isWhole := fields.Next() == 1; isWhole && p.hasCalls {
		return
	}
	p.lookUntil(start)
	open := closeUntil(p.open[thread], start)
	// Of two calls that begin together, the longer is the caller.
	at := len(open)
	for at > 0 && open[at-1].end < end && end-open[at-1].end > int64(time.Microsecond) {
		at--
	}
	if len(open) < maxPythonDepth {
		open = slices.Insert(open, at, call)
	}
	p.open[thread] = open
}

func closeUntil(open []openCall, now int64) []openCall {
	for len(open) > 0 && open[len(open)-1].end <= now {
		open = open[:len(open)-1]
	}
	return open
}

func (p *pythonStacks) lookUntil(now int64) {
	period := time.Duration(max((p.end-p.start)/pythonLooks, 1))
	for ; p.next < len(p.times) && p.times[p.next] < now; p.next++ {
		at := p.times[p.next]
		for thread := range p.open {
			p.open[thread] = closeUntil(p.open[thread], at)
			if stack, found := p.stackOf(p.open[thread]); found {
				spent := stacks.Spent{Lane: thread, Stack: stack, State: stateIn(p.recording.Stacks[stack]), Time: period}
				p.recording.Samples = append(p.recording.Samples, stacks.Sample{At: p.epoch + at, Spent: spent})
			}
		}
	}
}

// stackOf returns the position of a thread's present stack in the recording.
func (p *pythonStacks) stackOf(open []openCall) (position int, found bool) {
	if len(open) == 0 {
		return 0, false
	}
	if !p.hasCalls {
		open = open[len(open)-1:]
	}
	var key []byte
	for _, call := range open {
		key = binary.AppendUvarint(key, uint64(call.id))
	}
	position, found = p.stackIDs[string(key)]
	if found || p.frames >= maxPythonFrames {
		return position, found
	}
	var frames []job.Frame
	for _, call := range slices.Backward(open) {
		for entry := range strings.SplitSeq(p.texts[call.id], ";") {
			if frame, isFrame := parseFrame(entry); isFrame && len(frames) < maxPythonDepth {
				frames = append(frames, frame)
			}
		}
	}
	p.frames += len(frames) + 1
	p.stackIDs[string(key)] = len(p.recording.Stacks)
	p.recording.Stacks = append(p.recording.Stacks, frames)
	return len(p.recording.Stacks) - 1, true
}

// parseFrame reads "train.py(12): load", "<built-in function sleep>" or "<built-in method item of Tensor object at 0x7f1d>".
func parseFrame(entry string) (frame job.Frame, ok bool) {
	const longest = 300
	entry = strings.ToValidUTF8(strings.TrimSpace(entry), "\ufffd")
	for _, prefix := range []string{"<built-in function ", "<built-in method "} {
		if rest, isBuiltIn := strings.CutPrefix(entry, prefix); isBuiltIn {
			name, _, _ := strings.Cut(strings.TrimSuffix(rest, ">"), " ")
			return job.Frame{File: code.BuiltIn, Function: text.Clip(name, longest)}, name != ""
		}
	}
	place, function, _ := strings.Cut(entry, "): ")
	bracket := strings.LastIndexByte(place, '(')
	line, err := strconv.Atoi(place[bracket+1:])
	if bracket <= 0 || err != nil {
		return job.Frame{}, false
	}
	return job.Frame{File: text.Clip(place[:bracket], longest), Line: line, Function: text.Clip(function, longest)}, true
}

// stateIn guesses a thread's state, which the profiler does not record.
func stateIn(frames []job.Frame) stacks.State {
	blocking := []string{"sleep", "acquire", "poll", "select", "wait", "waitpid"}
	if len(frames) > 0 && frames[0].File == code.BuiltIn && slices.Contains(blocking, frames[0].Function) {
		return stacks.Asleep
	}
	return stacks.Running
}

// finish returns the samples, with one span that holds them all.
func (p *pythonStacks) finish() *stacks.Recording {
	p.lookUntil(math.MaxInt64)
	span := stacks.Span{Start: time.Unix(0, p.epoch+p.start), End: time.Unix(0, p.epoch+p.end)}
	for _, sample := range p.recording.Samples {
		span.Spent = append(span.Spent, sample.Spent)
	}
	p.recording.Spans = []stacks.Span{span}
	return &p.recording
}
