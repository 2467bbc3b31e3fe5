package main

import (
	"errors"
	"fmt"
	"os"

	"github.com/urfave/cli/v2"

	"github.com/gpuwrap/gpuwrap/epilog"
	"github.com/gpuwrap/gpuwrap/internal/node/nodesampler"
	"github.com/gpuwrap/gpuwrap/internal/node/upkeep"
	"github.com/gpuwrap/gpuwrap/prolog"
)

func hookCommand() *cli.Command {
	return &cli.Command{
		Name:  "hook",
		Usage: "run a Slurm hook, from a site's own script",
		Subcommands: []*cli.Command{
			hookSubcommand("prolog", "reserve the job's GPUs, write its manifest and make its spool", runProlog),
			hookSubcommand("epilog", "release the job's GPUs and archive its spool", runEpilog),
			hookSubcommand("task-prolog", "print the plain limit variables for a task that may never call gpuwrap", runTaskProlog),
			hookSubcommand(epilog.ArchiveCommand, "archive the spools of all ended jobs, as the Epilog does in the background", runArchiver,
				switchFlag(epilog.DueFlag, "leave the spools whose last try was too recent")),
			hookSubcommand("timer", "reclaim stale entries, resume DCGM if it is due, and retry waiting archives", runTimer),
			hookSubcommand(upkeep.SamplerCommand, "measure the node's GPU jobs until none is left; the hooks start this themselves", runSampler,
				switchFlag(upkeep.StartFlag, "leave it to gpuwrap-sampler.service where that starts, and replace a sampler that hangs")),
			hookSubcommand(upkeep.ShipCommand, "copy the node's records to shared_record_dir, as the Epilog does in the background", runShipper),
			{Name: nodesampler.NamesCommand, Hidden: true, Action: runNames},
			{Name: epilog.DrainCommand, Hidden: true, Action: runDrain},
			{Name: upkeep.SyncCommand, Hidden: true, Action: runSync},
		},
		Action: func(c *cli.Context) error {
			return fmt.Errorf("unknown hook %q; the hooks are prolog, epilog and task-prolog", c.Args().First())
		},
	}
}

// hookSubcommand makes a command that always succeeds, because a hook that fails drains its node.
func hookSubcommand(name, usage string, action func(*cli.Context), flags ...cli.Flag) *cli.Command {
	return &cli.Command{
		Name:            name,
		Usage:           usage,
		OnUsageError:    explainUsage,
		HideHelpCommand: true,
		Flags:           append([]cli.Flag{configFlag()}, flags...),
		Action: func(c *cli.Context) error {
			action(c)
			return nil
		},
	}
}

func runProlog(c *cli.Context) { upkeep.RunHook("prolog", c.String("config"), prolog.Run) }

func runEpilog(c *cli.Context) { upkeep.RunHook("epilog", c.String("config"), epilog.Run) }

func runTaskProlog(c *cli.Context) { prolog.RunForTask(c.String("config"), os.Stdout) }

func runArchiver(c *cli.Context) {
	epilog.Archive(upkeep.Open("archiver", c.String("config")), c.Bool(epilog.DueFlag))
}

func runTimer(c *cli.Context) { epilog.Tend(c.Context, upkeep.Open("timer", c.String("config"))) }

func runSampler(c *cli.Context) {
	node := upkeep.Open("sampler", c.String("config"))
	if c.Bool(upkeep.StartFlag) {
		nodesampler.Start(node)
	} else {
		nodesampler.Run(node)
	}
}

func runShipper(c *cli.Context) { upkeep.Open("records", c.String("config")).ShipRecords() }

func runNames(c *cli.Context) error {
	return nodesampler.PrintNames(c.Args().Get(0), c.Args().Get(1), c.App.Writer)
}

func runDrain(c *cli.Context) error {
	err := epilog.ServeOrder(os.Stdin, c.App.Writer)
	if err == nil || errors.Is(err, epilog.ErrNoOrder) {
		return err
	}
	return failure{err}
}

func runSync(c *cli.Context) error {
	upkeep.SyncSpool(upkeep.Log{Prefix: "sync"}, c.Args().First())
	return nil
}
