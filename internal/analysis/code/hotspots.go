package code

import (
	"time"

	"github.com/gpuwrap/gpuwrap/internal/stored/job"
)

// keptLines is how many lines a Profile has at most.
const keptLines = 100

// Hotspot is one of the user's lines, and its share of the working threads' time, from 0 to 1.
type Hotspot struct {
	job.Frame
	Share float64 `json:"share"`
	// Call is the library's function in which most of that time passed, if any.
	Call *job.Frame `json:"call,omitempty"`
}

// Profile is the time of the working threads.
type Profile struct {
	// Lines has the largest first. Time includes those that were left out.
	Lines []Line        `json:"lines"`
	Time  time.Duration `json:"ns"`
}

// Profile sums up the recording's Spans.
func (r *Reading) Profile() Profile {
	lines := tally{}
	for _, span := range r.Spans {
		r.addWork(lines, span.Spent)
	}
	return Profile{lines.top(keptLines), lines.sum().Time}
}

// Merge adds profiles up.
func Merge(profiles ...Profile) (merged Profile) {
	lines := tally{}
	for _, profile := range profiles {
		merged.Time += profile.Time
		for _, line := range profile.Lines {
			lines.addLine(line)
		}
	}
	merged.Lines = lines.top(keptLines)
	return merged
}

// Hotspots lists the user's lines, largest first. Their shares leave out the time with none of those on the stack.
func (p Profile) Hotspots() []Hotspot {
	hotspots := []Hotspot{}
	for _, line := range p.Lines {
		if line.IsOwn() {
			hotspots = append(hotspots, Hotspot{line.Frame, ratio(line.Time, p.Time), line.Call})
		}
	}
	return hotspots
}
