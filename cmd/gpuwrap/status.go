package main

import (
	"context"
	"fmt"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/gpuwrap/gpuwrap/epilog"
	"github.com/gpuwrap/gpuwrap/internal/config"
	"github.com/gpuwrap/gpuwrap/internal/node/upkeep"
	"github.com/gpuwrap/gpuwrap/internal/system/slurm"
)

func configFlag() cli.Flag {
	return &cli.StringFlag{Name: "config", Value: config.SiteFile, Usage: "read the site's settings from `FILE`"}
}

func statusCommand() *cli.Command {
	return &cli.Command{
		Name:  "status",
		Usage: "show which job holds which GPUs and the counter lease on this node",
		Flags: []cli.Flag{
			jsonFlag(), configFlag(),
			switchFlag("reconcile", "as root: first reclaim stale entries, resume DCGM if it is due, and retry archives"),
			&cli.StringFlag{Name: "release", Usage: "as root: first end the entry of `JOB`, which nothing proves to have gone, or of all"},
		},
		Action: runStatus,
	}
}

// release asks Slurm only about a name such as 123_4, since the ledger has each job's own number.
func release(ctx context.Context, node upkeep.Node, id string) error {
	if name, err := slurm.ParseJobName(id); err == nil {
		if name.Step != "" {
			return fmt.Errorf("--release ends a whole job's entry, and %s is a step; give %s", name, name.ID())
		}
		id, err = slurmClient().OwnID(ctx, name)
		if err != nil {
			return fmt.Errorf("%w; give the number that gpuwrap status shows", err)
		}
	}
	return epilog.ReleaseNow(ctx, node, id)
}

func runStatus(c *cli.Context) error {
	if c.Args().Present() {
		return fmt.Errorf("status takes no argument, and got %q", c.Args().First())
	}
	node := upkeep.Open("status", c.String("config"))
	var err error
	if c.IsSet("release") {
		err = release(c.Context, node, c.String("release"))
	} else if c.Bool("reconcile") {
		err = epilog.TendNow(c.Context, node)
	}
	if err != nil {
		return failure{err}
	}
	status := node.Status()
	if c.Bool("json") {
		return printJSON(c, status)
	}
	_, err = fmt.Fprintln(c.App.Writer, strings.Join(status.Lines(), "\n"))
	return outputFailure(err)
}
