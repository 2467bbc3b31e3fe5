package main

import (
	"errors"

	"github.com/urfave/cli/v2"

	"github.com/gpuwrap/gpuwrap/internal/analysis/render"
	"github.com/gpuwrap/gpuwrap/internal/analysis/report"
)

func diffCommand() *cli.Command {
	return &cli.Command{
		Name:      "diff",
		Usage:     "show what changed between two jobs or traces",
		ArgsUsage: "A B",
		Description: "A and B are each a job, an archive, a trace file or a directory of them.\n" +
			"Times are per step where both have steps, and else per unit of work.",
		Flags:  append(settingFlags("nsys"), jsonFlag()),
		Action: runDiff,
	}
}

func runDiff(c *cli.Context) error {
	if c.NArg() != 2 {
		return errors.New("diff compares two jobs or traces: gpuwrap diff A B")
	}
	var sides [2]*report.Report
	for i, arg := range c.Args().Slice() {
		side, cleanUp, err := buildReport(c, false, arg)
		if err != nil {
			return err
		}
		cleanUp()
		warnAll(side.Unread())
		warnAll(render.SkippedLines(side.Skipped))
		sides[i] = side
	}
	diff := report.Compare(sides[0], sides[1])
	if c.Bool("json") {
		return printJSON(c, diff)
	}
	return outputFailure(render.Diff(c.App.Writer, diff, wantsColour()))
}
