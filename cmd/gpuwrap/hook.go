package main

import (
	"errors"
	"fmt"
	"os"

	"github.com/urfave/cli/v2"

	"github.com/gpuwrap/gpuwrap/epilog"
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
