package code

import (
	"cmp"
	"slices"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/stored/job"
	"github.com/gpuwrap/gpuwrap/internal/stored/stacks"
)

// Line is the time that threads spent at one of the user's lines. Its Frame is empty for time with none of those on the stack.
type Line struct {
	job.Frame
	// Call is the library's function in which most of that time passed, if any. Wait is what that waited for.
	Call *job.Frame `json:"call,omitempty"`
	Wait Wait       `json:"wait,omitempty"`
	// Activity is what the thread was doing in that call.
	Activity string `json:"activity,omitempty"`
	// InLoader means that a DataLoader had called it.
	InLoader bool          `json:"in_loader,omitempty"`
	Time     time.Duration `json:"ns"`
	// Running and Disk are the parts of Time in those states. The rest was asleep.
	Running time.Duration `json:"running_ns,omitempty"`
	Disk    time.Duration `json:"disk_ns,omitempty"`
}

// IsOwn reports whether it is a line of the user's.
func (l Line) IsOwn() bool { return l.File != "" }

// tally sums time by line.
type tally map[job.Frame]*lineTally

type lineTally struct {
	Line
	calls map[callKey]time.Duration
}

type callKey struct {
	file, function string
	wait           Wait
}

// add counts time that passed with a stack in a state.
func (t tally) add(m *meaning, state stacks.State, spent time.Duration) {
	line := Line{Call: m.innermost, Wait: m.wait, Activity: m.activity, InLoader: m.inLoader, Time: spent}
	if m.Own != nil {
		line.Frame = *m.Own
		line.Call = m.Call
	}
	switch state {
	case stacks.Running:
		line.Running = spent
	case stacks.Disk:
		line.Disk = spent
	default:
	}
	t.addLine(line)
}

func (t tally) addLine(more Line) {
	if more.Time <= 0 {
		return
	}
	sum := t[more.Frame]
	if sum == nil {
		sum = &lineTally{Line: Line{Frame: more.Frame}, calls: map[callKey]time.Duration{}}
		t[more.Frame] = sum
	}
	key := callOf(more)
	sum.calls[key] += more.Time
	if sum.Time == 0 || sum.calls[key] > sum.calls[callOf(sum.Line)] {
		sum.Call = more.Call
		sum.Wait = more.Wait
		sum.Activity = more.Activity
	}
	sum.InLoader = sum.InLoader || more.InLoader
	sum.Time += more.Time
	sum.Running += more.Running
	sum.Disk += more.Disk
}

func callOf(line Line) callKey {
	if line.Call == nil {
		return callKey{wait: line.Wait}
	}
	return callKey{line.Call.File, line.Call.Function, line.Wait}
}

// top returns the n lines with the most time. They keep no recording in memory.
func (t tally) top(n int) []Line {
	lines := make([]Line, 0, len(t))
	for _, sum := range t {
		lines = append(lines, sum.Line)
	}
	slices.SortFunc(lines, func(a, b Line) int {
		return cmp.Or(cmp.Compare(b.Time, a.Time), cmp.Compare(a.File, b.File), a.Line-b.Line, cmp.Compare(a.Function, b.Function))
	})
	lines = slices.Clone(lines[:min(n, len(lines))])
	for i, line := range lines {
		if line.Call != nil {
			lines[i].Call = new(*line.Call)
		}
	}
	return lines
}

func (t tally) sum() (all Line) {
	for _, line := range t {
		all.Time += line.Time
		all.Running += line.Running
		all.Disk += line.Disk
	}
	return all
}

func scale(d time.Duration, by float64) time.Duration { return time.Duration(float64(d) * by) }

// ratio is 0 where there is no whole, and at most 1.
func ratio(part, whole time.Duration) float64 {
	if whole <= 0 {
		return 0
	}
	return min(max(float64(part)/float64(whole), 0), 1)
}
