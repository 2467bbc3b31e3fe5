package timeline

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/gpuwrap/gpuwrap/internal/analysis/spill"
	"github.com/gpuwrap/gpuwrap/internal/analysis/summarize"
	"github.com/gpuwrap/gpuwrap/internal/stored/archive"
	"github.com/gpuwrap/gpuwrap/internal/stored/job"
	"github.com/gpuwrap/gpuwrap/internal/stored/stacks"
)

// Input is one file, and what became of it.
type Input struct {
	Path string `json:"path"`
	Node string `json:"node,omitempty"`
	// Rank is the task's number, or a loose file's own rank or else its position. A
	// worker process that has a RANK variable is shown with that instead.
	Rank   int   `json:"rank"`
	Events int64 `json:"events"`
	// Damage counts what was skipped, by fault. Error is why nothing more could be read.
	Damage map[string]int64 `json:"damage,omitempty"`
	Error  string           `json:"error,omitempty"`
	// Unanchored means that the file has no wall-clock time, and was moved to the timeline's start.
	Unanchored bool `json:"unanchored,omitempty"`

	// run is nil for a loose file.
	run *job.Run
	// unpacked is where the file is read, which for a member of a bundle is not its Path.
	unpacked string
	// label names the job, step and attempt, if the timeline has more than one.
	label             string
	isUsage, isStacks bool
	// ranks has the RANK variables of the processes in a file of stacks, by pid.
	ranks map[int]int
	// first and last bound its events, on the file's own clock, which starts at epoch.
	first, last, epoch int64
	writers            []*spill.Writer
}

// gather lists the files to read. It leaves out the runs that have none of the wanted ranks.
func gather(selection archive.Selection, filter Filter) (inputs []*Input) {
	severalSteps := slices.ContainsFunc(selection.Runs, func(run archive.Run) bool {
		return stepOf(run) != stepOf(selection.Runs[0])
	})
	for _, run := range selection.Runs {
		if !hasWantedRank(run, filter) {
			continue
		}
		for _, in := range filesOf(run) {
			in.run = run.Run
			in.unpacked = in.Path
			in.Path = selection.Origin(in.Path).Name
			in.Node = run.Manifest.Node
			in.Rank = run.Task
			if severalSteps {
				in.label = stepOf(run)
			}
			inputs = append(inputs, in)
		}
	}
	for position, path := range selection.Files {
		inputs = append(inputs, &Input{Path: selection.Origin(path).Name, unpacked: path, Rank: position})
	}
	return inputs
}

func tracingOf(run *job.Run) *job.Tracing {
	if run == nil || run.Tracing == nil {
		return &job.Tracing{}
	}
	return run.Tracing
}

func hasWantedRank(run archive.Run, filter Filter) bool {
	isWanted := func(p job.GPUProcess) bool { return p.Rank != nil && filter.wantsRank(*p.Rank) }
	return filter.wantsRank(run.Task) || slices.ContainsFunc(tracingOf(run.Run).Processes, isWanted) || hasStacksOfWantedRank(run, filter)
}

// hasStacksOfWantedRank finds the ranks of an untraced torchrun. It tries the smaller file first.
func hasStacksOfWantedRank(run archive.Run, filter Filter) bool {
	if snapshot, err := stacks.ReadSnapshot(filepath.Join(run.Dir, job.LastStacksFile)); err == nil {
		return slices.ContainsFunc(snapshot.Processes, func(p stacks.Process) bool { return filter.wantsRank(p.RankIn(run.Task)) })
	}
	recording, err := stacks.Read(filepath.Join(run.Dir, job.StacksFile))
	isWanted := func(lane stacks.Lane) bool { return lane.Rank != nil && filter.wantsRank(*lane.Rank) }
	return err == nil && slices.ContainsFunc(recording.Lanes, isWanted)
}

// filesOf lists a run's traces, its usage, its stacks and Ray's exports.
func filesOf(run archive.Run) (inputs []*Input) {
	for _, window := range tracingOf(run.Run).Windows {
		in := &Input{Path: summarize.Locate(run, window)}
		if in.Path == "" {
			in.Path = filepath.Join(run.Dir, window.Stem())
			in.Error = cmp.Or(run.WhyRemoved(window), "this window has no trace file; gpuwrap report says why")
		}
		inputs = append(inputs, in)
	}
	for _, dir := range run.Dirs() {
		entries, _ := os.ReadDir(dir) // the directory of raw traces may be gone
		for _, entry := range entries {
			name := entry.Name()
			isUsage := name == job.SeriesFile
			isStacks := name == job.StacksFile
			if isUsage || isStacks || archive.IsRayExport(name) && archive.IsRaw(name) {
				inputs = append(inputs, &Input{Path: filepath.Join(dir, name), isUsage: isUsage, isStacks: isStacks})
			}
		}
	}
	return inputs
}

func stepOf(run archive.Run) string {
	step := run.JobID() + "." + run.Step
	if run.Manifest.Attempt > 0 {
		step += fmt.Sprint(" try ", run.Manifest.Attempt+1)
	}
	return step
}

// rankOf returns the rank of one of the input's processes.
func (in *Input) rankOf(pid int) int {
	if rank, isKnown := in.ranks[pid]; isKnown {
		return rank
	}
	for _, process := range tracingOf(in.run).Processes {
		if process.PID == pid && process.Rank != nil {
			return *process.Rank
		}
	}
	return in.Rank
}
