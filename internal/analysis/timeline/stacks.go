package timeline

import (
	"cmp"
	"context"
	"slices"
	"strconv"

	"github.com/gpuwrap/gpuwrap/internal/analysis/code"
	"github.com/gpuwrap/gpuwrap/internal/analysis/jsonscan"
	"github.com/gpuwrap/gpuwrap/internal/analysis/trace"
	"github.com/gpuwrap/gpuwrap/internal/stored/job"
	"github.com/gpuwrap/gpuwrap/internal/stored/stacks"
)

const stacksCategory = "stacks"

// stackSlice is what a row shows for one frame.
type stackSlice struct{ name, args string }

// stackDrawing turns one recording into events.
type stackDrawing struct {
	*stacks.Recording
	visit func(*trace.Event)
	// paths has the slices of each stack and state met so far, outermost first.
	paths  map[stackInState][]*stackSlice
	slices map[job.Frame]*stackSlice
}

type stackInState struct {
	stack int
	state stacks.State
}

// laneGroup is the lanes that share rows: those of one kind and one rank, whatever their programs.
type laneGroup struct {
	pid  int
	name string
}

// laneTime is all that a group of lanes did.
type laneTime struct {
	samples []stacks.Sample
	// spans has what was spent in each of the recording's Spans.
	spans map[int][]stacks.Spent
}

// readStacks gives a run's stacks as nested slices.
func readStacks(ctx context.Context, in *Input, visit func(*trace.Event)) (trace.Info, error) {
	recording, err := stacks.ReadWithSamples(in.file())
	if err != nil {
		return trace.Info{}, err
	}
	drawing := stackDrawing{recording, visit, map[stackInState][]*stackSlice{}, map[job.Frame]*stackSlice{}}
	groups, times := groupLanes(recording)
	for _, group := range groups {
		if ctx.Err() != nil {
			return trace.Info{}, ctx.Err()
		}
		covered := drawing.drawSamples(group, times[group].samples)
		drawing.drawSpans(group, times[group], covered)
	}
	info := trace.Info{Labels: map[[2]string]string{}}
	in.ranks = map[int]int{}
	for _, lane := range recording.Lanes {
		process := [2]string{strconv.Itoa(lane.PID)}
		if lane.Role != stacks.RoleWorker || info.Labels[process] == "" {
			info.Labels[process] = "stacks of " + lane.Program
		}
		if lane.Rank != nil {
			in.ranks[lane.PID] = *lane.Rank
		}
	}
	return info, nil
}

func groupLanes(recording *stacks.Recording) (groups []laneGroup, times map[laneGroup]*laneTime) {
	hasRanks := slices.ContainsFunc(recording.Lanes, func(lane stacks.Lane) bool { return lane.Role == stacks.RoleRank })
	times = map[laneGroup]*laneTime{}
	ofLane := make([]*laneTime, len(recording.Lanes))
	for number, lane := range recording.Lanes {
		if lane.Role == stacks.RoleSupport && hasRanks {
			continue
		}
		group := laneGroup{lane.PID, rowName(lane)}
		if times[group] == nil {
			times[group] = &laneTime{spans: map[int][]stacks.Spent{}}
			groups = append(groups, group)
		}
		ofLane[number] = times[group]
	}
	for _, sample := range recording.Samples {
		if lane := ofLane[sample.Lane]; lane != nil && sample.Time > 0 {
			lane.samples = append(lane.samples, sample)
		}
	}
	for number, span := range recording.Spans {
		for _, spent := range span.Spent {
			if lane := ofLane[spent.Lane]; lane != nil {
				lane.spans[number] = append(lane.spans[number], spent)
			}
		}
	}
	for _, lane := range times {
		slices.SortStableFunc(lane.samples, func(a, b stacks.Sample) int { return cmp.Compare(a.At, b.At) })
	}
	return groups, times
}

const mainThreadRow = "main thread"

func rowName(lane stacks.Lane) string {
	switch {
	case lane.Role == stacks.RoleWorker && lane.Main:
		return "workers"
	case lane.Role == stacks.RoleWorker:
		return "workers' other threads"
	case lane.Main:
		return mainThreadRow
	}
	return "other threads"
}

// pathOf returns the slices of a stack, outermost first. Equal frames are the same pointer.
// The state is a slice too where it is all that is known, or is unusual.
func (d *stackDrawing) pathOf(spent stacks.Spent) []*stackSlice {
	// A row holds no deeper nesting than tracks.fit allows.
	const maxDepth = 400
	key := stackInState{spent.Stack, spent.State}
	path := d.paths[key]
	if path != nil {
		return path
	}
	frames := code.Current(d.Stacks[spent.Stack])
	for _, frame := range slices.Backward(frames[:min(len(frames), maxDepth)]) {
		path = append(path, d.sliceOf(frame))
	}
	switch {
	case spent.State == stacks.Disk:
		path = append(path, d.remark("(waiting for disk)"))
	case spent.State == stacks.Stopped || len(frames) == 0:
		path = append(path, d.remark("("+string(spent.State)+")"))
	}
	d.paths[key] = path
	return path
}

// remark is a slice that stands for no place in a file.
func (d *stackDrawing) remark(words string) *stackSlice { return d.sliceOf(job.Frame{Function: words}) }

func (d *stackDrawing) sliceOf(frame job.Frame) *stackSlice {
	slice := d.slices[frame]
	if slice != nil {
		return slice
	}
	slice = &stackSlice{name: frame.Function}
	if frame.File != "" {
		slice.name = frame.String()
		slice.args = `{"file":` + string(jsonscan.AppendString(nil, frame.File)) + "}"
	}
	d.slices[frame] = slice
	return slice
}
