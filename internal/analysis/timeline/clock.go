package timeline

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/base/units"
	"github.com/gpuwrap/gpuwrap/internal/stored/archive"
)

// year2000 is later than any time on a clock that starts at boot or at launch.
const year2000 = 946684800 * int64(time.Second)

func (in *Input) hasWallClock() bool { return in.epoch+in.first >= year2000 }

// align moves the inputs' events onto one clock, which starts at the first of them.
// It sets Zero and Clock, and returns the time at which the last event ends.
func (index *Index) align(runs []archive.Run) (last int64) {
	inputs := slices.DeleteFunc(slices.Clone(index.Inputs), func(in *Input) bool { return in.Events == 0 })
	someHaveWallClock := slices.ContainsFunc(inputs, (*Input).hasWallClock)
	index.Zero = math.MaxInt64
	for _, in := range inputs {
		in.Unanchored = someHaveWallClock && !in.hasWallClock()
		if !in.Unanchored {
			index.Zero = min(index.Zero, in.epoch+in.first)
		}
	}
	for _, in := range inputs {
		offset := in.epoch - index.Zero
		if in.Unanchored {
			offset = -in.first
		}
		for _, writer := range in.writers {
			writer.Offset = offset
		}
		last = max(last, in.last+offset)
	}
	index.Clock = describeClock(inputs, runs, time.Duration(last))
	return last
}

// describeClock says how the inputs were aligned, and how far to trust that.
func describeClock(inputs []*Input, runs []archive.Run, span time.Duration) string {
	nodes := map[string]bool{}
	unanchored := 0
	for _, in := range inputs {
		nodes[cmp.Or(in.Node, in.Path)] = true
		if in.Unanchored {
			unanchored++
		}
	}
	var words string
	switch {
	case !slices.ContainsFunc(inputs, (*Input).hasWallClock):
		words = "No input has wall-clock times, so each keeps its own times, and different files may not line up."
	case len(nodes) == 1:
		words = "All events are on one node's wall clock."
	default:
		words = "Each input is placed by its own node's wall clock, with no correction. " + describeClockError(runs)
	}
	if unanchored > 0 {
		words += fmt.Sprintf(" Without wall-clock times, and moved to the start: %s.", units.Plural(unanchored, "input"))
	}
	// Viewers keep times in a float64, which holds about 104 days of nanoseconds.
	if span > 100*24*time.Hour {
		words += fmt.Sprintf(" The inputs lie %.0f days apart, which is too far for a viewer to keep nanoseconds.", span.Hours()/24)
	}
	return words
}

// describeClockError says how well the nodes' clocks agree, from what the wrapper recorded.
func describeClockError(runs []archive.Run) string {
	var worst time.Duration
	for _, run := range runs {
		if run.Clock == nil {
			continue
		}
		if !run.Clock.Synchronized {
			return fmt.Sprintf("The clock of %s was not synchronised, so it may be off by any amount.", run.Manifest.Node)
		}
		worst = max(worst, run.Clock.MaxError)
	}
	if worst == 0 {
		return "Nothing records how well the clocks agree: " +
			"expect them to differ by milliseconds under NTP, microseconds under PTP, and any amount without either."
	}
	return fmt.Sprintf("By the nodes' own estimates, a clock may be off by up to %s, "+
		"so events on different nodes that are less than %s apart may be in the wrong order.",
		units.Duration(worst), units.Duration(2*worst))
}
