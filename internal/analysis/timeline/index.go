package timeline

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/base/units"
	"github.com/gpuwrap/gpuwrap/internal/stored/archive"
	"github.com/gpuwrap/gpuwrap/internal/stored/job"
)

// The files beside the parts, and the version of the index.
const (
	IndexFile    = "index.json"
	OverviewFile = "overview.json.gz"
	IndexFormat  = 1
)

// Index says which part holds what. Its times are nanoseconds since Zero.
type Index struct {
	Format int `json:"format"`
	// Zero is the first event's start in Unix nanoseconds. It is a string, which no reader rounds.
	Zero int64 `json:"zero_unix_ns,string"`
	// Clock says how the inputs were aligned, and how far to trust it.
	Clock string `json:"clock"`
	// The events that were read and not written are those that the filters left out.
	EventsRead    int64 `json:"events_read"`
	EventsWritten int64 `json:"events_written"`
	// Shortened counts events that alone would not fit in a part, and lost their args and long name.
	Shortened int64    `json:"events_shortened"`
	Parts     []Part   `json:"parts"`
	Inputs    []*Input `json:"inputs"`
}

// Part holds the events that start from StartNS to LastStartNS. The last of them ends at EndNS.
type Part struct {
	File        string `json:"file"`
	StartNS     int64  `json:"start_ns"`
	LastStartNS int64  `json:"last_start_ns"`
	EndNS       int64  `json:"end_ns"`
	Events      int64  `json:"events"`
	// Bytes is its size before compression.
	Bytes int64    `json:"bytes"`
	Ranks []int    `json:"ranks"`
	Nodes []string `json:"nodes"`
}

// year2000 is later than any clock that starts at boot or at launch.
const year2000 = 946684800 * int64(time.Second)

// align puts the inputs on the wall clock, and returns the time of the last event's end.
func (index *Index) align(runs []archive.Run) (last int64) {
	inputs := slices.DeleteFunc(slices.Clone(index.Inputs), func(in *Input) bool { return in.Events == 0 })
	anchored := func(in *Input) bool { return in.epoch+in.first >= year2000 }
	someAnchored, nodes, unanchored := slices.ContainsFunc(inputs, anchored), map[string]bool{}, 0
	index.Zero = math.MaxInt64
	for _, in := range inputs {
		if in.Unanchored = someAnchored && !anchored(in); !in.Unanchored {
			index.Zero = min(index.Zero, in.epoch+in.first)
		}
		nodes[cmp.Or(in.Node, in.Path)] = true
	}
	for _, in := range inputs {
		offset := in.epoch - index.Zero
		if in.Unanchored {
			offset = -in.first
			unanchored++
		}
		for _, writer := range in.writers {
			writer.Offset = offset
		}
		last = max(last, in.last+offset)
	}

	switch {
	case !someAnchored:
		index.Clock = "No input has wall-clock times, so their own are kept, and different files may not line up."
	case len(nodes) == 1:
		index.Clock = "All events are on one node's wall clock."
	default:
		index.Clock = "Each input is placed by its own node's wall clock, with no correction. " + trust(runs)
	}
	if unanchored > 0 {
		index.Clock += fmt.Sprintf(" Without wall-clock times, and moved to the start: %s.", units.Plural(unanchored, "input"))
	}
	if span := time.Duration(last); span > 100*24*time.Hour {
		index.Clock += fmt.Sprintf(" The inputs lie %.0f days apart, which is too far for a viewer to keep nanoseconds.", span.Hours()/24)
	}
	return last
}

func trust(runs []archive.Run) string {
	var worst time.Duration
	for _, run := range runs {
		if run.Clock != nil && !run.Clock.Synchronized {
			return fmt.Sprintf("The clock of %s was not synchronised, so it may be off by any amount.", run.Manifest.Node)
		}
		worst = max(worst, cmp.Or(run.Clock, &job.Clock{}).MaxError)
	}
	if worst > 0 {
		return fmt.Sprintf("The nodes' kernels put their error at %s at most, so do not trust the order of events on different nodes within twice that.", units.Duration(worst))
	}
	return "Nothing records how well those agree: expect milliseconds under NTP, microseconds under PTP, and any amount without either."
}
