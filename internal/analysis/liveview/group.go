package liveview

import (
	"cmp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/analysis/code"
	"github.com/gpuwrap/gpuwrap/internal/stored/job"
	"github.com/gpuwrap/gpuwrap/internal/stored/stacks"
)

// Group is the threads of one step that have the same stack. Threads without frames agree if their program and state do.
type Group struct {
	Tasks []int `json:"tasks"`
	// Ranks has each process's RANK, or else its task. It is empty for launchers.
	Ranks []int `json:"ranks"`
	// Frames has the innermost first.
	Frames []job.Frame `json:"frames"`
	// Where is the innermost frame in the user's own code.
	Where   *job.Frame  `json:"where"`
	Step    string      `json:"step"`
	Label   string      `json:"label,omitempty"`
	Nodes   []string    `json:"nodes"`
	Role    stacks.Role `json:"role"`
	Program string      `json:"program"`
	// MainThread is false only among Others. Threads counts those in the group.
	MainThread bool `json:"main_thread"`
	Threads    int  `json:"threads"`
	// State is that of most of them.
	State stacks.State `json:"state"`
	// SameFor is how long all of them have been within their present call, or nil if that is unknown.
	SameFor *time.Duration `json:"same_for_ns"`
	// Unread says why Python's frames could not be read.
	Unread string `json:"unread,omitempty"`
	// Ended means that the processes have gone while others went on. Frames is then the last that was seen.
	Ended bool `json:"ended"`
	// Live is false if any of it comes from the archive.
	Live bool `json:"live"`
	// Workers says what the ranks' workers do, the most first.
	Workers []*Workers `json:"workers"`

	states map[stacks.State]int
}

// Workers is those of a group's workers that are at one place and in one state.
type Workers struct {
	Count   int          `json:"count"`
	Program string       `json:"program"`
	State   stacks.State `json:"state"`
	// Where is the user's own line, or else the innermost frame. It is nil for a worker without frames.
	Where *job.Frame `json:"where"`

	isOwn bool
}

// groupKey is what the members of a group have in common.
type groupKey struct {
	step, label string
	role        stacks.Role
	mainThread  bool
	ended       bool
	// stack stands for the frames, or else for the program and its state.
	stack string
}

type grouping struct {
	groups []*Group
	byKey  map[groupKey]*Group
}

func newGrouping() *grouping { return &grouping{groups: []*Group{}, byKey: map[groupKey]*Group{}} }

func (g *grouping) addRanks(f *family) {
	for _, process := range f.leads {
		group := groupOfOne(f, process, process.MainThread(), true)
		for _, worker := range f.workers[process.PID] {
			group.addWorkers(oneWorker(worker))
		}
		g.add(group, group.Frames)
	}
}

// addOthers adds every thread that addRanks does not.
func (g *grouping) addOthers(f *family) {
	for i := range f.task.Stacks.Processes {
		process := &f.task.Stacks.Processes[i]
		isLead := slices.Contains(f.leads, process)
		for n, thread := range process.Threads {
			if n > 0 && (isLead || !process.Ended) || n == 0 && !isLead {
				g.add(groupOfOne(f, process, thread, n == 0), thread.Frames)
			}
		}
	}
}

func groupOfOne(f *family, process *stacks.Process, thread stacks.Thread, isMain bool) *Group {
	task := f.task
	group := &Group{
		Tasks: []int{task.Task.Task}, Ranks: []int{}, Nodes: []string{task.Node}, Frames: thread.Frames, Workers: []*Workers{},
		Step: task.Step, Label: task.Label, Role: process.Role, Program: process.Program, MainThread: isMain, Threads: 1,
		State: thread.State, Ended: f.hasEnded(process), Live: task.Live, states: map[stacks.State]int{thread.State: 1},
	}
	if len(thread.Frames) == 0 {
		group.Frames = []job.Frame{}
		group.Unread = process.Unread
	}
	if process.Role != stacks.RoleSupport {
		group.Ranks = append(group.Ranks, process.RankIn(task.Task.Task))
	}
	since := process.SameStackSince
	if process.SameCallSince.After(since) {
		since = process.SameCallSince
	}
	if isMain && len(thread.Frames) > 0 && !group.Ended && !since.IsZero() {
		group.SameFor = new(max(process.SeenAt.Sub(since), 0))
	}
	return group
}

