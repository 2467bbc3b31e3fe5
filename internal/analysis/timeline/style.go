package timeline

import (
	"sync"

	"github.com/gpuwrap/gpuwrap/internal/analysis/jsonscan"
	"github.com/gpuwrap/gpuwrap/internal/analysis/measure"
	"github.com/gpuwrap/gpuwrap/internal/analysis/trace"
)

// head is the start of an event's JSON, which all events of one name share.
type head struct {
	phase          byte
	category, name string
}

func (h head) appendTo(out []byte) []byte {
	out = append(out, `{"ph":`...)
	out = jsonscan.AppendString(out, string(rune(h.phase)))
	out = append(out, `,"cat":`...)
	out = jsonscan.AppendString(out, h.category)
	out = append(out, `,"name":`...)
	return jsonscan.AppendString(out, h.name)
}

// categories has the PyTorch profiler's category for each kind, where it has one.
var categories = [trace.Other]string{
	trace.Kernel: "kernel", trace.Graph: "cuda_graph", trace.Copy: "gpu_memcpy", trace.Memset: "gpu_memset",
	trace.Call: "cuda_runtime", trace.Range: "user_annotation", trace.Message: "mpi",
}

func headOf(event *trace.Event) head {
	switch original := event.Original; {
	case event.Kind == trace.Other:
		return head{original.Phase, original.Category, original.Name}
	case original != nil:
		return head{'X', categories[event.Kind], original.Name}
	case event.Kind == trace.Copy:
		return head{'X', categories[event.Kind], "Memcpy " + event.Name}
	case event.Kind == trace.Memset:
		return head{'X', categories[event.Kind], "Memset"}
	}
	return head{'X', categories[event.Kind], event.Name}
}

// heads numbers the heads of all inputs from 1, so that a record needs only the number.
type heads struct {
	mu      sync.Mutex
	numbers map[head]int64
	// texts has each head's JSON, at its number less one.
	texts [][]byte
	bytes int
}

// number returns 0 for a new head once the table has reached its bound on memory.
func (all *heads) number(h head) int64 {
	const maxBytes, overheadPerHead = 16 << 20, 150
	all.mu.Lock()
	defer all.mu.Unlock()
	if all.numbers == nil {
		all.numbers = map[head]int64{}
	}
	if all.numbers[h] == 0 && all.bytes < maxBytes {
		all.texts = append(all.texts, h.appendTo(nil))
		all.numbers[h] = int64(len(all.texts))
		all.bytes += 2*len(h.name) + len(h.category) + overheadPerHead
	}
	return all.numbers[h]
}

// style is all that follows from an event's kind and name. It is worked out once for each.
type style struct {
	head
	// number is the head's, in heads.
	number int64
	flags  byte
	// wanted is whether the filter keeps events of this kind.
	wanted bool
}

func (e *encoder) styleOf(event *trace.Event) *style {
	const maxStyles = 1 << 15
	// Most events are an export's, whose NameID finds the style without hashing the name.
	byID := &e.stylesByID[event.Kind]
	hasID := event.Original == nil && event.NameID > 0
	if hasID && event.NameID < len(*byID) && (*byID)[event.NameID] != nil {
		return (*byID)[event.NameID]
	}
	h := headOf(event)
	s := e.styles[h]
	if s == nil {
		s = &style{head: h, number: e.heads.number(h), flags: flagsOf(event.Kind, h), wanted: e.Filter.wantsKind(kindOf(event))}
	}
	if len(e.styles) >= maxStyles {
		return s
	}
	e.styles[h] = s
	if hasID {
		missing := max(event.NameID+1-len(*byID), 0)
		*byID = append(*byID, make([]*style, missing)...)
		(*byID)[event.NameID] = s
	}
	return s
}

func flagsOf(kind trace.Kind, h head) byte {
	switch {
	case kind.OnGPU():
		return hasLength | onGPU
	case kind == trace.Call && measure.AsksForWork(h.name):
		return hasLength | startsArrow
	case h.phase == 'X':
		return hasLength
	}
	return 0
}
