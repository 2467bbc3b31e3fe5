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
	"github.com/gpuwrap/gpuwrap/internal/base/text"
)

// place is where an event is in its own file's terms.
type place struct {
	isGPU bool
	// lane is the stream or the thread.
	pid, device, lane int
	// These are set for an event that is only in a JSON trace's terms.
	node, process, thread string
	isForeign             bool
}

func placeOf(event *trace.Event) place {
	switch original := event.Original; {
	case event.Kind.OnGPU():
		return place{isGPU: true, pid: event.PID, device: event.Device, lane: event.Stream}
	case event.Kind == trace.Other && event.PID == 0:
		return place{node: original.Node, process: original.Process, thread: original.Thread, isForeign: true}
	case original != nil && event.Kind != trace.Other:
		return place{pid: event.PID, lane: event.TID, process: original.Process, thread: original.Thread}
	}
	return place{pid: event.PID, lane: event.TID}
}

// track is a place of one input. Several may turn out to be one thread.
type track struct {
	number int64
	// arrows, above a correlation id, is unique to the input and its process.
	arrows int64
	thread *thread
}

// process and thread are the rows that a viewer shows.
type process struct {
	name, node string
	// rank is -1 for what belongs to none.
	rank    int
	isGPU   bool
	id      int
	threads map[string]*thread
	// namedIn is the last part that was told its name.
	namedIn int
	summary activity
}

type thread struct {
	process *process
	name    string
	// ids is its process and thread, as JSON.
	ids     []byte
	namedIn int
	// open holds the stretches under way, innermost last. Viewers drop one that
	// overlaps another without nesting, so such a one goes to overflow.
	open     [][2]int64
	overflow *thread
	lane     int
}

type tracks struct {
	mu        sync.Mutex
	all       []*track
	arrows    map[[2]int]int64
	processes map[string]*process
	threads   int
}

func (t *tracks) add(input int, p place) *track {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.arrows == nil {
		t.arrows, t.processes = map[[2]int]int64{}, map[string]*process{}
	}
	owner := [2]int{input, p.pid}
	if p.process != "" {
		owner[1] = 0 // as its GPU events have it
	}
	if t.arrows[owner] == 0 {
		t.arrows[owner] = int64(len(t.arrows)+1) << 32
	}
	t.all = append(t.all, &track{number: int64(len(t.all)), arrows: t.arrows[owner]})
	return t.all[len(t.all)-1]
}

// name is called once an input has been read, as its rank and labels may come last.
func (t *tracks) name(places map[place]*track, number int, in *Input, info trace.Info) {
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
		if p.isForeign && gpus[p.process] {
			p.isGPU, p.device, p.thread = true, int(jsonscan.Int([]byte(p.process))), "annotations of stream "+p.thread
		}
		owner, threadName := describe(p, in, info)
		key := owner.name
		if in.run == nil && owner.rank >= 0 {
			key += "\x00" + strconv.Itoa(number) // two loose files may claim one rank
		}
		if t.processes[key] == nil {
			owner.threads = map[string]*thread{}
			t.processes[key] = &owner
		}
		if threads := t.processes[key].threads; threads[threadName] == nil {
			threads[threadName] = &thread{process: t.processes[key], name: text.Clip(threadName, 120)}
		}
		track.thread = t.processes[key].threads[threadName]
	}
}

func describe(p place, in *Input, info trace.Info) (owner process, threadName string) {
	owner = process{node: cmp.Or(in.Node, p.node), rank: in.rankOf(p.pid), isGPU: p.isGPU}
	pid, tid := cmp.Or(p.process, strconv.Itoa(p.pid)), cmp.Or(p.thread, strconv.Itoa(p.lane))
	if p.isForeign {
		pid, tid = p.process, p.thread
	}
	isNumber := func(s string) bool { _, err := strconv.Atoi(s); return err == nil }
	var what string
	switch {
	case p.isGPU:
		what, threadName = strings.TrimSpace(fmt.Sprintf("GPU %d %s", p.device, info.GPUs[p.device].Name)), cmp.Or(p.thread, "stream "+tid)
		if p.pid != 0 {
			what += " of pid " + pid
		}
	case isNumber(pid):
		what = strings.TrimSpace(info.Labels[[2]string{pid}] + " pid " + pid)
	default:
		what = cmp.Or(info.Labels[[2]string{pid}], pid, "unnamed process")
	}
	if label := info.Labels[[2]string{pid, tid}]; !p.isGPU && isNumber(tid) && !strings.Contains(label, tid) {
		threadName = strings.TrimSpace(label + " thread " + tid)
	} else if !p.isGPU {
		threadName = cmp.Or(label, tid)
	}
	// Ray's files are many to a node, and are no ranks.
	if in.run == nil && p.isForeign && (p.process == trace.RayProcess || isRayThread(p.thread)) {
		owner.rank = -1
	}
	var parts []string
	for _, part := range []string{in.label, owner.node, fmt.Sprint("rank ", owner.rank), what} {
		if part != "" && part != "rank -1" {
			parts = append(parts, text.Clip(part, 80))
		}
	}
	owner.name = strings.Join(parts, " / ")
	return owner, threadName
}

func isRayThread(name string) bool {
	return strings.HasPrefix(name, "worker:") || strings.HasPrefix(name, "driver:")
}

// number gives the rows their ids, in an order that does not depend on which input was read first.
func (t *tracks) number() []*process {
	keys := slices.SortedFunc(maps.Keys(t.processes), func(a, b string) int {
		return cmp.Or(t.processes[a].rank-t.processes[b].rank, strings.Compare(a, b))
	})
	ordered := make([]*process, len(keys))
	for i, key := range keys {
		ordered[i], t.processes[key].id = t.processes[key], i+1
	}
	// Some viewers take a thread with a process's id for that process's main one.
	t.threads = len(keys)
	for _, p := range ordered {
		for _, name := range slices.Sorted(maps.Keys(p.threads)) {
			t.identify(p.threads[name])
		}
	}
	return ordered
}

func (t *tracks) identify(row *thread) {
	t.threads++
	row.ids = fmt.Appendf(nil, `,"pid":%d,"tid":%d`, row.process.id, t.threads)
}

// fit returns the first lane of a thread in which a stretch nests. Stretches come in order of start.
func (t *tracks) fit(row *thread, start, end int64) *thread {
	const maxLanes, maxDepth = 256, 512
	for name := row.name; ; row = row.overflow {
		open := row.open
		for len(open) > 0 && open[len(open)-1][1] <= start {
			open = open[:len(open)-1]
		}
		// Of two that start together, the longer is the outer one.
		at := len(open)
		for at > 0 && open[at-1][0] == start && open[at-1][1] < end {
			at--
		}
		if row.open = open; row.lane == maxLanes {
			return row
		}
		if (at == 0 || open[at-1][1] >= end) && len(open) < maxDepth {
			row.open = slices.Insert(open, at, [2]int64{start, end})
			return row
		}
		if row.overflow == nil {
			row.overflow = &thread{process: row.process, name: fmt.Sprintf("%s (overlap %d)", name, row.lane+1), lane: row.lane + 1}
			t.identify(row.overflow)
		}
	}
}