func oneWorker(process *stacks.Process) Workers {
	main := process.MainThread()
	workers := Workers{Count: 1, Program: process.Program, State: main.State}
	if len(main.Frames) > 0 {
		own := code.Locate(main.Frames).Own
		workers.Where = cmp.Or(own, &main.Frames[0])
		workers.isOwn = own != nil
	}
	return workers
}

// add merges more into the group whose members agree with it in these frames.
func (g *grouping) add(more *Group, frames []job.Frame) {
	key := groupKey{step: more.Step, label: more.Label, role: more.Role, mainThread: more.MainThread, ended: more.Ended, stack: spell(frames)}
	if len(frames) == 0 {
		key.stack = strings.Join([]string{more.Program, string(more.State), more.Unread}, "\x00")
	}
	group := g.byKey[key]
	if group == nil {
		group = &Group{}
		*group = *more
		group.Tasks = nil
		group.Ranks = []int{}
		group.Nodes = nil
		group.Workers = []*Workers{}
		group.Threads = 0
		group.states = map[stacks.State]int{}
		g.byKey[key] = group
		g.groups = append(g.groups, group)
	}
	group.merge(more)
}

func spell(frames []job.Frame) string {
	var spelled []byte
	for _, frame := range frames {
		spelled = append(append(spelled, frame.File...), 0)
		spelled = append(append(spelled, frame.Function...), 0)
		spelled = append(strconv.AppendInt(spelled, int64(frame.Line), 10), 0)
	}
	return string(spelled)
}

func (g *Group) merge(more *Group) {
	g.Tasks = append(g.Tasks, more.Tasks...)
	g.Ranks = append(g.Ranks, more.Ranks...)
	g.Nodes = append(g.Nodes, more.Nodes...)
	g.Threads += more.Threads
	g.Live = g.Live && more.Live
	if more.SameFor == nil || g.SameFor != nil && *more.SameFor < *g.SameFor {
		g.SameFor = more.SameFor
	}
	for state, count := range more.states {
		g.states[state] += count
	}
	for _, workers := range more.Workers {
		g.addWorkers(*workers)
	}
}

func (g *Group) addWorkers(more Workers) {
	for _, workers := range g.Workers {
		isSamePlace := workers.Where == nil && more.Where == nil && workers.Program == more.Program ||
			workers.Where != nil && more.Where != nil && *workers.Where == *more.Where
		if isSamePlace && workers.State == more.State {
			workers.Count += more.Count
			return
		}
	}
	g.Workers = append(g.Workers, &more)
}

// sorted completes the groups, and puts the smallest first. Of two that are as large, the one that has stood longer comes first.
func (g *grouping) sorted() []*Group {
	for _, group := range g.groups {
		group.complete()
	}
	slices.SortStableFunc(g.groups, func(a, b *Group) int {
		return cmp.Or(len(a.Ranks)-len(b.Ranks), len(a.Tasks)-len(b.Tasks), a.Threads-b.Threads,
			cmp.Compare(b.standing(), a.standing()), slices.Compare(a.Ranks, b.Ranks))
	})
	return g.groups
}

func (g *Group) complete() {
	g.Tasks = distinct(g.Tasks)
	g.Ranks = distinct(g.Ranks)
	g.Nodes = distinctNames(g.Nodes)
	g.Where = code.Locate(g.Frames).Own
	for state, count := range g.states {
		if count > g.states[g.State] || count == g.states[g.State] && state < g.State {
			g.State = state
		}
	}
	slices.SortStableFunc(g.Workers, func(a, b *Workers) int { return b.Count - a.Count })
}

// standsAfter is how long in one call is worth a word. A healthy loop is often found twice at one line.
const standsAfter = 5 * time.Second

// standing is how long the group has stood still, in steps of standsAfter, so that ranks keep their order from screen to screen.
func (g *Group) standing() time.Duration {
	if g.SameFor == nil {
		return 0
	}
	return g.SameFor.Truncate(standsAfter)
}

// byPlace merges the groups that are at one line of the user's and in one call, however they came there.
func byPlace(groups []*Group) []*Group {
	places := newGrouping()
	for _, group := range groups {
		place := code.Locate(group.Frames)
		var frames []job.Frame
		switch {
		case place.Call != nil:
			frames = []job.Frame{*place.Own, {File: place.Call.File, Function: place.Call.Function}}
		case place.Own != nil:
			frames = []job.Frame{*place.Own}
		case len(group.Frames) > 0:
			frames = group.Frames[:1]
		}
		places.add(group, frames)
	}
	return places.sorted()
}
