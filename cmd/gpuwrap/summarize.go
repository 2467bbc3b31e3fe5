package main

import (
	"errors"
	"fmt"
	"os"

	"github.com/urfave/cli/v2"

	"github.com/gpuwrap/gpuwrap/internal/analysis/summarize"
	"github.com/gpuwrap/gpuwrap/internal/base/units"
	"github.com/gpuwrap/gpuwrap/internal/task/limits"
)

func summarizeCommand() *cli.Command {
	return &cli.Command{
		Name:        "summarize",
		Usage:       "convert a job's traces now, so that its report is instant",
		ArgsUsage:   "[JOB|ARCHIVE...]",
		Description: "Under srun, the tasks share the work. With no argument, it takes your latest job.",
		Flags: append(settingFlags("nsys"),
			switchFlag("alone", "do all of the work, even as one task of many"),
			&cli.DurationFlag{Name: "wait", Usage: "wait this `TIME` for the job's workloads on this node to end", DefaultText: "not at all"},
		),
		Action: runSummarize,
	}
}

func runSummarize(c *cli.Context) error {
	settings, err := loadSettings(c)
	if err != nil {
		return err
	}
	selection := selectArgs(c.Args().Slice(), settings)
	problems := selection.Problems
	for _, file := range selection.Files {
		problems = append(problems, fmt.Errorf("%s belongs to no job, so it has no summary to keep; use gpuwrap report", file))
	}
	kernel, _ := limits.ReadKernel("/") // without it, the variables are believed
	share := summarize.TaskShare(limits.FindTask(os.Environ(), kernel).Who)
	if c.Bool("alone") {
		share = summarize.Everything
	}
	ctx, stop := interruptible()
	defer stop()
	summarizer := newSummarizer(settings)
	summarizer.Wait = c.Duration("wait")
	done, err := summarizer.Backlog(ctx, selection.Runs, share)
	summarizer.Progress.Close()
	// The wrapper, which passes --alone, applies the quota itself.
	if done > 0 && share.Index == 0 && !c.Bool("alone") {
		enforceQuota(settings)
	}
	fmt.Fprintln(c.App.Writer, "summarized", units.Plural(done, "trace"))
	if err := errors.Join(append(problems, err)...); err != nil {
		return failure{err}
	}
	return nil
}
