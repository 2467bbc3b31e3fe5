package main

import (
	"fmt"
	"os"

	"github.com/urfave/cli/v2"

	"github.com/gpuwrap/gpuwrap/epilog"
	"github.com/gpuwrap/gpuwrap/internal/base/safefile"
	"github.com/gpuwrap/gpuwrap/internal/config"
	"github.com/gpuwrap/gpuwrap/internal/node/upkeep"
	"github.com/gpuwrap/gpuwrap/internal/stored/job"
	"github.com/gpuwrap/gpuwrap/internal/system/slurm"
	"github.com/gpuwrap/gpuwrap/prolog"
)

func hookCommand() *cli.Command {
	subcommand := func(name, usage string, action func(configFile string)) *cli.Command {
		return &cli.Command{
			Name: name, Usage: usage, OnUsageError: explainUsage, HideHelpCommand: true,
			Flags: []cli.Flag{configFlag()},
			Action: func(c *cli.Context) error {
				action(c.String("config"))
				return nil
			},
		}
	}
	return &cli.Command{
		Name:  "hook",
		Usage: "run a Slurm hook, from a site's own script",
		Subcommands: []*cli.Command{
			subcommand("prolog", "reserve the job's GPUs, write its manifest and make its spool",
				func(file string) { upkeep.RunHook("prolog", file, prolog.Run) }),
			subcommand("epilog", "release the job's GPUs and archive its spool",
				func(file string) { upkeep.RunHook("epilog", file, epilog.Run) }),
			subcommand("task-prolog", "print the plain limit variables for a task that may never call gpuwrap",
				func(file string) { prolog.RunForTask(file, os.Stdout) }),
			{
				Name: epilog.ArchiveCommand, Usage: "archive the spools of all ended jobs, as the Epilog does in the background", Action: archiveSpools,
				Flags: []cli.Flag{configFlag(), switchFlag(epilog.DueFlag, "leave the spools whose last try was too recent")},
			},
			subcommand("timer", "reclaim stale entries, resume DCGM if it is due, and retry waiting archives", runTimer),
			{Name: epilog.DrainCommand, Hidden: true, Action: drainSpool},
		},
		Action: func(c *cli.Context) error {
			return fmt.Errorf("unknown hook %q; the hooks are prolog, epilog and task-prolog", c.Args().First())
		},
	}
}

// siteSettings logs what is wrong with the file, and goes on with the rest.
func siteSettings(configFile string, log upkeep.Log) config.Config {
	settings, err := config.ForHook(configFile)
	if err != nil {
		log.Warn(err)
	}
	return settings
}

func archiveSpools(c *cli.Context) error {
	log := upkeep.Log{Prefix: "archiver"}
	epilog.Archive(siteSettings(c.String("config"), log), log, c.Bool(epilog.DueFlag))
	return nil
}

func runTimer(configFile string) {
	log := upkeep.Log{Prefix: "timer"}
	epilog.Tend(nodeSteward(siteSettings(configFile, log), log), configFile, false)
}

func nodeSteward(settings config.Config, log upkeep.Log) upkeep.Node {
	return upkeep.Node{Config: settings, Slurm: slurm.Env(os.Getenv).FindConf(), Node: os.Getenv("SLURMD_NODENAME"), Log: log}
}

// drainSpool takes its order on stdin, and answers on stdout.
func drainSpool(c *cli.Context) error {
	var order epilog.Order
	if err := safefile.DecodeJSON(os.Stdin, job.Format, &order); err != nil {
		return fmt.Errorf("only the Epilog runs this command: %w", err)
	}
	bytes, err := order.CarryOut()
	if fmt.Fprintln(c.App.Writer, bytes); err != nil {
		return failure{err}
	}
	return nil
}
