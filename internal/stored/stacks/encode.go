package stacks

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/base/safefile"
)

// Format is the version of the files that this release writes.
const Format = 1

// A recording is stored as a header, and then lines of JSON. Each line has one of these fields,
// and refers only to the lines before it, so the file can be appended to and cut short anywhere.
type line struct {
	Tables  *tablesLine  `json:"tables,omitempty"`
	Lane    *laneLine    `json:"lane,omitempty"`
	Span    *spanLine    `json:"span,omitempty"`
	Samples *samplesLine `json:"samples,omitempty"`
}

// tablesLine lengthens the tables.
type tablesLine struct {
	Names []string `json:"names,omitempty"`
	// Frames has three numbers for each: the file's name, the function's name, and the line.
	Frames numbers `json:"frames,omitempty"`
	// Calls has two numbers for each: the caller, and the frame. Call 0 is the empty stack, and is not stored.
	Calls numbers `json:"calls,omitempty"`
	// Stacks has the innermost call of each.
	Stacks numbers `json:"stacks,omitempty"`
}

// laneLine adds the next lane, or corrects an earlier one.
type laneLine struct {
	Position int `json:"position"`
	Lane
}

type spanLine struct {
	StartNS int64 `json:"start_ns"`
	EndNS   int64 `json:"end_ns"`
	UnitNS  int64 `json:"unit_ns"`
	// Spent has four numbers for each: lane, stack, state, and time in units.
	Spent numbers `json:"spent"`
}

type samplesLine struct {
	StartNS int64 `json:"start_ns"`
	UnitNS  int64 `json:"unit_ns"`
	// Looks has five numbers for each: those of spanLine.Spent, and the units since the look before it or the start.
	Looks numbers `json:"looks"`
}

// states holds each State at the position that stands for it in a file.
var states = [...]State{Running, Disk, Asleep, Stopped}

// sleeps holds each Sleep that has a number of its own. Those follow the states.
var sleeps = [...]Sleep{InLock, ForChild, Dormant}

// entry is a Spent in a third of the memory.
type entry struct {
	where
	time time.Duration
}

type where struct {
	stack int32
	lane  uint16
	state uint8
}

type span struct {
	start, end int64
	entries    []entry
}

type sample struct {
	at int64
	entry
}

func stateNumber(state State) uint8 {
	if position := slices.Index(states[:], state); position >= 0 {
		return uint8(position)
	}
	_, sleep, _ := strings.Cut(string(state), ":")
	if position := slices.Index(sleeps[:], Sleep(sleep)); position >= 0 {
		return uint8(len(states) + position)
	}
	return stateNumber(Asleep)
}

// content is all that a file holds.
type content struct {
	tables  *tables
	lanes   []Lane
	spans   []span
	samples []sample
}

func (c *content) encode() []byte {
	const samplesPerLine = 4096
	out := fmt.Appendf(nil, "{\"format\":%d}\n", Format)
	out = appendTables(out, c.tables, emptyExtent)
	for position, lane := range c.lanes {
		out = appendLine(out, line{Lane: &laneLine{position, lane}})
	}
	for _, one := range c.spans {
		out = appendSpan(out, one)
	}
	for some := range slices.Chunk(c.samples, samplesPerLine) {
		out = appendSamples(out, some)
	}
	return out
}

func appendLine(out []byte, l line) []byte {
	encoded, _ := json.Marshal(l) // it holds only strings and integers
	return append(append(out, encoded...), '\n')
}

// appendTables adds what the tables have gained since they had that extent.
func appendTables(out []byte, t *tables, since extent) []byte {
	if t.extent() == since {
		return out
	}
	added := tablesLine{Names: t.names[since.names:]}
	for _, frame := range t.frames[since.frames:] {
		added.Frames = append(added.Frames, int64(t.namePositions[frame.File]), int64(t.namePositions[frame.Function]), int64(frame.Line))
	}
	for _, one := range t.calls[since.calls:] {
		added.Calls = append(added.Calls, int64(one.caller), int64(one.frame))
	}
	for _, innermost := range t.stacks[since.stacks:] {
		added.Stacks = append(added.Stacks, int64(innermost))
	}
	return appendLine(out, line{Tables: &added})
}

func appendSpan(out []byte, s span) []byte {
	stored := spanLine{StartNS: s.start, EndNS: s.end, UnitNS: int64(time.Second), Spent: make(numbers, 0, 4*len(s.entries))}
	for _, e := range s.entries {
		stored.UnitNS = unitDividing(stored.UnitNS, int64(e.time))
	}
	for _, e := range s.entries {
		stored.Spent = e.appendTo(stored.Spent, stored.UnitNS)
	}
	return appendLine(out, line{Span: &stored})
}

func appendSamples(out []byte, samples []sample) []byte {
	if len(samples) == 0 {
		return out
	}
	stored := samplesLine{StartNS: samples[0].at, UnitNS: int64(time.Second), Looks: make(numbers, 0, 5*len(samples))}
	for _, s := range samples {
		stored.UnitNS = unitDividing(stored.UnitNS, int64(s.time))
		stored.UnitNS = unitDividing(stored.UnitNS, s.at-stored.StartNS)
	}
	previous := stored.StartNS
	for _, s := range samples {
		stored.Looks = append(s.appendTo(stored.Looks, stored.UnitNS), (s.at-previous)/stored.UnitNS)
		previous = s.at
	}
	return appendLine(out, line{Samples: &stored})
}

func (e entry) appendTo(list numbers, unit int64) numbers {
	return append(list, int64(e.lane), int64(e.stack), int64(e.state), int64(e.time)/unit)
}

// unitDividing returns the largest power of ten, up to unit, that loses nothing of the value.
func unitDividing(unit, value int64) int64 {
	for value%unit != 0 {
		unit /= 10
	}
	return unit
}

// Write stores a whole recording.
func Write(path string, recording *Recording) error {
	c := content{tables: newTables(), lanes: recording.Lanes}
	for _, frames := range recording.Stacks {
		// Even a stack that is listed twice keeps its position.
		c.tables.stacks = append(c.tables.stacks, c.tables.addCalls(frames))
	}
	for _, one := range recording.Spans {
		packed := span{start: one.Start.UnixNano(), end: one.End.UnixNano()}
		for _, spent := range one.Spent {
			packed.entries = append(packed.entries, entryOf(spent))
		}
		c.spans = append(c.spans, packed)
	}
	for _, one := range recording.Samples {
		c.samples = append(c.samples, sample{one.At, entryOf(one.Spent)})
	}
	return safefile.WriteBytes(path, c.encode())
}

func entryOf(spent Spent) entry {
	state := spent.State
	if spent.Sleep != Plain {
		state = spent.Sleep.State()
	}
	return entry{where{int32(spent.Stack), uint16(spent.Lane), stateNumber(state)}, spent.Time}
}
