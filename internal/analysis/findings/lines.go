package findings

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/analysis/code"
	"github.com/gpuwrap/gpuwrap/internal/analysis/measure"
	"github.com/gpuwrap/gpuwrap/internal/base/text"
	"github.com/gpuwrap/gpuwrap/internal/stored/job"
	"github.com/gpuwrap/gpuwrap/internal/stored/stacks"
)

// leastLooks is how many samples a line is named on. With fewer, the window's Spans are used.
const leastLooks = 5

// culprit is the line of a rank's main thread that a finding rests on.
type culprit struct {
	code.Line
	// share is its part of the samples. during says of which, as in "of the GPU's idle time".
	share  float64
	during string
	// helpers is nil unless the line waits for some.
	helpers *code.Helpers
}

const (
	ofTheGaps    = "of those gaps"
	ofTheCalls   = "of those calls"
	ofAllTheTime = "of the main thread's time"
)

// culpritIn takes one of a blame's lines.
func culpritIn(blame *code.Blame, line code.Line, during string) *culprit {
	c := &culprit{Line: line, share: shareOf(line, blame.Time), during: during}
	if line.Wait.IsForHelpers() {
		c.helpers = blame.Helpers
	}
	return c
}

func shareOf(line code.Line, whole time.Duration) float64 {
	return float64(line.Time) / float64(max(whole, 1))
}

// firstLine returns a blame's largest line if it has at least this share, or nil. A wait for other ranks is never at fault.
func firstLine(blame *code.Blame, least float64, during string) *culprit {
	if blame == nil || len(blame.Lines) == 0 || blame.Lines[0].Wait == code.ForRanks || shareOf(blame.Lines[0], blame.Time) < least {
		return nil
	}
	return culpritIn(blame, blame.Lines[0], during)
}

// helpersLine returns the line at which the awaited helpers worked most. It is not found if they did little beside the wait.
func (c *culprit) helpersLine() (line code.Line, found bool) {
	const leastBusy = 0.1
	if c.helpers == nil || len(c.helpers.Lines) == 0 || c.helpers.Busy < leastBusy {
		return code.Line{}, false
	}
	// Time in which they ran nothing of the user's comes first only if the user's lines are small beside it.
	lines := c.helpers.Lines
	if !lines[0].IsOwn() && len(lines) > 1 && 2*lines[1].Time >= lines[0].Time {
		return lines[1], true
	}
	return lines[0], true
}

// name puts the line in a finding's place, summary and evidence. c may be nil.
func (c *culprit) name(f *Finding) {
	if c == nil {
		return
	}
	named := c.Line
	helper, isHelped := c.helpersLine()
	if isHelped && helper.IsOwn() {
		named = helper
	}
	if !named.IsOwn() {
		return
	}
	f.Where = &named.Frame
	f.Call = named.Call
	f.Summary = fmt.Sprintf("%s, at %s.", strings.TrimSuffix(f.Summary, "."), shortPlace(named.Frame))
	if !c.Wait.IsForHelpers() {
		f.Evidence += fmt.Sprintf(" The host was at %s for %s %s.", describeLine(c.Line), percent(c.share), c.during)
		return
	}
	f.Evidence += fmt.Sprintf(" For %s %s, it waited for %s", percent(c.share), c.during, c.awaited())
	if c.IsOwn() {
		f.Evidence += " at " + shortPlace(c.Frame)
	}
	f.Evidence += "."
	if isHelped {
		f.Evidence += fmt.Sprintf(" Of their work, %s was %s.", percent(shareOf(helper, c.helpers.Time)), describeWork(helper))
	}
}

func shortPlace(frame job.Frame) string { return text.Clip(frame.String(), 120) }

func describeLine(line code.Line) string {
	if line.Call == nil {
		return shortPlace(line.Frame)
	}
	return fmt.Sprintf("%s (calling %s)", shortPlace(line.Frame), text.Clip(code.CallName(*line.Call), 80))
}

func describeWork(line code.Line) string {
	switch {
	case line.IsOwn():
		return "at " + describeLine(line)
	case line.Call != nil:
		return "in libraries, most of all in " + text.Clip(code.CallName(*line.Call), 80)
	}
	return "outside Python"
}

