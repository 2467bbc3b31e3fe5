package report

import (
	"cmp"
	"fmt"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/analysis/code"
	"github.com/gpuwrap/gpuwrap/internal/base/text"
	"github.com/gpuwrap/gpuwrap/internal/base/units"
	"github.com/gpuwrap/gpuwrap/internal/stored/archive"
	"github.com/gpuwrap/gpuwrap/internal/stored/job"
	"github.com/gpuwrap/gpuwrap/internal/stored/stacks"
)

const (
	// maxRunsRead is how many runs' stacks a report reads. Each can take some MB.
	maxRunsRead   = 64
	maxHotspots   = 50
	maxStackNotes = 8
)

// Code is what the stacks say of the whole job.
type Code struct {
	Hotspots   []code.Hotspot  `json:"hotspots"`
	Activities []code.Activity `json:"activities"`
	// ThreadStates has the share of each state, for the threads without Python frames. It is nil where Python's had most of the time.
	ThreadStates map[stacks.State]float64 `json:"thread_states,omitempty"`
	// StackNotes say why stacks are missing.
	StackNotes []string `json:"stack_notes"`
}

// runCode is what one run's stacks say. It is empty for a run without any.
type runCode struct {
	// position is the run's in Report.Runs.
	position   int
	profile    code.Profile
	activities map[string]time.Duration
	states     map[stacks.State]time.Duration
	damaged    int
}

func (r *Report) sumUpCode() Code {
	read := r.readCode()
	var profiles []code.Profile
	damaged := 0
	for _, run := range read {
		profiles = append(profiles, run.profile)
		damaged += run.damaged
	}
	notes := stackNotes(r.Runs)
	if damaged > 0 {
		notes = append(notes, fmt.Sprintf("Some stacks are missing: %s of %s could not be read.", units.Plural(damaged, "line"), job.StacksFile))
	}
	if len(read) < len(r.Runs) && slices.ContainsFunc(profiles, func(p code.Profile) bool { return p.Time > 0 }) {
		notes = append(notes, fmt.Sprintf("The stacks of %d of the %s were read, evenly spread.", len(read), units.Plural(len(r.Runs), "run")))
	}
	fromRuns := len(profiles)
	for _, t := range r.Traces {
		if t.WasRead() && t.summary.Code != nil {
			profiles = append(profiles, *t.summary.Code)
		}
	}
	if len(profiles) > fromRuns {
		notes = append(notes, "The PyTorch profiler mostly gives a function's first line, and not the one that ran.")
	}
	merged := code.Merge(profiles...)
	hotspots := merged.Hotspots()
	return Code{
		Hotspots:     hotspots[:min(len(hotspots), maxHotspots)],
		Activities:   sumActivities(r.Runs, read),
		ThreadStates: sumStates(read, merged.Time),
		StackNotes:   notes,
	}
}

// readCode reads the runs' stacks, or those of some from all over a large job.
func (r *Report) readCode() []runCode {
	read := make([]runCode, min(len(r.Runs), maxRunsRead))
	var next atomic.Int64
	var readers sync.WaitGroup
	for range min(runtime.GOMAXPROCS(0), maxReaders, len(read)) {
		readers.Go(func() {
			for i := int(next.Add(1)) - 1; i < len(read); i = int(next.Add(1)) - 1 {
				read[i] = r.codeOf(spread(i, len(read), len(r.Runs)))
			}
		})
	}
	readers.Wait()
	return read
}

// spread picks one from each of count equal parts of all. Its place in the part moves on, or every pick could be a node's first task.
func spread(part, count, all int) int {
	start := part * all / count
	return start + part%((part+1)*all/count-start)
}

func (r *Report) codeOf(position int) runCode {
	recording := r.Files.Stacks(r.Runs[position].Run)
	if recording == nil {
		return runCode{position: position}
	}
	reading := code.Read(recording)
	return runCode{position, reading.Profile(), reading.Activities(), reading.States(), recording.Damaged}
}

func sumStates(read []runCode, inPython time.Duration) map[stacks.State]float64 {
	shares := map[stacks.State]float64{}
	var whole time.Duration
	for _, run := range read {
		for state, spent := range run.states {
			shares[state] += float64(spent)
			whole += spent
		}
	}
	if whole <= inPython {
		return nil
	}
	for state := range shares {
		shares[state] /= float64(whole)
	}
	return shares
}

func stackNotes(runs []archive.Run) []string {
	counts := map[string]int{}
	var reasons []string
	count := func(reason string) {
		if counts[reason] == 0 {
			reasons = append(reasons, reason)
		}
		counts[reason]++
	}
	for _, run := range runs {
		if run.Stacks == nil {
			continue
		}
		if run.Stacks.Off {
			count("--stacks=false turned sampling off")
		}
		for _, reason := range run.Stacks.Unread {
			count(reason)
		}
	}
	slices.SortStableFunc(reasons, func(a, b string) int { return cmp.Compare(counts[b], counts[a]) })
	notes := []string{}
	for _, reason := range reasons[:min(len(reasons), maxStackNotes)] {
		whose := ""
		if len(runs) > 1 {
			whose = " in " + units.Plural(counts[reason], "run")
		}
		notes = append(notes, fmt.Sprintf("Stacks are missing%s: %s.", whose, text.Clip(reason, 400)))
	}
	return notes
}
