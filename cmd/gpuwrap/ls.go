package main

import (
	"fmt"
	"math"

	"github.com/urfave/cli/v2"

	"github.com/gpuwrap/gpuwrap/internal/analysis/render"
	"github.com/gpuwrap/gpuwrap/internal/analysis/report"
	"github.com/gpuwrap/gpuwrap/wrapper"
)

const listedJobs = 20

func lsCommand() *cli.Command {
	return &cli.Command{
		Name:  "ls",
		Usage: "list your jobs, latest first",
		Flags: []cli.Flag{
			switchFlag("all", fmt.Sprintf("list more than the latest %d", listedJobs), "a"),
			jsonFlag(),
		},
		Action: runLs,
	}
}

func runLs(c *cli.Context) error {
	if c.Args().Present() {
		return fmt.Errorf("ls takes no arguments; to run the program ls, write: gpuwrap -- ls %s", c.Args().First())
	}
	settings, err := loadSettings(c)
	if err != nil {
		return err
	}
	limit := listedJobs
	if c.Bool("all") {
		limit = math.MaxInt
	}
	latest, older := userLayout(settings).Latest(limit)
	jobs := []report.Job{}
	for contents := range latest {
		warnOfProblems(contents.Problems)
		jobs = append(jobs, report.Jobs(contents)...)
	}
	if older > 0 {
		defer wrapper.Warn("--all lists the %d older ones too", older)
	}
	switch {
	case c.Bool("json"):
		return printJSON(c, map[string]any{"schema": report.Schema, "jobs": jobs})
	case len(jobs) == 0:
		wrapper.Warn("no jobs yet; run one with: gpuwrap -- COMMAND")
		return nil
	}
	return outputFailure(render.Jobs(c.App.Writer, jobs))
}

func warnOfProblems(problems []error) {
	for _, problem := range problems {
		wrapper.Warn("%v", problem)
	}
}
