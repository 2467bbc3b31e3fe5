package liveview

import (
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/gpuwrap/gpuwrap/internal/analysis/code"
	"github.com/gpuwrap/gpuwrap/internal/base/text"
	"github.com/gpuwrap/gpuwrap/internal/base/units"
	"github.com/gpuwrap/gpuwrap/internal/stored/job"
	"github.com/gpuwrap/gpuwrap/internal/stored/stacks"
)

const (
	// leastFrameLines has room for the innermost frame, a fold, the library's call and the user's line.
	leastFrameLines = 4
	// shownWorkers is how many places of a group's workers get a line.
	shownWorkers = 2
	ownMark      = "  > "
	libraryMark  = "    "
)

// Screen shows each group's stack, as much of it as fits. Where there are too many groups, it has a row for each of the user's lines.
func (s *Stacks) Screen(size Size) []string {
	top := size.paragraphs(append([]string{s.heading()}, s.remarks()...), size.Height/3)
	if len(s.Groups) == 0 {
		return size.fit(top)
	}
	bottom := []string{"", "For every frame and thread: " + s.command("stacks --all")}
	room := size.Height - len(top) - len(bottom)
	body := s.stacksWithin(size.Width, room)
	if body == nil {
		body = append([]string{""}, s.placeTable(size.Width, room-1)...)
	}
	return size.fit(slices.Concat(top, body, bottom))
}

// stacksWithin returns nil if not even the shortest form of the stacks fits.
func (s *Stacks) stacksWithin(width, room int) []string {
	if len(s.Groups) > room {
		return nil
	}
	for frameLines := max(room, leastFrameLines); frameLines >= leastFrameLines; frameLines-- {
		var lines []string
		for _, group := range s.Groups {
			frames := foldedFrames(group.Frames, width)
			if len(frames) > frameLines+1 {
				frames = append(frames[:frameLines], libraryMark+"…")
			}
			lines = append(lines, "")
			lines = slices.Concat(lines, text.Wrap(s.title(group, listWidth), width), frames, workerLines(group, shownWorkers))
		}
		if len(lines) <= room {
			return lines
		}
	}
	return nil
}

// Everything shows every group whole, however long that is.
func (s *Stacks) Everything() []string {
	lines := append([]string{s.heading()}, s.remarks()...)
	for _, group := range slices.Concat(s.Groups, s.Others) {
		lines = append(lines, "", s.title(group, math.MaxInt))
		if len(group.Nodes) > maxNamedNodes {
			lines = append(lines, "  nodes: "+strings.Join(group.Nodes, ","))
		}
		isOwn := ownIn(group.Frames)
		for _, frame := range group.Frames {
			mark := libraryMark
			if isOwn(frame) {
				mark = ownMark
			}
			lines = append(lines, mark+frameLine(frame, frame.File, math.MaxInt))
		}
	}
	for i, line := range lines {
		lines[i] = text.Printable(line)
	}
	return lines
}

// title is as in "rank 3 (task 0) on n1: asleep, in this call for 12m03s".
func (s *Stacks) title(g *Group, width int) string {
	who := g.who(width) + " on " + nodeList(g.Nodes)
	if len(s.names) > 1 {
		who = s.runName(g.Step, g.Label) + ", " + who
	}
	facts := []string{stateWords(g.State)}
	switch {
	case g.Ended && len(g.Frames) > 0:
		facts[0] = "ended, and last seen here"
	case g.Ended:
		facts[0] = "ended"
	case len(g.states) > 1:
		facts[0] = fmt.Sprintf("%d of %d %s", g.states[g.State], g.Threads, facts[0])
	}
	if len(g.Frames) == 0 {
		facts[0] = g.Program + ", " + facts[0]
	}
	if g.standing() > 0 {
		facts = append(facts, "in this call for "+roughly(*g.SameFor))
	}
	if g.Unread != "" {
		facts = append(facts, "stack not read ("+g.Unread+")")
	}
	return who + ": " + strings.Join(facts, ", ")
}

func (g *Group) who(width int) string {
	tasks := numbered("task", g.Tasks, width)
	who := numbered("rank", g.Ranks, width)
	switch {
	case g.Role == stacks.RoleSupport:
		who = "launcher or helper of " + tasks
	case g.Role == stacks.RoleWorker && g.MainThread:
		who = units.Plural(g.Threads, "worker") + " of " + who
	case g.Role == stacks.RoleWorker:
		who = "workers of " + who
	case len(g.Tasks) == 1 && !slices.Equal(g.Tasks, g.Ranks):
		who += " in " + tasks
	}
	switch {
	case !g.MainThread:
		return units.Plural(g.Threads, "other thread") + " of " + who
	case g.Role == stacks.RoleRank && g.Threads > len(g.Ranks):
		return fmt.Sprintf("%s processes of %s", units.Count(int64(g.Threads)), who)
	}
	return who
}

// ownIn tells a stack's own frames. Some are known only from the whole stack, as those of python -c.
func ownIn(frames []job.Frame) func(job.Frame) bool {
	own := code.Locate(frames).Own
	return func(frame job.Frame) bool { return code.IsOwn(frame) || own != nil && frame.File == own.File }
}

// foldedFrames shows the user's own frames, and folds the libraries' between them.
func foldedFrames(frames []job.Frame, width int) []string {
	isOwn := ownIn(frames)
	frames = code.Current(frames)
	width -= len(ownMark)
	library := func(frame job.Frame) string { return libraryMark + frameLine(frame, libraryPath(frame.File), width) }
	var lines []string
	for start := 0; start < len(frames); {
		count := slices.IndexFunc(frames[start:], isOwn)
		if count == 0 {
			lines = append(lines, ownMark+frameLine(frames[start], frames[start].File, width))
			start++
			continue
		}
		hasOwn := count > 0 || start > 0
		if count < 0 {
			count = len(frames) - start
		}
		stretch := frames[start : start+count]
		switch {
		case !hasOwn || count == 1 || start == 0 && count < leastFrameLines:
			for _, frame := range stretch {
				lines = append(lines, library(frame))
			}
		case start == 0:
			lines = append(lines, library(stretch[0]), fold(stretch[1:count-1]), library(stretch[count-1]))
		default:
			lines = append(lines, fold(stretch))
		}
		start += count
	}
	return lines
}

func fold(frames []job.Frame) string {
	var names []string
	for _, frame := range frames {
		if name := libraryName(frame.File); !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	return fmt.Sprintf("%s… %s in %s", libraryMark, units.Plural(len(frames), "frame"), strings.Join(names, ", "))
}

// workerLines say what the workers of a rank that waits are doing. Those at the user's own lines come first.
func workerLines(g *Group, limit int) []string {
	if g.Ended || g.states[stacks.Running] == g.Threads {
		return nil
	}
	own := slices.DeleteFunc(slices.Clone(g.Workers), func(w *Workers) bool { return !w.isOwn })
	places := slices.Concat(own, slices.DeleteFunc(slices.Clone(g.Workers), func(w *Workers) bool { return w.isOwn }))
	var lines []string
	elsewhere := 0
	for i, workers := range places {
		if i >= limit {
			elsewhere += workers.Count
			continue
		}
		place := "in " + workers.Program
		if workers.Where != nil {
			place = "at " + workers.Where.String()
		}
		lines = append(lines, fmt.Sprintf("  %s %s %s", units.Plural(workers.Count, "worker"), stateWords(workers.State), place))
	}
	if elsewhere > 0 {
		lines[len(lines)-1] += fmt.Sprintf(", and %s elsewhere", units.Count(int64(elsewhere)))
	}
	return lines
}
