package main

import (
	"cmp"
	"fmt"
	"os"
	"runtime/debug"
	"strings"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/gpuwrap/gpuwrap/internal/analysis/render"
	"github.com/gpuwrap/gpuwrap/internal/analysis/timeline"
	"github.com/gpuwrap/gpuwrap/internal/analysis/trace"
	"github.com/gpuwrap/gpuwrap/internal/base/text"
	"github.com/gpuwrap/gpuwrap/internal/base/units"
	"github.com/gpuwrap/gpuwrap/internal/stored/archive"
	"github.com/gpuwrap/gpuwrap/internal/system/slurm"
	"github.com/gpuwrap/gpuwrap/wrapper"
)

func timelineCommand() *cli.Command {
	return &cli.Command{
		Name:      "timeline",
		Usage:     "merge a job's traces onto one clock, in parts that viewers can open",
		ArgsUsage: "[JOB|PATH...]",
		Description: "PATH is a job's archive, an nsys, PyTorch or JAX trace, Ray's timeline JSON or task export, or a\n" +
			"directory, tar or zip file of them. Open the parts in ui.perfetto.dev or chrome://tracing.",
		Flags: append(settingFlags("nsys"),
			valueFlag("output", "write the parts, the overview and the index in `DIR` (default: timeline)", "o"),
			valueFlag("max-size", "keep each part within `SIZE` before compression (default: 200MiB)"),
			valueFlag("from", "leave out what ends before `TIME`: since the first event, or @ and Unix seconds"),
			valueFlag("to", "leave out what starts after `TIME`"),
			valueFlag("ranks", "keep only the ranks in `LIST`, such as 0,4-7"),
			valueFlag("kinds", "keep only the kinds in `LIST`: "+strings.Join(timeline.Kinds(), ",")),
			valueFlag("min-duration", "leave out what is shorter than `TIME`, such as 50us"),
		),
		Action: runTimeline,
	}
}

func timelineOptions(c *cli.Context) (timeline.Options, error) {
	options := timeline.Options{Dir: cmp.Or(c.String("output"), timeline.DefaultDir), MaxSize: timeline.DefaultMaxSize}
	filter := &options.Filter
	var shortest time.Duration
	err := cmp.Or(
		parseFlag(c, "max-size", &options.MaxSize, units.ParseSize),
		parseFlag(c, "from", &filter.From, timeline.ParseMoment),
		parseFlag(c, "to", &filter.To, timeline.ParseMoment),
		parseFlag(c, "ranks", &filter.Ranks, slurm.ParseNumbers),
		parseFlag(c, "kinds", &filter.Kinds, timeline.ParseKinds),
		parseFlag(c, "min-duration", &shortest, units.ParseDuration),
	)
	if err != nil {
		return options, err
	}
	filter.MinLength = int64(shortest)
	return options, options.Check()
}

func runTimeline(c *cli.Context) error {
	options, err := timelineOptions(c)
	if err != nil {
		return err
	}
	settings, err := loadSettings(c)
	if err != nil {
		return err
	}
	ctx, stop := interruptible()
	defer stop()
	selection := selectArgs(c.Args().Slice(), settings)
	cleanUp := selection.Unpack(ctx, os.Getenv("TMPDIR"))
	defer cleanUp()
	warnOfProblems(selection.Problems)
	warnAll(render.SkippedLines(selection.Skipped))
	warnOfDroppedEvents(selection.Runs)
	if len(selection.Runs)+len(selection.Files) == 0 {
		return failure{timeline.ErrNothing}
	}
	// The buffers are large and live throughout, so letting the heap double between collections would waste memory.
	debug.SetGCPercent(30)
	options.Converter = newSummarizer(settings)
	index, err := timeline.Write(ctx, selection, options)
	options.Converter.Progress.Close()
	cleanUp() // a closed pipe ends the program at its next write
	warnOfDamage(index)
	switch {
	case ctx.Err() != nil && err != nil:
		return errInterrupted
	case err != nil:
		return failure{err}
	}
	_, err = fmt.Fprintln(c.App.Writer, strings.Join(describeTimeline(index, options.Dir), "\n"))
	return outputFailure(err)
}

func describeTimeline(index *timeline.Index, dir string) []string {
	lines := []string{fmt.Sprintf("Read %s from %s, and wrote %s to %s in %s.",
		units.Plural(index.EventsRead, "event"), units.Plural(len(index.Inputs), "file"),
		units.Count(index.EventsWritten), units.Plural(len(index.Parts), "part"), text.Printable(dir))}
	if leftOut := index.EventsRead - index.EventsWritten; leftOut > 0 {
		lines = append(lines, fmt.Sprintf("The filters left out %s.", units.Count(leftOut)))
	}
	lines = append(lines, text.Wrap(index.Clock, 100)...)
	return append(lines, fmt.Sprintf("Open a part or %s in ui.perfetto.dev or chrome://tracing; %s says what each part holds.",
		timeline.OverviewFile, timeline.IndexFile))
}

func warnOfDroppedEvents(runs []archive.Run) {
	var dropped int64
	for _, run := range runs {
		for _, tally := range run.RayTallies() {
			dropped += tally.DroppedBytes
		}
	}
	if dropped > 0 {
		wrapper.Warn("the timeline lacks %s of Ray's events, which were not kept; see --ray-events-size", units.Size(dropped))
	}
}

func warnOfDamage(index *timeline.Index) {
	for _, in := range index.Inputs {
		if in.Error != "" {
			wrapper.Warn("%s: %s", in.Path, in.Error)
		} else if len(in.Damage) > 0 {
			wrapper.Warn("%s: kept %s; damage: %s", in.Path, units.Plural(in.Events, "event"), trace.DescribeDamage(in.Damage))
		}
	}
	if index.Shortened > 0 {
		wrapper.Warn("wrote %s without args, which would not fit in a part of this size", units.Plural(index.Shortened, "event"))
	}
}
