package main

import "github.com/urfave/cli/v2"

func jobstatsCommand() *cli.Command {
	return &cli.Command{Name: "jobstats", Usage: "store finished jobs' summaries in Slurm's AdminComment"}
}
