package timeline

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"

	"github.com/gpuwrap/gpuwrap/internal/analysis/trace"
	"github.com/gpuwrap/gpuwrap/internal/base/text"
)

// noRank is the rank of a process that belongs to none.
const noRank = -1

// process is a group of rows in a viewer: a process of the job, or a GPU.
type process struct {
	name, node string
	rank       int
	isGPU      bool
	id         int
	threads    map[string]*thread
	// namedIn is the last part that has its name, counted from 1.
	namedIn  int
	activity activity
}

// thread is a row in a viewer: a thread, or a GPU's stream.
type thread struct {
	process *process
	name    string
	// ids is its pid and tid, as members of a JSON object.
	ids     []byte
	namedIn int
	// open holds the events under way, innermost last. Viewers drop an event that
	// overlaps another without nesting, so such an event goes to the row overflow.
	open     []interval
	overflow *thread
	// overflowNumber is 1 for the first overflow row, and so on.
	overflowNumber int
}

type interval struct{ start, end int64 }

func (p *process) threadNamed(name string) *thread {
	if p.threads[name] == nil {
		p.threads[name] = &thread{process: p, name: text.Clip(name, 120)}
	}
	return p.threads[name]
}

// ids returns a place's process and thread as the keys of trace.Info's Labels have them.
func (p place) ids() (pid, tid string) {
	if p.textOnly {
		return p.process, p.thread
	}
	return cmp.Or(p.process, strconv.Itoa(p.pid)), cmp.Or(p.thread, strconv.Itoa(p.tid))
}

// describeProcess gives a name such as "n1 / rank 3 / python pid 9".
func describeProcess(p place, in *Input, info trace.Info) *process {
	described := &process{node: cmp.Or(in.Node, p.node), rank: in.rankOf(p.pid), isGPU: p.isGPU, threads: map[string]*thread{}}
	// Ray writes many files on each node, so the position of a loose one is no rank.
	if in.run == nil && p.textOnly && (p.process == trace.RayProcess || isRayThread(p.thread)) {
		described.rank = noRank
	}
	var rank string
	if described.rank != noRank {
		rank = fmt.Sprint("rank ", described.rank)
	}
	var parts []string
	for _, part := range []string{in.label, described.node, rank, ownName(p, info)} {
		if part != "" {
			parts = append(parts, text.Clip(part, 80))
		}
	}
	described.name = strings.Join(parts, " / ")
	return described
}

// ownName names a process or a GPU within its rank.
func ownName(p place, info trace.Info) string {
	pid, _ := p.ids()
	label := info.Labels[[2]string{pid}]
	switch {
	case p.isGPU:
		name := strings.TrimSpace(fmt.Sprintf("GPU %d %s", p.device, info.GPUs[p.device].Name))
		if p.pid != 0 {
			name += " of pid " + pid
		}
		return name
	case isNumber(pid):
		return strings.TrimSpace(label + " pid " + pid)
	}
	return cmp.Or(label, pid, "unnamed process")
}

// describeThread gives a name such as "main thread 10" or "stream 7".
func describeThread(p place, info trace.Info) string {
	pid, tid := p.ids()
	label := info.Labels[[2]string{pid, tid}]
	switch {
	case p.isGPU:
		return cmp.Or(p.thread, "stream "+tid)
	case isNumber(tid) && !strings.Contains(label, tid):
		return strings.TrimSpace(label + " thread " + tid)
	}
	return cmp.Or(label, tid)
}

func isNumber(s string) bool {
	_, err := strconv.Atoi(s)
	return err == nil
}

func isRayThread(name string) bool {
	return strings.HasPrefix(name, "worker:") || strings.HasPrefix(name, "driver:")
}
