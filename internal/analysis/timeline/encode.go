package timeline

import (
	"math"
	"strconv"
	"strings"
	"sync"

	"github.com/gpuwrap/gpuwrap/internal/analysis/jsonscan"
	"github.com/gpuwrap/gpuwrap/internal/analysis/measure"
	"github.com/gpuwrap/gpuwrap/internal/analysis/spill"
	"github.com/gpuwrap/gpuwrap/internal/analysis/trace"
)

// head is the part of an event's JSON that all events of its name share.
type head struct {
	phase          byte
	category, name string
}

func (h head) appendTo(out []byte) []byte {
	out = jsonscan.AppendString(append(out, `{"ph":`...), string(rune(h.phase)))
	out = jsonscan.AppendString(append(out, `,"cat":`...), h.category)
	return jsonscan.AppendString(append(out, `,"name":`...), h.name)
}

// heads numbers them from 1, up to a bound. Past it, records carry their own.
type heads struct {
	mu      sync.Mutex
	numbers map[head]int64
	texts   [][]byte
	bytes   int
}

func (all *heads) number(h head) int64 {
	const maxBytes, overhead = 16 << 20, 150
	all.mu.Lock()
	defer all.mu.Unlock()
	if all.numbers == nil {
		all.numbers = map[head]int64{}
	}
	if all.numbers[h] == 0 && all.bytes < maxBytes {
		all.texts, all.bytes = append(all.texts, h.appendTo(nil)), all.bytes+2*len(h.name)+len(h.category)+overhead
		all.numbers[h] = int64(len(all.texts))
	}
	return all.numbers[h]
}

// The flags in a record's first byte.
const (
	hasLength = 1 << iota
	onGPU
	startsArrow
)

var categories = [trace.Other]string{
	trace.Kernel: "kernel", trace.Graph: "cuda_graph", trace.Copy: "gpu_memcpy", trace.Memset: "gpu_memset",
	trace.Call: "cuda_runtime", trace.Range: "user_annotation", trace.Message: "mpi",
}

// style is all that follows from an event's kind and name.
type style struct {
	head
	number int64
	flags  byte
	wanted bool
}

// encoder turns one goroutine's events into records: flags, track, length,
// arrow, head, and the rest of the JSON.
type encoder struct {
	*builder
	input  int
	sorted *spill.Writer
	abort  func()

	numbered [trace.Other + 1][]*style
	styles   map[head]*style
	places   map[place]*track
	place    place
	track    *track
	record   []byte

	events, badArgs, first, last int64
}

func (b *builder) newEncoder(input int, abort func()) *encoder {
	return &encoder{
		builder: b, input: input, sorted: b.sorter.NewWriter(input), abort: abort,
		styles: map[head]*style{}, places: map[place]*track{}, first: math.MaxInt64, last: math.MinInt64,
	}
}

func (e *encoder) styleOf(event *trace.Event) *style {
	const maxStyles = 1 << 15
	cache := &e.numbered[event.Kind]
	plain := event.Original == nil && event.NameID > 0
	if plain && event.NameID < len(*cache) && (*cache)[event.NameID] != nil {
		return (*cache)[event.NameID]
	}
	var h head
	switch original := event.Original; {
	case event.Kind == trace.Other:
		h = head{original.Phase, original.Category, original.Name}
	case original != nil:
		h = head{'X', categories[event.Kind], original.Name}
	case event.Kind == trace.Copy:
		h = head{'X', categories[event.Kind], "Memcpy " + event.Name}
	case event.Kind == trace.Memset:
		h = head{'X', categories[event.Kind], "Memset"}
	default:
		h = head{'X', categories[event.Kind], event.Name}
	}
	s := e.styles[h]
	if s == nil {
		s = &style{head: h, number: e.heads.number(h), wanted: e.Filter.wantsKind(kindOf(event))}
		switch {
		case event.Kind.OnGPU():
			s.flags = hasLength | onGPU
		case event.Kind == trace.Call && measure.AsksForWork(h.name):
			s.flags = hasLength | startsArrow
		case h.phase == 'X':
			s.flags = hasLength
		}
	}
	if len(e.styles) < maxStyles {
		if e.styles[h] = s; plain {
			*cache = append(*cache, make([]*style, max(event.NameID+1-len(*cache), 0))...)
			(*cache)[event.NameID] = s
		}
	}
	return s
}

func (e *encoder) add(event *trace.Event) {
	const maxTime = 1<<62 - 1
	original := event.Original
	// PyTorch's own arrows are drawn afresh, like those of every other trace.
	if original != nil && original.Phase != 'X' && (original.Category == "ac2g" || strings.HasPrefix(original.Category, "async_cpu_to_gpu") || original.Category == "async_gpu") {
		return
	}
	s := e.styleOf(event)
	start := min(max(event.Start, -maxTime), maxTime)
	length := min(max(event.End, start), maxTime) - start
	e.events, e.first, e.last = e.events+1, min(e.first, start), max(e.last, start+length)
	if !s.wanted || s.flags&hasLength != 0 && length < e.Filter.MinLength {
		return
	}
	if p := placeOf(event); e.track == nil || p != e.place {
		if e.places[p] == nil {
			e.places[p] = e.tracks.add(e.input, p)
		}
		e.place, e.track = p, e.places[p]
	}
	record := spill.Append(append(e.record[:0], s.flags), e.track.number, length, event.Correlation&math.MaxUint32, s.number)
	if s.number == 0 {
		text := s.appendTo(nil)
		record = append(spill.Append(record, int64(len(text))), text...)
	}
	if original != nil {
		record = e.appendOriginal(record, original)
	} else if event.Kind <= trace.Call {
		record = appendArgs(record, event)
	}
	e.record = record
	if e.sorted.Add(start, record); e.sorted.Err() != nil {
		e.abort()
	}
}

func appendArgs(out []byte, event *trace.Event) []byte {
	out = strconv.AppendInt(append(out, `,"args":{"correlation":`...), event.Correlation, 10)
	if event.Bytes > 0 {
		out = strconv.AppendInt(append(out, `,"bytes":`...), event.Bytes, 10)
	}
	if event.Pageable {
		out = append(out, `,"pageable":true`...)
	}
	return append(out, '}')
}

func (e *encoder) appendOriginal(out []byte, original *trace.Original) []byte {
	// Ids mean something only within their file.
	if original.ID != "" {
		out = jsonscan.AppendString(append(out, `,"id":`...), strconv.Itoa(e.input)+":"+strings.Trim(original.ID, `"`))
	}
	if original.Phase == 'f' {
		out = append(out, `,"bp":"e"`...)
	}
	if len(original.Args) <= len("{}") {
		return out
	}
	args, valid := original.Args, original.Checked
	if !valid {
		args, valid = jsonscan.Strict(args)
	}
	if !valid || args[0] != '{' {
		if string(args) != "null" {
			e.badArgs++
		}
		return out
	}
	return append(append(out, `,"args":`...), args...)
}
