package main

import (
	"fmt"
	"iter"
	"math"

	"github.com/urfave/cli/v2"

	"github.com/gpuwrap/gpuwrap/internal/analysis/render"
	"github.com/gpuwrap/gpuwrap/internal/analysis/report"
	"github.com/gpuwrap/gpuwrap/internal/analysis/summarize"
	"github.com/gpuwrap/gpuwrap/internal/stored/archive"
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
			userFlag(),
		},
		Action: runLs,
	}
}

func runLs(c *cli.Context) error {
	if c.Args().Present() {
		return fmt.Errorf("ls takes no arguments; to run the program ls, write: gpuwrap -- ls %s", c.Args().First())
	}
	leaveOthersHome()
	if c.IsSet("user") {
		return asNamedUser(c, listOwnJobs)
	}
	return listOwnJobs(c)
}

func listOwnJobs(c *cli.Context) error {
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
	outcomes := newOutcomes()
	for batch := range inBatches(latest) {
		outcomes.Add(c.Context, batch...)
		for _, contents := range batch {
			warnOfProblems(contents.Problems)
			jobs = append(jobs, report.Listing(contents, summarize.CountTraces)...)
		}
	}
	defer warnOfPending(markPending(c.Context, jobs))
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

// inBatches lets Slurm be asked about many jobs at once, without holding a whole archive in memory.
func inBatches(jobs iter.Seq[*archive.Contents]) iter.Seq[[]*archive.Contents] {
	const runsPerBatch = 5000
	return func(yield func([]*archive.Contents) bool) {
		var batch []*archive.Contents
		runs := 0
		for contents := range jobs {
			batch = append(batch, contents)
			runs += len(contents.Runs)
			if runs < runsPerBatch {
				continue
			}
			if !yield(batch) {
				return
			}
			batch = nil
			runs = 0
		}
		yield(batch)
	}
}

func warnOfProblems(problems []error) {
	for _, problem := range problems {
		wrapper.Warn("%v", problem)
	}
}
