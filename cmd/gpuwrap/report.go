package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/urfave/cli/v2"

	"github.com/gpuwrap/gpuwrap/internal/archive"
	"github.com/gpuwrap/gpuwrap/internal/config"
	"github.com/gpuwrap/gpuwrap/internal/inject"
	"github.com/gpuwrap/gpuwrap/internal/progress"
	"github.com/gpuwrap/gpuwrap/internal/report"
	"github.com/gpuwrap/gpuwrap/internal/summarize"
	"github.com/gpuwrap/gpuwrap/wrapper"
)

func jsonFlag() cli.Flag {
	return &cli.BoolFlag{Name: "json", Usage: "print JSON", DisableDefaultText: true}
}

func reportCommand() *cli.Command {
	return &cli.Command{
		Name:      "report",
		Usage:     "show what a job was given and used, and what its traces hold",
		ArgsUsage: "[JOB|PATH...]",
		Description: "JOB is 123, 123_4, 123.2 or a local run's id. PATH is a job's archive, a trace file or a\n" +
			"directory of them. With no argument, it reports on your latest job.",
		Flags:  append(settingFlags("nsys"), jsonFlag()),
		Action: runReport,
	}
}

func runReport(c *cli.Context) error {
	settings, err := loadSettings(c)
	if err != nil {
		return err
	}
	ctx, stop := interruptible()
	defer stop()
	r := report.Build(ctx, selectArgs(c, settings), newSummarizer(settings))
	if ctx.Err() != nil {
		return failure{errors.New("interrupted")}
	}
	var problems []error
	for _, problem := range r.Unread() {
		problems = append(problems, errors.New(problem))
	}
	if r.Empty() {
		if len(problems) == 0 {
			return failure{errors.New("there is no run to report on")}
		}
		return failure{errors.Join(problems...)}
	}
	if !c.Bool("json") {
		return asFailure(r.WriteText(c.App.Writer))
	}
	for _, problem := range problems {
		wrapper.Warn("%v", problem)
	}
	return printJSON(c, r)
}

// interruptible lets a conversion remove its temporary files on Ctrl-C. A
// second one ends the program outright.
func interruptible() (context.Context, context.CancelFunc) {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop)
	return ctx, stop
}

func selectArgs(c *cli.Context, settings config.Config) archive.Selection {
	return archive.UserLayout(settings.Archive, os.Getenv).Select(c.Args().Slice(), os.Getenv("SLURM_CLUSTER_NAME"))
}

// newSummarizer shows its progress until that is closed.
func newSummarizer(settings config.Config) *summarize.Summarizer {
	return &summarize.Summarizer{Nsys: settings.Nsys, Env: inject.Remove(os.Environ()), Progress: progress.Start(os.Stderr)}
}

func printJSON(c *cli.Context, value any) error {
	encoder := json.NewEncoder(c.App.Writer)
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	return asFailure(encoder.Encode(value))
}

func asFailure(err error) error {
	if err != nil {
		return failure{fmt.Errorf("writing the output: %w", err)}
	}
	return nil
}
