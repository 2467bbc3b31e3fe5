package main

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/gpuwrap/gpuwrap/internal/analysis/reportfile"
	"github.com/gpuwrap/gpuwrap/internal/base/text"
	"github.com/gpuwrap/gpuwrap/wrapper"
)

func packCommand() *cli.Command {
	return &cli.Command{
		Name:      "pack",
		Usage:     "put a job's report in one file for a colleague, without its raw traces",
		ArgsUsage: "[JOB|PATH...]",
		Description: "The file holds the report as a page, as text and as JSON, and for a job its records, which\n" +
			"report and diff can read from it. With no argument, it takes your latest job.",
		Flags:  append(settingFlags("nsys"), valueFlag("output", "write to `FILE` (default: gpuwrap-JOB.tar.gz)", "o")),
		Action: runPack,
	}
}

func runPack(c *cli.Context) error {
	if strings.HasSuffix(c.String("output"), ".zip") {
		return errors.New("a pack is a gzipped tar file; give --output a name that ends in .tar.gz")
	}
	r, cleanUp, err := buildReport(c, true, c.Args().Slice()...)
	if err != nil {
		return err
	}
	defer cleanUp()
	warnAll(r.Unread())
	for _, trace := range r.Traces {
		if !trace.IsLoose() && !trace.WasRead() && trace.Path != "" {
			wrapper.Warn("the pack has nothing of %s: %s", text.Printable(trace.Path), text.Printable(trace.Explanation))
		}
	}
	path := cmp.Or(c.String("output"), reportfile.PackName(r)+".tar.gz")
	if err := reportfile.Pack(path, r); err != nil {
		return failure{err}
	}
	cleanUp() // a closed pipe ends the program at its next write
	if path == "/dev/stdout" {
		return nil
	}
	_, err = fmt.Fprintf(c.App.Writer, "Wrote %s. It names your files, functions and nodes, and holds no raw trace and no environment.\n", text.Printable(path))
	return outputFailure(err)
}
