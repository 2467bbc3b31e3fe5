package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/gpuwrap/gpuwrap/internal/analysis/live"
	"github.com/gpuwrap/gpuwrap/internal/analysis/liveview"
	"github.com/gpuwrap/gpuwrap/internal/analysis/pprof"
	"github.com/gpuwrap/gpuwrap/internal/base/text"
	"github.com/gpuwrap/gpuwrap/internal/base/units"
	"github.com/gpuwrap/gpuwrap/internal/task/nsys"
	"github.com/gpuwrap/gpuwrap/wrapper"
)

const usualWait = 10 * time.Second

func stacksCommand() *cli.Command {
	return &cli.Command{
		Name:      "stacks",
		Usage:     "show where each rank is: live while the job runs, else its last stacks",
		ArgsUsage: "[JOB|PATH]",
		Description: "Ranks that agree are grouped, the smallest group first. JOB and PATH are as for report.\n" +
			"With no argument, it shows your latest job.",
		Flags: append(observingFlags(),
			switchFlag("all", "show every frame, thread and process, however long that is", "a"),
			valueFlag("pprof", "write the whole run's stacks to `FILE` as a pprof profile, and show nothing"),
		),
		Action: runStacks,
	}
}

// observingFlags are those that stacks and watch share.
func observingFlags() []cli.Flag {
	return []cli.Flag{
		jsonFlag(),
		&cli.StringFlag{Name: "wait", Value: usualWait.String(), Usage: "give the job's nodes this `TIME` to answer; 0 reads only the archive"},
		// This is how each node answers the command that started it.
		&cli.BoolFlag{Name: "relay", Hidden: true},
	}
}

func runStacks(c *cli.Context) error {
	if c.IsSet("pprof") {
		return writeProfile(c)
	}
	return observe(c, false, func(ctx context.Context, observer *live.Observer) error {
		moment, err := observer.Observe(ctx)
		if err != nil {
			return observingFailure(ctx, err)
		}
		stacks := liveview.NewStacks(moment, c.Bool("all"))
		switch {
		case c.Bool("json"):
			return printJSON(c, stacks)
		case c.Bool("all"):
			return outputFailure(liveview.Print(c.App.Writer, stacks.Everything()))
		}
		return outputFailure(liveview.Print(c.App.Writer, stacks.Screen(liveview.SizeOf(c.App.Writer))))
	})
}

// observe finds the job that the command line names, and hands it to show. Under --relay, it answers for this node instead.
func observe(c *cli.Context, watching bool, show func(context.Context, *live.Observer) error) error {
	if c.NArg() > 1 {
		return fmt.Errorf("%s takes one job, such as 123, 123_4 or 123.2", c.Command.Name)
	}
	wait := usualWait
	if err := parseFlag(c, "wait", &wait, units.ParseDuration); err != nil {
		return err
	}
	ctx, stop := interruptible()
	defer stop()
	if c.Bool("relay") {
		return outputFailure(live.Relay{Job: c.Args().First(), Wait: wait, Brief: watching}.Run(ctx, c.App.Reader, c.App.Writer))
	}
	settings, err := loadSettings(c)
	if err != nil {
		return err
	}
	options := live.Options{
		Layout:   userLayout(settings),
		Cluster:  os.Getenv("SLURM_CLUSTER_NAME"),
		Env:      nsys.RemoveInjection(os.Environ()),
		Wait:     wait,
		Watching: watching,
	}
	arg, err := resolveSLUID(ctx, c.Args().First())
	if err != nil {
		return observingFailure(ctx, err)
	}
	observer, err := live.Open(ctx, options, arg)
	if err != nil {
		return observingFailure(ctx, err)
	}
	defer observer.Close()
	return show(ctx, observer)
}

func observingFailure(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		return errInterrupted
	}
	return failure{err}
}

func writeProfile(c *cli.Context) error {
	path := c.String("pprof")
	switch {
	case path == "":
		return errors.New("--pprof needs a file's name")
	case c.Bool("json") || c.Bool("all"):
		return errors.New("--pprof writes a file and shows nothing, so it goes with neither --json nor --all")
	}
	settings, err := loadSettings(c)
	if err != nil {
		return err
	}
	selection := selectArgs(c.Args().Slice(), settings)
	if _, err := selection.OnlyRuns(); err != nil && len(selection.Runs) == 0 {
		return failure{err}
	}
	warnOfProblems(selection.Problems)
	written, err := pprof.Save(path, selection.Runs)
	warnOfProblems(written.Problems)
	if err != nil {
		return failure{err}
	}
	if written.Without > 0 {
		wrapper.Warn("%s had no stacks", units.Plural(written.Without, "task"))
	}
	wrapper.Warn("wrote the stacks of %s; see them with: go tool pprof -top -lines %s", units.Plural(written.Runs, "task"), text.ShellWord(path))
	return nil
}
