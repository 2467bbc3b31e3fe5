package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/gpuwrap/gpuwrap/internal/base/text"
	"github.com/gpuwrap/gpuwrap/internal/base/units"
	"github.com/gpuwrap/gpuwrap/internal/config"
	"github.com/gpuwrap/gpuwrap/internal/stored/archive"
	"github.com/gpuwrap/gpuwrap/wrapper"
)

func pruneCommand() *cli.Command {
	return &cli.Command{
		Name:      "prune",
		Usage:     "remove raw traces, and keep their summaries",
		ArgsUsage: "[JOB...]",
		Description: "With jobs, it removes theirs. With none, it removes the oldest until the rest fit in\n" +
			"trace_quota. Traces are summarised first, so their reports stay whole.",
		Flags: append(settingFlags("nsys"),
			&cli.StringFlag{Name: "to", Usage: "leave at most `SIZE`, in place of the quota"},
			&cli.StringFlag{Name: "older-than", Usage: "remove all that are older than `TIME`, such as 30d"},
			switchFlag("force", "also remove what cannot be summarised, such as Ray's task events"),
			switchFlag("dry-run", "only list what would go"),
		),
		Action: runPrune,
	}
}

func enforceQuota(settings config.Config) {
	for _, line := range archive.UserLayout(settings.Archive, os.Getenv).Enforce(settings.TraceQuota).Lines() {
		wrapper.Warn("%s", line)
	}
}

func runPrune(c *cli.Context) error {
	settings, err := loadSettings(c)
	var age time.Duration
	target := cmp.Or(settings.TraceQuota, math.MaxInt64)
	if c.Args().Present() || c.IsSet("older-than") {
		target = 0
	}
	parsed(c, &err, "to", &target, units.ParseSize)
	parsed(c, &err, "older-than", &age, units.ParseDuration)
	if err != nil {
		return err
	}
	list := archive.UserLayout(settings.Archive, os.Getenv).Counted
	if c.Args().Present() {
		runs, err := selectRuns(c, settings)
		if err != nil {
			return err
		}
		list = func() (files []archive.Raw) {
			for _, run := range runs {
				files = append(files, run.RawFiles()...)
			}
			return files
		}
	}
	isDue := func(file archive.Raw) bool { return !file.Kept && time.Since(file.Modified) >= age }
	pretend := func(archive.Raw) error { return nil }
	verb, pruned := "would remove", archive.Prune(list(), target, func(file archive.Raw) bool {
		return isDue(file) && (c.Bool("force") || !archive.IsRayExport(filepath.Base(file.Path)))
	}, pretend)
	if !c.Bool("dry-run") {
		if err := summarizeFirst(settings, pruned.Files); err != nil && (!c.Bool("force") || errors.Is(err, context.Canceled)) {
			return failure{fmt.Errorf("%w\nnothing was removed; --force removes them without their summaries", err)}
		}
		// Summarising has replaced some files with new ones.
		due := map[string]bool{}
		for _, file := range pruned.Files {
			due[file.Stem()] = true
		}
		verb, pruned = "removed", archive.Prune(list(), 0, func(file archive.Raw) bool {
			return due[file.Stem()] && (file.Summarized || c.Bool("force"))
		}, func(file archive.Raw) error { return archive.RemoveRaw(file.Path, "pruned by hand") })
		enforceQuota(settings)
	}
	for _, file := range pruned.Files {
		fmt.Fprintf(c.App.Writer, "%10s  %s\n", units.Size(file.Size), text.Printable(file.Path))
	}
	fmt.Fprintf(c.App.Writer, "%s %s, %s, leaving %s\n", verb, units.Plural(len(pruned.Files), "raw trace"), units.Size(pruned.Freed), units.Size(pruned.Left))
	if pruned.Err != nil {
		return failure{pruned.Err}
	}
	return nil
}

func summarizeFirst(settings config.Config, files []archive.Raw) error {
	var contents archive.Contents
	for _, file := range files {
		if !file.Summarized {
			contents.Add(file.RunDir, nil)
		}
	}
	ctx, stop := interruptible()
	defer stop()
	summarizer := newSummarizer(settings)
	defer summarizer.Progress.Close()
	_, err := summarizer.Backlog(ctx, contents.Runs, 0, 1)
	return err
}

// selectRuns fails unless every argument names a job.
func selectRuns(c *cli.Context, settings config.Config) ([]archive.Run, error) {
	selection := selectArgs(c.Args().Slice(), settings)
	for _, path := range selection.Files {
		selection.Problems = append(selection.Problems, fmt.Errorf("%s is not a job or its archive", path))
	}
	if err := errors.Join(selection.Problems...); err != nil {
		return nil, failure{err}
	}
	return selection.Runs, nil
}

func keepCommand() *cli.Command {
	return &cli.Command{
		Name:      "keep",
		Usage:     "exempt a job's raw traces from the quota and from pruning",
		ArgsUsage: "[JOB...]",
		Flags:     []cli.Flag{switchFlag("undo", "end the exemption that this command gave")},
		Action: func(c *cli.Context) error {
			settings, err := loadSettings(c)
			if err != nil {
				return err
			}
			runs, err := selectRuns(c, settings)
			done := map[string]bool{}
			for _, run := range runs {
				marker := filepath.Join(run.Dir, "../..", archive.KeepFile)
				if done[marker] {
					continue
				}
				verb, err := "keeping", os.WriteFile(marker, nil, 0o600)
				if done[marker] = true; c.Bool("undo") {
					verb, err = "no longer keeping", os.Remove(marker)
				}
				if err != nil {
					return failure{err}
				}
				fmt.Fprintln(c.App.Writer, verb, "the raw traces of job", text.Printable(run.JobID()))
			}
			return err
		},
	}
}
