package main

import (
	"fmt"

	"github.com/urfave/cli/v2"

	"github.com/gpuwrap/gpuwrap/internal/base/text"
	"github.com/gpuwrap/gpuwrap/internal/config"
	"github.com/gpuwrap/gpuwrap/internal/stored/archive"
)

func keepCommand() *cli.Command {
	return &cli.Command{
		Name:      "keep",
		Usage:     "exempt a job's raw traces from the quota and from pruning",
		ArgsUsage: "[JOB...]",
		Flags:     []cli.Flag{switchFlag("undo", "end the exemption that this command gave")},
		Action:    runKeep,
	}
}

func runKeep(c *cli.Context) error {
	settings, err := loadSettings(c)
	if err != nil {
		return err
	}
	runs, err := selectRuns(c, settings)
	if err != nil {
		return err
	}
	verb := "keeping"
	if c.Bool("undo") {
		verb = "no longer keeping"
	}
	jobs, err := archive.SetKept(runs, !c.Bool("undo"))
	for _, id := range jobs {
		fmt.Fprintln(c.App.Writer, verb, "the raw traces of job", text.Printable(id))
	}
	if err != nil {
		return failure{err}
	}
	return nil
}

// selectRuns fails unless every argument names a job.
func selectRuns(c *cli.Context, settings config.Config) ([]archive.Run, error) {
	runs, err := selectArgs(c.Args().Slice(), settings).OnlyRuns()
	if err != nil {
		return nil, failure{err}
	}
	return runs, nil
}
