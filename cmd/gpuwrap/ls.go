package main

import (
	"fmt"
	"os"

	"github.com/urfave/cli/v2"

	"github.com/gpuwrap/gpuwrap/internal/analysis/render"
	"github.com/gpuwrap/gpuwrap/internal/analysis/report"
	"github.com/gpuwrap/gpuwrap/internal/stored/archive"
	"github.com/gpuwrap/gpuwrap/wrapper"
)

const listedJobs = 20

func lsCommand() *cli.Command {
	return &cli.Command{
		Name:  "ls",
		Usage: "list your jobs, latest first",
		Flags: []cli.Flag{
			&cli.BoolFlag{Name: "all", Aliases: []string{"a"}, Usage: fmt.Sprintf("list more than the latest %d", listedJobs), DisableDefaultText: true},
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
	entries := archive.UserLayout(settings.Archive, os.Getenv).Entries()
	older := 0
	if !c.Bool("all") && len(entries) > listedJobs {
		entries, older = entries[:listedJobs], len(entries)-listedJobs
	}
	jobs := []report.Job{}
	for _, entry := range entries {
		var contents archive.Contents
		contents.AddEntry(entry, "")
		for _, problem := range contents.Problems {
			wrapper.Warn("%v", problem)
		}
		jobs = append(jobs, report.Jobs(&contents)...)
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
	return asFailure(render.Jobs(c.App.Writer, jobs))
}
