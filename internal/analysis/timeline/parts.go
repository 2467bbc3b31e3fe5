package timeline

import (
	"cmp"
	"context"
	"encoding/json"
	"maps"
	"math"
	"slices"

	"github.com/gpuwrap/gpuwrap/internal/analysis/spill"
	"github.com/gpuwrap/gpuwrap/internal/base/text"
)

// splitter fills one part after another with the sorted events.
type splitter struct {
	*builder
	index    *Index
	files    *compressor
	overview *overview
	// from and to are the filter's, on the timeline's clock.
	from, to int64

	// part is the one being filled, and block is what has yet to be handed to files.
	part  *Part
	block []byte
	// ranks and nodes are those seen in that part.
	ranks map[int]bool
	nodes map[string]bool
}

// sortedEvent is an encoder's record, decoded.
type sortedEvent struct {
	flags         byte
	start, length int64
	// arrow is the id of the arrow that starts or ends at the event, or 0.
	arrow      int64
	thread     *thread
	head, rest []byte
}

// writeParts writes the parts and the overview into dir. last is the end of the last event.
func (b *builder) writeParts(ctx context.Context, dir string, index *Index, last int64) error {
	const checkEvery = 4096 // events
	s := &splitter{
		builder: b, index: index, files: startCompressor(dir), overview: newOverview(b.tracks.assignIDs(), last),
		from: b.Filter.From.since(index.Zero, math.MinInt64), to: b.Filter.To.since(index.Zero, math.MaxInt64),
	}
	s.block = s.files.emptyBlock()
	seen := 0
	err := b.sorter.Merge(func(start int64, _ int, record []byte) error {
		s.take(start, record)
		seen++
		if seen%checkEvery != 0 {
			return nil
		}
		b.Converter.Progress.Add(checkEvery)
		return cmp.Or(ctx.Err(), s.files.failure())
	})
	s.endPart()
	if err == nil {
		s.files.write(OverviewFile, s.overview.render(s.block, index), true)
	}
	return cmp.Or(err, s.files.close())
}

// take decodes a record, and writes its event unless the filter leaves it out.
func (s *splitter) take(start int64, record []byte) {
	fields := spill.Fields(record[1:])
	track := s.tracks.all[fields.Next()]
	e := sortedEvent{flags: record[0], start: start, length: fields.Next(), thread: track.thread}
	if start > s.to || start+e.length < s.from || !s.Filter.wantsRank(e.thread.process.rank) {
		return
	}
	correlation := fields.Next()
	if correlation != 0 && e.flags&(onGPU|startsArrow) != 0 {
		e.arrow = track.arrowBase | correlation
	}
	headNumber := fields.Next()
	if headNumber > 0 {
		e.head = s.heads.texts[headNumber-1]
	} else {
		e.head = fields.Bytes()
	}
	e.rest = fields
	if e.flags&hasLength != 0 {
		e.thread = s.tracks.fit(e.thread, start, start+e.length)
	}
	s.overview.add(&e)

	// maxFraming bounds all else that a part with one event holds: its times, its arrow and its row's names.
	const maxFraming = 3 << 10
	if int64(len(e.head)+len(e.rest)+maxFraming) > s.MaxSize {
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

// shorten drops an event's args and clips its name, so that it fits in any part.
func (s *splitter) shorten(e *sortedEvent) {
	var fields struct{ Ph, Cat, Name string }
	_ = json.Unmarshal(append(slices.Clone(e.head), '}'), &fields) // head.appendTo wrote it, so it is valid
	e.head = head{fields.Ph[0], text.Clip(fields.Cat, 30), text.Clip(fields.Name, 100)}.appendTo(nil)
	e.rest = nil
	s.index.Shortened++
}

// put adds an event to the part, unless that would make the part too large. Each part
// must be valid alone, so a row is named in each part in which it has an event.
func (s *splitter) put(e *sortedEvent) bool {
	partNumber := len(s.index.Parts)
	row := e.thread
	owner := row.process
	out := s.block
	if owner.namedIn != partNumber {
		if s.part.Events > 0 {
			out = append(out, ',')
		}
		out = appendProcessName(out, owner)
	}
	if row.namedIn != partNumber {
		out = appendThreadName(out, row)
	}
	out = appendEvent(out, e)
	size := s.part.Bytes + int64(len(out)-len(s.block))
	if size > s.MaxSize && s.part.Events > 0 {
		return false
	}

	s.block = out
	if owner.namedIn != partNumber {
		s.ranks[owner.rank] = true
		s.nodes[owner.node] = true
		owner.namedIn = partNumber
	}
	row.namedIn = partNumber
	s.part.Bytes = size
	s.part.Events++
	s.part.LastStartNS = e.start
	s.part.EndNS = max(s.part.EndNS, e.start+e.length)
	return true
}

func (s *splitter) beginPart(start int64) {
	number := len(s.index.Parts)
	emptySize := int64(len(partHeader) + len(partFooter))
	s.index.Parts = append(s.index.Parts, Part{File: partFile(number), StartNS: start, Bytes: emptySize})
	s.part = &s.index.Parts[number]
	s.block = append(s.block, partHeader...)
	s.ranks = map[int]bool{}
	s.nodes = map[string]bool{}
}

func (s *splitter) endPart() {
	if s.part == nil {
		return
	}
	delete(s.ranks, noRank)
	delete(s.nodes, "")
	// In the index, an empty list is [] and not null.
	s.part.Ranks = append([]int{}, slices.Sorted(maps.Keys(s.ranks))...)
	s.part.Nodes = append([]string{}, slices.Sorted(maps.Keys(s.nodes))...)
	s.index.EventsWritten += s.part.Events
	s.block = s.files.write(s.part.File, append(s.block, partFooter...), true)
	s.part = nil
}