// awaited names those that the line waits for.
func (c *culprit) awaited() string {
	areThreads := c.helpers != nil && c.helpers.Threads
	switch {
	case c.Wait == code.ForLoader:
		return "the DataLoader's workers"
	case c.Wait == code.ForRay:
		return "Ray's tasks"
	case c.Wait == code.ForPool && areThreads:
		return "a pool's threads"
	case c.Wait == code.ForPool:
		return "a pool's workers"
	case areThreads || c.Wait == code.ForThread && (c.helpers == nil || c.helpers.Busy == 0):
		return "other threads"
	}
	return "other processes"
}

// joined returns the worker's lines from its trace, which are all nil if it has none.
func (w *Worker) joined() measure.Lines {
	if w.Lines == nil {
		return measure.Lines{}
	}
	return *w.Lines
}

func hasEnoughLooks(blame *code.Blame) bool { return blame != nil && blame.Samples >= leastLooks }

// overall says where the worker's code was over its steady state, whatever the GPU did. It reads the run's stacks, and may return nil.
func (w *Worker) overall(files Files) *code.Blame {
	if w.Run == nil {
		return nil
	}
	recording := files.Stacks(w.Run)
	if recording == nil {
		return nil
	}
	rank, found := code.Read(recording).FindRank(w.PID, &w.Rank, w.Sharers == 0)
	if !found {
		return nil
	}
	spent := rank.Between(time.Unix(0, w.Epoch+w.Steady.Start), time.Unix(0, w.Epoch+w.Steady.End))
	if !slices.ContainsFunc(spent, rank.IsMain) {
		return nil
	}
	blame := rank.Blame(spent, spent)
	return &blame
}

// isSyncCall reports whether a library's function is known to wait for the GPU. Those written in C, such as item, leave no frame.
func isSyncCall(line code.Line) bool {
	known := []string{"synchronize", "block_until_ready", "device_get", "__repr__", "__format__", "__array__", "_str"}
	return line.Call != nil && slices.Contains(known, line.Call.Function)
}

func isAllocCall(line code.Line) bool {
	return line.Call != nil && slices.Contains([]string{"empty_cache", "free_all_blocks"}, line.Call.Function)
}

// locateStarvation finds the line that ran in the GPU's long gaps.
func locateStarvation(w *Worker, files Files) *culprit {
	if blame := w.joined().HostWork; hasEnoughLooks(blame) {
		return firstLine(blame, 0.2, ofTheGaps)
	}
	// Without the join, the line must be the input's, or take so long that it cannot all pass while the GPU works.
	idle := w.share(measure.IdleHostWork)
	return knownLine(w.overall(files), func(line code.Line, share float64) bool {
		isInput := line.Wait.IsForHelpers() || line.InLoader
		return !isSyncCall(line) && (isInput && share >= idle/2 || share-(1-idle) >= idle/4)
	})
}

// knownLine returns the largest line that fits, or nil.
func knownLine(blame *code.Blame, fits func(line code.Line, share float64) bool) *culprit {
	if blame == nil {
		return nil
	}
	for _, line := range blame.Lines {
		if line.Wait != code.ForRanks && fits(line, shareOf(line, blame.Time)) {
			return culpritIn(blame, line, ofAllTheTime)
		}
	}
	return nil
}

// locateLaunches finds the line that launches most.
func locateLaunches(w *Worker, files Files) *culprit {
	if blame := w.joined().Launch; hasEnoughLooks(blame) {
		return firstLine(blame, 0.15, ofTheGaps)
	}
	return knownLine(w.overall(files), func(line code.Line, share float64) bool { return share >= 0.5 && !isSyncCall(line) })
}

func locateSyncs(w *Worker, files Files) *culprit {
	return locateCalls(w, files, w.joined().Sync, isSyncCall)
}

func locateAllocations(w *Worker, files Files) *culprit {
	return locateCalls(w, files, w.joined().Alloc, isAllocCall)
}

// locateCalls finds the line that was inside some CUDA calls, or else one whose call is known to make them.
func locateCalls(w *Worker, files Files, inside *code.Blame, isKnown func(code.Line) bool) *culprit {
	if hasEnoughLooks(inside) {
		return firstLine(inside, 0.25, ofTheCalls)
	}
	return knownLine(w.overall(files), func(line code.Line, share float64) bool { return isKnown(line) && share >= 0.05 })
}

// stateOf is the state in which a line spent most of its time.
func stateOf(line code.Line) stacks.State {
	asleep := line.Time - line.Running - line.Disk
	switch max(line.Running, line.Disk, asleep) {
	case line.Running:
		return stacks.Running
	case line.Disk:
		return stacks.Disk
	}
	return stacks.Asleep
}
