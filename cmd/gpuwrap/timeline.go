package main

import (
	"errors"
	"fmt"
	"runtime/debug"
	"strings"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/gpuwrap/gpuwrap/internal/analysis/timeline"
	"github.com/gpuwrap/gpuwrap/internal/analysis/trace"
	"github.com/gpuwrap/gpuwrap/internal/base/text"
	"github.com/gpuwrap/gpuwrap/internal/base/units"
	"github.com/gpuwrap/gpuwrap/internal/system/slurm"
	"github.com/gpuwrap/gpuwrap/wrapper"
)

func timelineCommand() *cli.Command {
	option := func(name, usage string, aliases ...string) cli.Flag {
		return &cli.StringFlag{Name: name, Usage: usage, Aliases: aliases}
	}
	return &cli.Command{
		Name:      "timeline",
		Usage:     "merge a job's traces onto one clock, in parts that viewers can open",
		ArgsUsage: "[JOB|PATH...]",
		Description: "PATH is a job's archive, an nsys or PyTorch trace, Ray's timeline JSON or task export, or a\n" +
			"directory of them. Open the parts in ui.perfetto.dev or chrome://tracing.",
		Flags: append(settingFlags("nsys"),
			option("output", "write the parts, the overview and the index in `DIR`", "o"),
			option("max-size", "keep each part within `SIZE` before compression (default: 200MiB)"),
			option("from", "leave out what ends before `TIME`: since the first event, or @ and Unix seconds"),
			option("to", "leave out what starts after `TIME`"),
			option("ranks", "keep only the ranks in `LIST`, such as 0,4-7"),
			option("kinds", "keep only the kinds in `LIST`: "+strings.Join(timeline.Kinds(), ",")),
			option("min-duration", "leave out what is shorter than `TIME`, such as 50us"),
		),
		Action: runTimeline,
	}
}

// parsed sets a value from a flag that was given, unless an earlier one was wrong.
func parsed[T any](c *cli.Context, failed *error, name string, value *T, parse func(string) (T, error)) {
	if *failed != nil || !c.IsSet(name) {
		return
	}
	var err error
	if *value, err = parse(strings.TrimSpace(c.String(name))); err != nil {
		*failed = fmt.Errorf("--%s: %w", name, err)
	}
}

func timelineOptions(c *cli.Context) (o timeline.Options, err error) {
	o = timeline.Options{Dir: c.String("output"), MaxSize: timeline.DefaultMaxSize}
	var shortest time.Duration
	parsed(c, &err, "max-size", &o.MaxSize, units.ParseSize)
	parsed(c, &err, "from", &o.Filter.From, timeline.ParseMoment)
	parsed(c, &err, "to", &o.Filter.To, timeline.ParseMoment)
	parsed(c, &err, "ranks", &o.Filter.Ranks, slurm.ParseNumbers)
	parsed(c, &err, "kinds", &o.Filter.Kinds, timeline.ParseKinds)
	parsed(c, &err, "min-duration", &shortest, units.ParseDuration)
	o.Filter.MinLength = int64(shortest)
	switch from, to := o.Filter.From, o.Filter.To; {
	case err != nil:
	case o.Dir == "":
		err = errors.New("name the directory to write in: gpuwrap timeline -o DIR")
	case o.MaxSize < timeline.LeastMaxSize:
		err = fmt.Errorf("--max-size must be at least %s; write it with a unit, as in 200MiB", units.Size(timeline.LeastMaxSize))
	case from != nil && to != nil && from.Absolute == to.Absolute && from.NS > to.NS:
		err = errors.New("--from is later than --to")
	}
	return o, err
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
	for _, problem := range selection.Problems {
		wrapper.Warn("%v", problem)
	}
	if len(selection.Runs)+len(selection.Files) == 0 {
		return failure{timeline.ErrNothing}
	}
	// The buffers are large and live throughout, so the collector's usual doubling would be waste.
	debug.SetGCPercent(30)
	options.Converter = newSummarizer(settings)
	index, err := timeline.Write(ctx, selection, options)
	options.Converter.Progress.Close()
	warnOfDamage(index)
	switch {
	case ctx.Err() != nil && err != nil:
		return errInterrupted
	case err != nil:
		return failure{err}
	}
	lines := []string{fmt.Sprintf("Read %s from %s, and wrote %s to %s in %s.", units.Plural(index.EventsRead, "event"),
		units.Plural(len(index.Inputs), "file"), units.Count(index.EventsWritten), units.Plural(len(index.Parts), "part"), text.Printable(options.Dir))}
	if left := index.EventsRead - index.EventsWritten; left > 0 {
		lines = append(lines, fmt.Sprintf("The filters left out %s.", units.Count(left)))
	}
	lines = append(lines, text.Wrap(index.Clock, 100)...)
	lines = append(lines, fmt.Sprintf("Open a part or %s in ui.perfetto.dev or chrome://tracing; %s says which holds what.", timeline.OverviewFile, timeline.IndexFile))
	_, err = fmt.Fprintln(c.App.Writer, strings.Join(lines, "\n"))
	return asFailure(err)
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
		wrapper.Warn("too large for a part of this size, and so written without args: %s", units.Plural(index.Shortened, "event"))
	}
}
