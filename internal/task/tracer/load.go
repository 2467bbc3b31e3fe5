package tracer

import (
	"math"
	"slices"

	"github.com/gpuwrap/gpuwrap/internal/stored/job"
)

// Loads are in percent, and come once a second.
const (
	// The load is level when the GPU works, and the means of two successive
	// stretches of loadSamples/2 seconds agree.
	loadSamples    = 10
	minLoad        = 1
	levelTolerance = 10
	// Two loads count as the same within this. Tracing alone lowers a launch-bound program's load by 20.
	sameLoadTolerance = 25
	// A window is atypical if the run spent less than a fifth of its working time within atypicalDistance of its load.
	atypicalDistance = 35
	minTypicalShare  = 0.2
	// A load that stays below an earlier window's for this many seconds is a slowdown, and no passing dip.
	slowdownSeconds = 15
)

// tally counts the seconds spent at each load.
type tally [101]int

// near sums the seconds within tolerance of a load.
func (t *tally) near(load, tolerance int) (seconds int) {
	for _, count := range t[max(load-tolerance, 0) : min(load+tolerance, 100)+1] {
		seconds += count
	}
	return seconds
}

func (t *tally) total() int { return t.near(0, 100) }

func (t *tally) median() int {
	remaining := (t.total() + 1) / 2
	for load, count := range t {
		remaining -= count
		if remaining <= 0 {
			return load
		}
	}
	return 0
}

// loadHistory follows the GPUs' load, to tell which windows represent the run.
// It goes by the mean of the last ten seconds, so a load that comes in bursts is
// one load, and it leaves out the time in which nothing ran.
type loadHistory struct {
	// known is set by the first sample.
	known  bool
	recent []float64
	// run covers the whole run, and window the time since the latest window opened.
	run, window tally
	// windows are the default windows that have closed.
	windows []windowLoad
	// fallenFor counts the seconds for which the load has been well below that of the busiest window.
	fallenFor int
}

// windowLoad is the load that a closed window saw.
type windowLoad struct {
	index  int
	steady bool
	load   int
	// workedBefore is the run's working time when the window closed.
	workedBefore int
}

func (h *loadHistory) add(percent float64) {
	h.known = true
	h.recent = append(h.recent, min(max(percent, 0), 100))
	if len(h.recent) > loadSamples {
		h.recent = h.recent[1:]
	}
	load := h.current()
	if load >= minLoad {
		h.run[load]++
		h.window[load]++
	}
	isWellAbove := func(taken windowLoad) bool { return taken.load > load+sameLoadTolerance }
	if load >= minLoad && slices.ContainsFunc(h.windows, isWellAbove) {
		h.fallenFor++
	} else {
		h.fallenFor = 0
	}
}

func (h *loadHistory) current() int { return int(math.Round(mean(h.recent))) }

func (h *loadHistory) forgetRecent() { h.recent = nil }

func (h *loadHistory) beginWindow() { h.window = tally{} }

func (h *loadHistory) endWindow(closed job.Window) {
	load := h.current()
	if h.window.total() > 0 {
		load = h.window.median()
	}
	if load >= minLoad {
		h.windows = append(h.windows, windowLoad{closed.Index, closed.Kind == job.WindowSteady, load, h.run.total()})
	}
}

func (h *loadHistory) isWorking() bool {
	return len(h.recent) == loadSamples && mean(h.recent[loadSamples/2:]) > 0
}

func (h *loadHistory) isLevel() bool {
	if len(h.recent) < loadSamples {
		return false
	}
	earlier := mean(h.recent[:loadSamples/2])
	later := mean(h.recent[loadSamples/2:])
	return min(earlier, later) >= minLoad && math.Abs(earlier-later) <= levelTolerance
}

// bestSeconds is the most working time that any one window stands for.
func (h *loadHistory) bestSeconds() (best int) {
	for _, taken := range h.windows {
		best = max(best, h.run.near(taken.load, sameLoadTolerance))
	}
	return best
}

func (h *loadHistory) hasSlowedDown() bool { return h.fallenFor >= slowdownSeconds }

// deservesWindow reports whether the present load is unlike that of every steady
// window so far, and higher, a slowdown, or common enough to be judged by.
func (h *loadHistory) deservesWindow() bool {
	load := h.current()
	covers := func(taken windowLoad) bool {
		return taken.steady && max(taken.load-load, load-taken.load) <= sameLoadTolerance
	}
	isHigher := func(taken windowLoad) bool { return taken.steady && taken.load > load }
	if slices.ContainsFunc(h.windows, covers) {
		return false
	}
	isCommon := 2*h.run.near(load, sameLoadTolerance) >= h.bestSeconds()
	return !slices.ContainsFunc(h.windows, isHigher) || h.hasSlowedDown() || isCommon
}

// isAtypical reports whether a window stands for little of the run, or for far
// less of it than another does. The first is judged only once the run has gone on after it.
func (h *loadHistory) isAtypical(taken windowLoad) bool {
	worked := h.run.total()
	// The mean lags behind a new load, so the tally may lack its first loadSamples seconds.
	if 2*(h.run.near(taken.load, sameLoadTolerance)+loadSamples) < h.bestSeconds() {
		return true
	}
	hasGoneOn := worked-taken.workedBefore >= loadSamples
	return hasGoneOn && float64(h.run.near(taken.load, atypicalDistance)) < minTypicalShare*float64(worked)
}

func mean(values []float64) (sum float64) {
	for _, value := range values {
		sum += value
	}
	return sum / float64(max(len(values), 1))
}
