package timeline

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"

	"github.com/gpuwrap/gpuwrap/internal/analysis/jsonscan"
	"github.com/gpuwrap/gpuwrap/internal/analysis/spill"
	"github.com/gpuwrap/gpuwrap/internal/base/text"
)

const (
	partHeader = `{"displayTimeUnit":"ns","traceEvents":[`
	partFooter = "\n]}\n"
	blockSize  = 512 << 10
)

// splitter fills one part after another with the sorted events.
type splitter struct {
	*builder
	index    *Index
	files    *compressor
	overview *overview
	from, to int64

	// part is the present one, and block what has yet to be handed to files.
	part  *Part
	block []byte
	// ranks and nodes are those seen in it.
	ranks map[int]bool
	nodes map[string]bool
}

// sortedEvent is a record, decoded.
type sortedEvent struct {
	flags                byte
	start, length, arrow int64
	thread               *thread
	head, rest           []byte
}

func (b *builder) writeParts(ctx context.Context, dir string, index *Index, last int64) error {
	s := &splitter{
		builder: b, index: index, files: startCompressor(dir), overview: newOverview(b.tracks.number(), last),
		from: b.Filter.From.since(index.Zero, math.MinInt64), to: b.Filter.To.since(index.Zero, math.MaxInt64),
	}
	s.block = s.files.emptyBlock()
	seen := 0
	err := b.sorter.Merge(func(start int64, _ int, record []byte) error {
		s.take(start, record)
		if seen++; seen%4096 != 0 {
			return nil
		}
		b.Converter.Progress.Add(4096)
		return cmp.Or(ctx.Err(), s.files.failure())
	})
	if s.endPart(); err == nil {
		s.files.write(OverviewFile, s.overview.render(s.block, index), true)
	}
	return cmp.Or(err, s.files.close())
}

func (s *splitter) take(start int64, record []byte) {
	fields := spill.Fields(record[1:])
	track := s.tracks.all[fields.Next()]
	e := sortedEvent{flags: record[0], start: start, length: fields.Next(), thread: track.thread}
	if start > s.to || start+e.length < s.from || !s.Filter.wantsRank(e.thread.process.rank) {
		return
	}
	if correlation := fields.Next(); correlation != 0 && e.flags&(onGPU|startsArrow) != 0 {
		e.arrow = track.arrows | correlation
	}
	if number := fields.Next(); number > 0 {
		e.head = s.heads.texts[number-1]
	} else {
		e.head = fields.Bytes()
	}
	if e.rest = fields; e.flags&hasLength != 0 {
		e.thread = s.tracks.fit(e.thread, start, start+e.length)
	}
	s.overview.add(&e)

	// Beside its head and args, an event with its arrow and its rows' names takes less than this.
	const frame = 3 << 10
	if int64(len(e.head)+len(e.rest)+frame) > s.MaxSize {
		s.shorten(&e)
	}
	if s.part == nil || !s.put(&e) {
		s.endPart()
		s.beginPart(start)
		s.put(&e)
	}
	if len(s.block) >= blockSize {
		s.block = s.files.write(s.part.File, s.block, false)
	}
}

func (s *splitter) shorten(e *sortedEvent) {
	var fields struct{ Ph, Cat, Name string }
	_ = json.Unmarshal(append(slices.Clone(e.head), '}'), &fields) // appendTo wrote it
	e.head, e.rest = head{fields.Ph[0], text.Clip(fields.Cat, 30), text.Clip(fields.Name, 100)}.appendTo(nil), nil
	s.index.Shortened++
}

// put adds an event to the part, unless that would make it too large.
func (s *splitter) put(e *sortedEvent) bool {
	number, row, owner := len(s.index.Parts), e.thread, e.thread.process
	out := s.block
	if owner.namedIn != number {
		if s.part.Events > 0 {
			out = append(out, ',')
		}
		out = appendProcessName(out, owner)
	}
	if row.namedIn != number {
		out = append(append(out, ",\n"+`{"ph":"M","name":"thread_name"`...), row.ids...)
		out = append(jsonscan.AppendString(append(out, `,"args":{"name":`...), row.name), "}}"...)
	}
	out = append(append(out, ",\n"...), e.head...)
	position := len(out)
	out = appendMicroseconds(append(append(out, row.ids...), `,"ts":`...), e.start)
	where := out[position:]
	if e.flags&hasLength != 0 {
		out = appendMicroseconds(append(out, `,"dur":`...), e.length)
	}
	out = append(append(out, e.rest...), '}')
	if e.arrow != 0 {
		if e.flags&onGPU != 0 {
			out = append(out, ",\n"+`{"ph":"f","bp":"e","cat":"ac2g","name":"ac2g","id":`...)
		} else {
			out = append(out, ",\n"+`{"ph":"s","cat":"ac2g","name":"ac2g","id":`...)
		}
		out = append(append(strconv.AppendInt(out, e.arrow, 10), where...), '}')
	}
	size := s.part.Bytes + int64(len(out)-len(s.block))
	if size > s.MaxSize && s.part.Events > 0 {
		return false
	}
	if owner.namedIn != number {
		s.ranks[owner.rank], s.nodes[owner.node] = true, true
	}
	s.block, owner.namedIn, row.namedIn = out, number, number
	s.part.Bytes, s.part.Events, s.part.LastStartNS, s.part.EndNS = size, s.part.Events+1, e.start, max(s.part.EndNS, e.start+e.length)
	return true
}

func appendProcessName(out []byte, p *process) []byte {
	out = jsonscan.AppendString(fmt.Appendf(out, "\n"+`{"ph":"M","name":"process_name","pid":%d,"args":{"name":`, p.id), p.name)
	return fmt.Appendf(out, "}},\n"+`{"ph":"M","name":"process_sort_index","pid":%d,"args":{"sort_index":%[1]d}}`, p.id)
}

// appendMicroseconds writes a time that is not negative, to the nanosecond.
func appendMicroseconds(out []byte, ns int64) []byte {
	fraction := ns % 1000
	return append(strconv.AppendInt(out, ns/1000, 10), '.', byte('0'+fraction/100), byte('0'+fraction/10%10), byte('0'+fraction%10))
}

func (s *splitter) beginPart(start int64) {
	name := fmt.Sprintf("part-%05d.json.gz", len(s.index.Parts))
	s.index.Parts = append(s.index.Parts, Part{File: name, StartNS: start, Bytes: int64(len(partHeader) + len(partFooter))})
	s.part, s.block = &s.index.Parts[len(s.index.Parts)-1], append(s.block, partHeader...)
	s.ranks, s.nodes = map[int]bool{}, map[string]bool{}
}

func (s *splitter) endPart() {
	if s.part == nil {
		return
	}
	delete(s.ranks, -1)
	delete(s.nodes, "")
	s.part.Ranks, s.part.Nodes = append([]int{}, slices.Sorted(maps.Keys(s.ranks))...), append([]string{}, slices.Sorted(maps.Keys(s.nodes))...)
	s.index.EventsWritten += s.part.Events
	s.block, s.part = s.files.write(s.part.File, append(s.block, partFooter...), true), nil
}
