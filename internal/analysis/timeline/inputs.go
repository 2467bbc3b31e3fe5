package timeline

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strconv"

	"github.com/gpuwrap/gpuwrap/internal/analysis/spill"
	"github.com/gpuwrap/gpuwrap/internal/analysis/summarize"
	"github.com/gpuwrap/gpuwrap/internal/analysis/trace"
	"github.com/gpuwrap/gpuwrap/internal/base/safefile"
	"github.com/gpuwrap/gpuwrap/internal/stored/archive"
	"github.com/gpuwrap/gpuwrap/internal/stored/job"
	"github.com/gpuwrap/gpuwrap/internal/stored/series"
)

// Input is one file, and what became of it.
type Input struct {
	Path string `json:"path"`
	Node string `json:"node,omitempty"`
	// Rank is the task's; a worker's own RANK outranks it.
	Rank   int   `json:"rank"`
	Events int64 `json:"events"`
	// Damage counts what was skipped, by fault. Error is why nothing more could be read.
	Damage map[string]int64 `json:"damage,omitempty"`
	Error  string           `json:"error,omitempty"`
	// Unanchored means that the file has no wall-clock time, and was moved to the timeline's start.
	Unanchored bool `json:"unanchored,omitempty"`

	// run is nil for a loose file.
	run *job.Run
	// label tells apart the runs of different jobs, attempts and steps.
	label   string
	isUsage bool
	// first and last are on the file's own clock, which starts at epoch.
	first, last, epoch int64
	writers            []*spill.Writer
}

func gather(selection archive.Selection, filter Filter) (inputs []*Input) {
	several := slices.ContainsFunc(selection.Runs, func(run archive.Run) bool { return stepOf(run) != stepOf(selection.Runs[0]) })
	for _, run := range selection.Runs {
		tracing := cmp.Or(run.Tracing, &job.Tracing{})
		if !filter.wantsRank(run.Task) && !slices.ContainsFunc(tracing.Processes, func(p job.GPUProcess) bool { return p.Rank != nil && filter.wantsRank(*p.Rank) }) {
			continue
		}
		add := func(path string) *Input {
			in := &Input{Path: path, Node: run.Manifest.Node, Rank: run.Task, run: run.Run}
			if several {
				in.label = stepOf(run)
			}
			inputs = append(inputs, in)
			return in
		}
		for _, window := range tracing.Windows {
			if path := summarize.Locate(run, window); path != "" {
				add(path)
			} else {
				add(filepath.Join(run.Dir, window.Stem())).Error = cmp.Or(run.WhyRemoved(window), "this window has no trace file; gpuwrap report says why")
			}
		}
		for _, dir := range run.Dirs() {
			entries, _ := os.ReadDir(dir)
			for _, entry := range entries {
				if name := entry.Name(); name == job.SeriesFile || archive.IsRayExport(name) && archive.IsRaw(name) {
					add(filepath.Join(dir, name)).isUsage = name == job.SeriesFile
				}
			}
		}
	}
	for position, path := range selection.Files {
		inputs = append(inputs, &Input{Path: path, Rank: position})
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

func (in *Input) rankOf(pid int) int {
	if in.run != nil && in.run.Tracing != nil {
		for _, process := range in.run.Tracing.Processes {
			if process.PID == pid && process.Rank != nil {
				return *process.Rank
			}
		}
	}
	return in.Rank
}

// read fails only if the events cannot be stored. An input's own faults are noted in it.
func (b *builder) read(ctx context.Context, number int, in *Input) error {
	if in.Error != "" {
		return nil
	}
	ctx, abort := context.WithCancel(ctx)
	defer abort()
	var encoders []*encoder
	newVisitor := func() func(*trace.Event) {
		encoders = append(encoders, b.newEncoder(number, abort))
		return encoders[len(encoders)-1].add
	}
	var info trace.Info
	var err error
	if in.isUsage {
		err = readUsage(in, newVisitor())
	} else {
		var writer string
		// Somebody else's archive does not get to name a program to run.
		if in.run != nil && in.run.Tracing != nil && safefile.IsOwn(in.Path) {
			writer = in.run.Tracing.Nsys
		}
		err = b.Converter.Readable(ctx, in.Path, writer, func(path string) (err error) {
			info, err = trace.Read(ctx, path, trace.Options{Everything: true, Progress: b.Converter.Progress.Share(in.Path, path)}, newVisitor)
			return err
		})
	}
	if in.Damage, in.epoch, in.Node = info.Damage, info.Epoch, cmp.Or(in.Node, info.Host); err != nil {
		in.Error, in.Damage = err.Error(), nil
	}
	if in.run == nil && info.Rank != nil {
		in.Rank = *info.Rank
	}
	in.first, in.last = math.MaxInt64, math.MinInt64
	var failure error
	for _, e := range encoders {
		failure = cmp.Or(failure, e.sorted.Close())
		in.Events, in.first, in.last, in.writers = in.Events+e.events, min(in.first, e.first), max(in.last, e.last), append(in.writers, e.sorted)
		if e.badArgs > 0 && in.Damage != nil {
			in.Damage["an event's args are not JSON, and are left out"] += e.badArgs
		}
		b.tracks.name(e.places, number, in, info)
	}
	return failure
}

const usageCategory = "usage"

// readUsage gives each point's mean as a counter.
func readUsage(in *Input, visit func(*trace.Event)) error {
	set, err := series.Read(in.Path)
	for _, source := range slices.Sorted(maps.Keys(set)) {
		for i := range set[source].Points {
			point := &set[source].Points[i]
			for _, metric := range job.Metrics {
				if value, known := point.Get(metric); known {
					at, args := point.Start.UnixNano(), strconv.AppendFloat([]byte(`{"value":`), value.Mean, 'g', 6, 64)
					visit(&trace.Event{Kind: trace.Other, Start: at, End: at, Original: &trace.Original{
						Phase: 'C', Name: string(metric), Category: usageCategory, Process: "usage of " + source, Args: append(args, '}'),
					}})
				}
			}
		}
	}
	return err
}
