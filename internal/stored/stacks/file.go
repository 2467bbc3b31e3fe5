package stacks

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/base/safefile"
	"github.com/gpuwrap/gpuwrap/internal/stored/job"
)

// These are several times what a Journal writes, and bound what a damaged file costs.
const (
	maxFileSize     = 32 << 20
	maxLineSize     = 8 << 20
	maxReadLanes    = 1 << 16
	maxReadUnfolded = 2 << 20
	// maxTime is longer than any job's threads run, and short enough that a few can be added up.
	maxTime = 50 * 365 * 24 * time.Hour
)

// Read returns a run's job.StacksFile without its Samples. Every position in the result is within its list.
// A line that a kill has cut short is skipped.
func Read(path string) (*Recording, error) { return read(path, false) }

// ReadWithSamples is Read with the Samples too.
func ReadWithSamples(path string) (*Recording, error) { return read(path, true) }

func read(path string, withSamples bool) (*Recording, error) {
	file, err := safefile.OpenRegular(path, 0)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	recording, err := decode(file, withSamples)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return recording, nil
}

// decoder builds a recording from a file's lines.
type decoder struct {
	Recording
	names    []string
	frames   []job.Frame
	calls    []call
	depths   []int
	unfolded int
	// tablesAreCut means that a line which may have lengthened the tables was damaged.
	// All that later lines add to them would be at the wrong positions.
	tablesAreCut bool
	// isTorn means that the latest line could not be read. That is no damage if it is the last.
	isTorn bool
}

func decode(file io.Reader, withSamples bool) (*Recording, error) {
	lines := bufio.NewScanner(io.LimitReader(file, maxFileSize))
	lines.Buffer(nil, maxLineSize)
	lines.Scan()
	if err := safefile.DecodeJSON(bytes.NewReader(lines.Bytes()), Format, &struct{}{}); err != nil {
		return nil, cmp.Or(lines.Err(), err)
	}
	d := decoder{calls: []call{{}}, depths: []int{0}}
	for lines.Scan() {
		if withSamples || !bytes.HasPrefix(lines.Bytes(), []byte(`{"samples":`)) {
			d.addLine(lines.Bytes(), withSamples)
		}
	}
	if err := lines.Err(); err != nil {
		return nil, err
	}
	// The wall clock may have been set back during the run.
	slices.SortStableFunc(d.Spans, func(a, b Span) int { return a.Start.Compare(b.Start) })
	slices.SortStableFunc(d.Samples, func(a, b Sample) int { return cmp.Compare(a.At, b.At) })
	recording := d.Recording // a pointer into the decoder would keep its tables alive
	return &recording, nil
}

func (d *decoder) addLine(text []byte, withSamples bool) {
	var l line
	if d.isTorn {
		d.Damaged++
	}
	d.isTorn = false
	switch {
	case len(bytes.TrimSpace(text)) == 0:
	case json.Unmarshal(text, &l) != nil:
		d.isTorn = true
		holdsOnlyTime := bytes.HasPrefix(text, []byte(`{"span":`)) && !bytes.Contains(text, []byte(`"tables"`))
		d.tablesAreCut = d.tablesAreCut || !holdsOnlyTime
	case l.Tables != nil:
		d.tablesAreCut = d.tablesAreCut || !d.addTables(l.Tables)
	case l.Lane != nil:
		d.addLane(l.Lane)
	case l.Span != nil:
		d.addSpan(l.Span)
	case l.Samples != nil && withSamples:
		d.addSamples(l.Samples)
	}
}

func isWithin[T any](position int64, list []T) bool {
	return position >= 0 && position < int64(len(list))
}

// addTables stops at the first thing that is impossible, and reports whether there was none.
func (d *decoder) addTables(added *tablesLine) bool {
	d.names = append(d.names, added.Names...)
	for n := range slices.Chunk(added.Frames, 3) {
		if len(n) < 3 || !isWithin(n[0], d.names) || !isWithin(n[1], d.names) || len(d.frames) >= maxReadUnfolded {
			return false
		}
		d.frames = append(d.frames, job.Frame{File: d.names[n[0]], Function: d.names[n[1]], Line: int(n[2])})
	}
	for n := range slices.Chunk(added.Calls, 2) {
		if len(n) < 2 || !isWithin(n[0], d.calls) || !isWithin(n[1], d.frames) || len(d.calls) >= maxReadUnfolded {
			return false
		}
		d.calls = append(d.calls, call{int32(n[0]), int32(n[1])})
		d.depths = append(d.depths, d.depths[n[0]]+1)
	}
	for _, innermost := range added.Stacks {
		if !isWithin(innermost, d.calls) || d.unfolded+d.depths[innermost] >= maxReadUnfolded {
			return false
		}
		d.unfolded += max(d.depths[innermost], 1)
		d.Stacks = append(d.Stacks, d.unfold(int32(innermost)))
	}
	return true
}

func (d *decoder) unfold(innermost int32) []job.Frame {
	if innermost == noCall {
		return nil
	}
	frames := make([]job.Frame, 0, d.depths[innermost])
	for position := innermost; position != noCall; position = d.calls[position].caller {
		frames = append(frames, d.frames[d.calls[position].frame])
	}
	return frames
}

func (d *decoder) addLane(l *laneLine) {
	switch {
	case isWithin(int64(l.Position), d.Lanes):
		d.Lanes[l.Position] = l.Lane
	case l.Position == len(d.Lanes) && l.Position < maxReadLanes:
		d.Lanes = append(d.Lanes, l.Lane)
	}
}

func (d *decoder) addSpan(l *spanLine) {
	if l.EndNS < l.StartNS || time.Unix(0, l.EndNS).Sub(time.Unix(0, l.StartNS)) > maxTime {
		return
	}
	added := Span{Start: time.Unix(0, l.StartNS).UTC(), End: time.Unix(0, l.EndNS).UTC()}
	added.Spent = slices.Grow(added.Spent, len(l.Spent)/4)
	for n := range slices.Chunk(l.Spent, 4) {
		if spent, isPossible := d.spent(n, l.UnitNS); isPossible {
			added.Spent = append(added.Spent, spent)
		}
	}
	d.Spans = append(d.Spans, added)
}

func (d *decoder) addSamples(l *samplesLine) {
	at := l.StartNS
	for n := range slices.Chunk(l.Looks, 5) {
		if len(n) < 5 {
			return
		}
		at += n[4] * l.UnitNS
		if spent, isPossible := d.spent(n, l.UnitNS); isPossible {
			d.Samples = append(d.Samples, Sample{At: at, Spent: spent})
		}
	}
}

func (d *decoder) spent(n numbers, unit int64) (spent Spent, isPossible bool) {
	if len(n) < 4 || !isWithin(n[0], d.Lanes) || !isWithin(n[1], d.Stacks) {
		return Spent{}, false
	}
	if unit <= 0 || n[3] < 0 || n[3] > int64(maxTime)/unit {
		return Spent{}, false
	}
	spent = Spent{Lane: int(n[0]), Stack: int(n[1]), State: Asleep, Time: time.Duration(n[3] * unit)}
	switch sleep := n[2] - int64(len(states)); {
	case isWithin(n[2], states[:]):
		spent.State = states[n[2]]
	case isWithin(sleep, sleeps[:]):
		spent.Sleep = sleeps[sleep]
	default:
		return Spent{}, false
	}
	return spent, true
}
