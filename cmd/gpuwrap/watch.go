package main

import (
	"context"
	"os"

	"github.com/urfave/cli/v2"

	"github.com/gpuwrap/gpuwrap/internal/analysis/live"
	"github.com/gpuwrap/gpuwrap/internal/analysis/liveview"
	"github.com/gpuwrap/gpuwrap/internal/base/text"
)

func watchCommand() *cli.Command {
	return &cli.Command{
		Name:      "watch",
		Usage:     "show each GPU's last minute and each rank's line, while a job runs",
		ArgsUsage: "[JOB|PATH]",
		Description: "On a terminal it goes on until the job ends or you press Ctrl-C. Otherwise it prints one screen.\n" +
			"With no argument, it shows your latest job that runs.",
		Flags:  append(observingFlags(), switchFlag("once", "print one screen, and end")),
		Action: runWatch,
	}
}

func runWatch(c *cli.Context) error {
	out := c.App.Writer
	file, isFile := out.(*os.File)
	goesOn := isFile && text.IsTerminal(file) && !c.Bool("once") && !c.Bool("json")
	return observe(c, true, func(ctx context.Context, observer *live.Observer) error {
		if goesOn {
			return follow(ctx, observer, &liveview.Redrawer{Out: out})
		}
		moment, err := observer.Observe(ctx)
		switch {
		case err != nil:
			return observingFailure(ctx, err)
		case c.Bool("json"):
			return printJSON(c, liveview.NewWatch(moment))
		}
		return outputFailure(liveview.Print(out, liveview.NewWatch(moment).Screen(liveview.SizeOf(out))))
	})
}

// follow leaves the job's last screen in view, and says below it that the job has ended.
func follow(ctx context.Context, observer *live.Observer, terminal *liveview.Redrawer) error {
	err := observer.Follow(ctx, func(moment *live.Moment) error {
		lines := liveview.NewWatch(moment).Screen(liveview.SizeOf(terminal.Out))
		if moment.State == live.Ended {
			return liveview.Print(terminal.Out, lines)
		}
		return terminal.Draw(lines)
	})
	if err != nil {
		return failure{err}
	}
	return nil
}
