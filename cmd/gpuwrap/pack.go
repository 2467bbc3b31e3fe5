package main

import (
	"cmp"
	"fmt"

	"github.com/urfave/cli/v2"

	"github.com/gpuwrap/gpuwrap/internal/analysis/reportfile"
	"github.com/gpuwrap/gpuwrap/internal/base/text"
)

func packCommand() *cli.Command {
	return &cli.Command{
		Name:      "pack",
		Usage:     "put a job's report in one file for a colleague, without its raw traces",
		ArgsUsage: "[JOB|PATH...]",
		Description: "The file holds the report as a page, as text and as JSON, and the job's records, which\n" +
			"report and diff can read from it. With no argument, it takes your latest job.",
		Flags:  append(settingFlags("nsys"), valueFlag("output", "write to `FILE` (default: gpuwrap-JOB.tar.gz)", "o")),
		Action: runPack,
	}
}

func runPack(c *cli.Context) error {
	r, cleanUp, err := buildReport(c, true, c.Args().Slice()...)
	if err != nil {
		return err
	}
	defer cleanUp()
	warnAll(r.Unread())
	path := cmp.Or(c.String("output"), reportfile.PackName(r)+".tar.gz")
	if err := reportfile.Pack(path, r); err != nil {
		return failure{err}
	}
	if path == "/dev/stdout" {
		return nil
	}
	_, err = fmt.Fprintf(c.App.Writer, "Wrote %s. It names your files, functions and nodes, and holds no raw trace and no environment.\n", text.Printable(path))
	return outputFailure(err)
}
