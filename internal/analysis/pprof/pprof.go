// Package pprof writes runs' recorded stacks as a profile for "go tool pprof" and the viewers that read its format.
//
// It encodes the profile itself. pprof's own package compiles regular expressions
// when a program starts, which every wrapped task would pay for.
package pprof

import (
	"compress/gzip"
	"errors"
	"io"
	"io/fs"
	"path/filepath"
	"strconv"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/analysis/code"
	"github.com/gpuwrap/gpuwrap/internal/stored/archive"
	"github.com/gpuwrap/gpuwrap/internal/stored/job"
	"github.com/gpuwrap/gpuwrap/internal/stored/stacks"
)

// Written says what went into a profile.
type Written struct {
	// Runs counts those with stacks, and Without the others.
	Runs, Without int
	// Problems are the files that could not be read.
	Problems []error
}

// ErrNoStacks means that there was nothing to write.
var ErrNoStacks = errors.New("no stacks were recorded: the run was too short, had --stacks=false, or is from an earlier release")

// Write writes one profile of all the runs. It holds one run's recording at a time.
func Write(out io.Writer, runs []archive.Run) (Written, error) {
	var written Written
	packer := gzip.NewWriter(out)
	profile := newEncoder(packer)
	for _, run := range runs {
		recording, err := stacks.Read(filepath.Join(run.Dir, job.StacksFile))
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			written.Problems = append(written.Problems, err)
		}
		if err == nil && addRun(profile, run.Run, recording) {
			written.Runs++
		} else {
			written.Without++
		}
	}
	if written.Runs == 0 {
		return written, ErrNoStacks
	}
	if err := profile.finish(); err != nil {
		return written, err
	}
	return written, packer.Close()
}

// addRun writes a sample for each lane, stack and state. It reports whether there was any.
func addRun(profile *encoder, run *job.Run, recording *stacks.Recording) bool {
	totals := sumUp(recording.Spans)
	for _, spent := range totals {
		lane := recording.Lanes[spent.Lane]
		frames := code.Current(recording.Stacks[spent.Stack])
		if len(frames) == 0 {
			// All that is known of such a thread is its program and its state.
			frames = []job.Frame{{Function: "[" + lane.Program + ": " + string(spent.State) + "]"}}
		}
		var running time.Duration
		if spent.State == stacks.Running {
			running = spent.Time
		}
		profile.addSample(frames, spent.Time, running, labelsOf(run, lane, spent.State))
	}
	for _, span := range recording.Spans {
		profile.cover(span.Start, span.End)
	}
	return len(totals) > 0
}

// sumUp adds up the spans' times, and keeps the order in which they first come.
func sumUp(spans []stacks.Span) []stacks.Spent {
	var totals []stacks.Spent
	positions := map[stacks.Spent]int{}
	for _, span := range spans {
		for _, spent := range span.Spent {
			key := stacks.Spent{Lane: spent.Lane, Stack: spent.Stack, State: spent.State}
			at, seen := positions[key]
			if !seen {
				at = len(totals)
				positions[key] = at
				totals = append(totals, key)
			}
			totals[at].Time += spent.Time
		}
	}
	return totals
}

func labelsOf(run *job.Run, lane stacks.Lane, state stacks.State) []label {
	thread := "other"
	if lane.Main {
		thread = "main"
	}
	labels := []label{
		{"job", run.JobID()},
		{"attempt", strconv.Itoa(run.Manifest.Attempt)},
		{"step", run.Step},
		{"task", strconv.Itoa(run.Task)},
		{"node", run.Manifest.Node},
		{"role", string(lane.Role)},
		{"thread", thread},
		{"state", string(state)},
		{"label", run.Label},
	}
	switch {
	case lane.Role == stacks.RoleSupport:
		// A launcher is no rank, and its task's number may be that of one.
	case lane.Rank != nil:
		labels = append(labels, label{"rank", strconv.Itoa(*lane.Rank)})
	default:
		labels = append(labels, label{"rank", strconv.Itoa(run.Task)})
	}
	return labels
}
