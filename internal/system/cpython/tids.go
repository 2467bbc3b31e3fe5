package cpython

import (
	"errors"
	"fmt"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/gpuwrap/gpuwrap/internal/system/proc"
)

// threadIDs finds the kernel's ids of a process's threads.
type threadIDs struct {
	// translate turns an id as the process sees it into ours, and returns 0 if it has no such thread.
	translate func(own int) int
	// pthreadOffset is where the C library keeps the id in a pthread_t, or 0 while that is unknown.
	pthreadOffset uint64
}

func (p *Process) findTIDs() {
	for _, state := range p.threads {
		if state.sought || state.frame == 0 && !state.main {
			continue
		}
		state.sought = true
		if p.layout.thread.tid != 0 {
			state.tid = p.ids.translate(int(int32(state.ownTID)))
		} else {
			state.tid = p.tidInPthread(state)
		}
		// Early releases of 3.11 keep the parent's id after a fork.
		if state.tid == 0 && state.main {
			state.tid = p.pid
		}
	}
}

// tidInPthread serves 3.9 and 3.10, which keep only a pthread_t. That points to a structure that is private
// to the C library, so an offset is believed only if it gives the main thread an id that the process has.
func (p *Process) tidInPthread(state *threadState) int {
	at := func(offset uint64) int {
		return p.ids.translate(p.reader.view.bytes(state.pthread+offset, 4).int32(0))
	}
	if p.ids.pthreadOffset != 0 {
		return at(p.ids.pthreadOffset)
	}
	if !state.main {
		return 0
	}
	const glibcX86, glibcArm, muslX86, muslArm = 720, 208, 48, 32
	for _, offset := range [...]uint64{glibcX86, glibcArm, muslX86, muslArm} {
		if tid := at(offset); tid != 0 {
			p.ids.pthreadOffset = offset
			return tid
		}
	}
	return 0
}

// translator returns threadIDs.translate for a process.
func translator(pid int) func(own int) int {
	if len(namespaceIDs(pid, pid)) <= 1 {
		return func(own int) int {
			if !hasThread(pid, own) {
				return 0
			}
			return own
		}
	}
	// The process is in a container that numbers threads in its own way.
	ours := map[int]int{}
	return func(own int) int {
		if own > 0 && !hasThread(pid, ours[own]) {
			relist(pid, ours)
		}
		return ours[own]
	}
}

// relist brings up to date a map from a process's own ids of its threads to ours.
func relist(pid int, ours map[int]int) {
	known := map[int]int{}
	for own, tid := range ours {
		known[tid] = own
	}
	clear(ours)
	for _, tid := range procFS.Threads(pid) {
		if own, isKnown := known[tid]; isKnown {
			ours[own] = tid
		} else if ids := namespaceIDs(pid, tid); len(ids) > 0 {
			own, _ := strconv.Atoi(ids[len(ids)-1]) // The kernel writes only numbers there.
			ours[own] = tid
		}
	}
}

// hasThread sends no signal: number 0 only asks.
func hasThread(pid, tid int) bool {
	return tid > 0 && !errors.Is(unix.Tgkill(pid, tid, 0), unix.ESRCH)
}

// namespaceIDs is a thread's id in each pid namespace, from ours to its own. It is empty for a thread that has ended.
func namespaceIDs(pid, tid int) []string {
	status, _ := proc.ReadKernelFile(fmt.Sprintf("/proc/%d/task/%d/status", pid, tid))
	_, rest, _ := strings.Cut(status, "\nNSpid:")
	line, _, _ := strings.Cut(rest, "\n")
	return strings.Fields(line)
}
