package timeline

import (
	"math"
	"strconv"
	"strings"

	"github.com/gpuwrap/gpuwrap/internal/analysis/jsonscan"
	"github.com/gpuwrap/gpuwrap/internal/analysis/spill"
	"github.com/gpuwrap/gpuwrap/internal/analysis/trace"
)

// The flags in a record's first byte.
const (
	hasLength = 1 << iota
	onGPU
	startsArrow
)

// encoder turns one goroutine's events into records for the sort, whose key is the
// event's start. splitter.take decodes them. A record has, in this order:
//
//   - a byte of flags;
//   - the track's number, the length, the correlation id and the head's number;
//   - the head's own JSON, if that number is 0;
//   - the rest of the event's JSON, such as its args.
type encoder struct {
	*builder
	input  int
	sorted *spill.Writer
	// abort stops the reading of the input.
	abort func()

	stylesByID [trace.Other + 1][]*style
	styles     map[head]*style
	places     map[place]*track
	// place and track are those of the latest event, and mostly of the next one too.
	place  place
	track  *track
	record []byte

	events, badArgs int64
	// first and last are the earliest start and the latest end.
	first, last int64
	atZero      atZero
}

func (b *builder) newEncoder(input int, abort func()) *encoder {
	return &encoder{
		builder: b, input: input, sorted: b.sorter.NewWriter(input), abort: abort,
		styles: map[head]*style{}, places: map[place]*track{}, first: math.MaxInt64, last: math.MinInt64,
	}
}

// isPyTorchArrow recognises the arrows from launches to kernels that PyTorch's profiler
// writes. They are dropped, and drawn afresh like those of every other trace.
func isPyTorchArrow(original *trace.Original) bool {
	if original == nil || original.Phase == 'X' {
		return false
	}
	category := original.Category
	return category == "ac2g" || category == "async_gpu" || strings.HasPrefix(category, "async_cpu_to_gpu")
}

func (e *encoder) add(event *trace.Event) {
	// Times are clamped, so that the difference of any two fits in an int64.
	const maxTime = 1<<62 - 1
	if isPyTorchArrow(event.Original) {
		return
	}
	s := e.styleOf(event)
	start := min(max(event.Start, -maxTime), maxTime)
	end := min(max(event.End, start), maxTime)
	length := end - start
	isAtZero := start == 0 && event.Kind.OnGPU()
	if isAtZero {
		e.atZero.count++
		e.atZero.last = max(e.atZero.last, end)
	} else {
		e.note(start, end, 1)
	}
	if !s.wanted || s.flags&hasLength != 0 && length < e.Filter.MinLength {
		return
	}
	if p := placeOf(event); e.track == nil || p != e.place {
		e.moveTo(p)
	}
	record := e.record[:0]
	record = append(record, s.flags)
	record = spill.Append(record, e.track.number, length, event.Correlation&math.MaxUint32, s.number)
	if s.number == 0 {
		text := s.appendTo(nil)
		record = spill.Append(record, int64(len(text)))
		record = append(record, text...)
	}
	if event.Original != nil {
		record = e.appendOriginal(record, event.Original)
	} else if event.Kind.OnGPU() || event.Kind == trace.Call {
		record = appendArgs(record, event)
	}
	e.record = record
	if isAtZero {
		e.atZero.hold(record)
		return
	}
	e.sorted.Add(start, record)
	if e.sorted.Err() != nil {
		e.abort()
	}
}

// note counts some events, which lie from start to end.
func (e *encoder) note(start, end, count int64) {
	e.events += count
	e.first = min(e.first, start)
	e.last = max(e.last, end)
}

func (e *encoder) moveTo(p place) {
	e.place = p
	e.track = e.places[p]
	if e.track == nil {
		e.track = e.tracks.add(e.input, p)
		e.places[p] = e.track
	}
}

// appendArgs makes the args of an export's event.
func appendArgs(out []byte, event *trace.Event) []byte {
	out = append(out, `,"args":{"correlation":`...)
	out = strconv.AppendInt(out, event.Correlation, 10)
	if event.Bytes > 0 {
		out = append(out, `,"bytes":`...)
		out = strconv.AppendInt(out, event.Bytes, 10)
	}
	if event.Pageable {
		out = append(out, `,"pageable":true`...)
	}
	return append(out, '}')
}

// appendOriginal passes on the id and the args that an event had in its own file.
func (e *encoder) appendOriginal(out []byte, original *trace.Original) []byte {
	// An id means something only within its file, so it gets the input's number in front.
	if original.ID != "" {
		out = append(out, `,"id":`...)
		out = jsonscan.AppendString(out, strconv.Itoa(e.input)+":"+strings.Trim(original.ID, `"`))
	}
	// This binds an arrow's tip to the event around it, and not to the next one.
	if original.Phase == 'f' {
		out = append(out, `,"bp":"e"`...)
	}
	if len(original.Args) <= len("{}") {
		return out
	}
	args := original.Args
	valid := original.Checked
	if !valid {
		args, valid = jsonscan.Strict(args)
	}
	if !valid || args[0] != '{' {
		if string(args) != "null" {
			e.badArgs++
		}
		return out
	}
	out = append(out, `,"args":`...)
	return append(out, args...)
}
