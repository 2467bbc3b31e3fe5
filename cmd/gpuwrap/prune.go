package main

import (
	"cmp"
	"fmt"
	"io"

	"github.com/urfave/cli/v2"

	"github.com/gpuwrap/gpuwrap/internal/analysis/summarize"
	"github.com/gpuwrap/gpuwrap/internal/base/text"
	"github.com/gpuwrap/gpuwrap/internal/base/units"
	"github.com/gpuwrap/gpuwrap/internal/config"
	"github.com/gpuwrap/gpuwrap/internal/stored/archive"
)

func pruneCommand() *cli.Command {
	return &cli.Command{
		Name:      "prune",
		Usage:     "remove raw traces, and keep their summaries",
		ArgsUsage: "[JOB...]",
		Description: "It removes the raw traces of the named jobs. With no job, it removes the oldest until the rest\n" +
			"fit in trace_quota. Traces are summarised first, so their reports stay whole.",
		Flags: append(settingFlags("nsys"),
			valueFlag("to", "leave at most `SIZE`, in place of the quota"),
			valueFlag("older-than", "remove all that are older than `TIME`, such as 30d"),
			switchFlag("force", "also remove what cannot be summarised, such as Ray's task events"),
			switchFlag("dry-run", "only list what would go"),
		),
		Action: runPrune,
	}
}

func enforceQuota(settings config.Config) {
	warnAll(userLayout(settings).Enforce(settings.TraceQuota).Lines())
}

func runPrune(c *cli.Context) error {
	settings, err := loadSettings(c)
	if err != nil {
		return err
	}
	request := archive.Pruning{
		WholeArchive: !c.Args().Present(),
		Quota:        settings.TraceQuota,
		Force:        c.Bool("force"),
		DryRun:       c.Bool("dry-run"),
		Summarize:    func(runs []archive.Run) error { return summarizeAll(settings, runs) },
	}
	err = cmp.Or(
		parseFlag(c, "to", &request.To, asPointer(units.ParseSize)),
		parseFlag(c, "older-than", &request.OlderThan, asPointer(units.ParseDuration)),
	)
	if err != nil {
		return err
	}
	if c.Args().Present() {
		request.Runs, err = selectExactly(c, settings)
		if err != nil {
			return err
		}
	}
	pruned, enforced, err := userLayout(settings).Prune(request)
	if err != nil {
		return failure{err}
	}
	warnAll(enforced.Lines())
	printPruned(c.App.Writer, pruned, request.DryRun)
	if pruned.Err != nil {
		return failure{pruned.Err}
	}
	return nil
}

func summarizeAll(settings config.Config, runs []archive.Run) error {
	ctx, stop := interruptible()
	defer stop()
	summarizer := newSummarizer(settings)
	defer summarizer.Progress.Close()
	_, err := summarizer.Backlog(ctx, runs, summarize.Everything)
	return err
}

func printPruned(out io.Writer, pruned archive.Pruned, dryRun bool) {
	for _, file := range pruned.Files {
		fmt.Fprintf(out, "%10s  %s\n", units.Size(file.Size), text.Printable(file.Path))
	}
	verb := "removed"
	if dryRun {
		verb = "would remove"
	}
	count := units.Plural(len(pruned.Files), "raw trace")
	fmt.Fprintf(out, "%s %s, %s, leaving %s\n", verb, count, units.Size(pruned.Freed), units.Size(pruned.Left))
}

// selectExactly is for deleting, which must take no more than was named.
func selectExactly(c *cli.Context, settings config.Config) ([]archive.Run, error) {
	selection := selectArgs(c.Args().Slice(), settings)
	runs, err := selection.OnlyRuns()
	if err == nil && len(selection.Widened) > 0 {
		err = fmt.Errorf("%s stands for more runs than it names, so nothing is removed; name the whole job or step, as in 123 or 123.0",
			text.ShellWord(selection.Widened[0]))
	}
	if err != nil {
		return nil, failure{err}
	}
	return runs, nil
}
