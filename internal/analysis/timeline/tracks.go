package timeline

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/gpuwrap/gpuwrap/internal/analysis/jsonscan"
	"github.com/gpuwrap/gpuwrap/internal/analysis/trace"
)

// place is where an event is, in its own file's terms.
type place struct {
	isGPU bool
	// tid is the thread, or on a GPU the stream.
	pid, device, tid int
	// node, process and thread are the texts that a JSON trace has for them.
	node, process, thread string
	// textOnly means that the event has only those texts, and no numbers.
	textOnly bool
}

func placeOf(event *trace.Event) place {
	switch original := event.Original; {
	case event.Kind.OnGPU():
		return place{isGPU: true, pid: event.PID, device: event.Device, tid: event.Stream}
	case event.Kind == trace.Other && original.Category == stacksCategory:
		return place{pid: event.PID, thread: original.Thread}
	case event.Kind == trace.Other && event.PID == 0:
		return place{node: original.Node, process: original.Process, thread: original.Thread, textOnly: true}
	case original != nil && event.Kind != trace.Other:
		return place{pid: event.PID, tid: event.TID, process: original.Process, thread: original.Thread}
	}
	return place{pid: event.PID, tid: event.TID}
}

// track stands for one place of one input in the records. Its row is known only once
// the input has been read, and several tracks may turn out to share a row.
type track struct {
	number int64
	// arrowBase is added to a correlation id to make an arrow's id, which must be unique
	// across inputs and processes.
	arrowBase int64
	thread    *thread
}

// tracks holds the tracks of all inputs, and the rows that they lead to.
type tracks struct {
	mu  sync.Mutex
	all []*track
	// arrowBases is keyed by input and pid.
	arrowBases map[[2]int]int64
	processes  map[string]*process
	// lastID is the highest id given to a process or a thread.
	lastID int
}

func (t *tracks) add(input int, p place) *track {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.arrowBases == nil {
		t.arrowBases = map[[2]int]int64{}
		t.processes = map[string]*process{}
	}
	owner := [2]int{input, p.pid}
	if p.process != "" {
		owner[1] = 0 // in a JSON trace, the GPU events at the arrows' tips have no pid
	}
	if t.arrowBases[owner] == 0 {
		t.arrowBases[owner] = int64(len(t.arrowBases)+1) << 32
	}
	added := &track{number: int64(len(t.all)), arrowBase: t.arrowBases[owner]}
	t.all = append(t.all, added)
	return added
}

// assignRows gives each of an input's tracks its row. It is called once the input has
// been read, as a file's rank and labels may come after its events.
func (t *tracks) assignRows(places map[place]*track, input int, in *Input, info trace.Info) {
	t.mu.Lock()
	defer t.mu.Unlock()
	gpus := map[string]bool{}
	for p := range places {
		if p.isGPU {
			gpus[strconv.Itoa(p.device)] = true
		}
	}
	for p, track := range places {
		// PyTorch files its annotations of GPU work under the GPU's number.
		if p.textOnly && gpus[p.process] {
			p.isGPU = true
			p.device = int(jsonscan.Int([]byte(p.process)))
			p.thread = "annotations of stream " + p.thread
		}
		described := describeProcess(p, in, info)
		key := described.name
		if in.run == nil && described.rank != noRank {
			key += "\x00" + strconv.Itoa(input) // two loose files may claim one rank
		}
		if t.processes[key] == nil {
			t.processes[key] = described
		}
		track.thread = t.processes[key].threadNamed(describeThread(p, info))
	}
}

// assignIDs numbers the rows, in an order that does not depend on which input was read
// first. It returns the processes in that order.
func (t *tracks) assignIDs() []*process {
	keys := slices.SortedFunc(maps.Keys(t.processes), func(a, b string) int {
		return cmp.Or(t.processes[a].rank-t.processes[b].rank, strings.Compare(a, b))
	})
	ordered := make([]*process, len(keys))
	for i, key := range keys {
		ordered[i] = t.processes[key]
		ordered[i].id = i + 1
	}
	// Threads count on from there, as some viewers take a thread with a process's id for its main one.
	t.lastID = len(keys)
	for _, p := range ordered {
		for _, name := range slices.Sorted(maps.Keys(p.threads)) {
			t.assignThreadID(p.threads[name])
		}
	}
	return ordered
}

func (t *tracks) assignThreadID(row *thread) {
	t.lastID++
	row.ids = fmt.Appendf(nil, `,"pid":%d,"tid":%d`, row.process.id, t.lastID)
}

// fit returns the row for an event: first, or else the first of its overflow rows in
// which the event nests. Events come in order of start.
func (t *tracks) fit(first *thread, start, end int64) *thread {
	const maxOverflows, maxDepth = 256, 512
	for row := first; ; row = row.overflow {
		open := row.open
		for len(open) > 0 && open[len(open)-1].end <= start {
			open = open[:len(open)-1]
		}
		row.open = open
		if row.overflowNumber == maxOverflows {
			return row
		}
		// Of two that start together, the longer is the outer one.
		at := len(open)
		for at > 0 && open[at-1].start == start && open[at-1].end < end {
			at--
		}
		nests := at == 0 || open[at-1].end >= end
		if nests && len(open) < maxDepth {
			row.open = slices.Insert(open, at, interval{start, end})
			return row
		}
		if row.overflow == nil {
			number := row.overflowNumber + 1
			name := fmt.Sprintf("%s (overlap %d)", first.name, number)
			row.overflow = &thread{process: row.process, name: name, overflowNumber: number}
			t.assignThreadID(row.overflow)
		}
	}
}
