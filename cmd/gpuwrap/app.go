package main

import (
	"errors"
	"path/filepath"
	"runtime/debug"
	"slices"

	"github.com/urfave/cli/v2"
)

// Exit statuses of gpuwrap's own.
const (
	exitFailed  = 1
	exitRefused = 125
)

// version is set by the Makefile.
var version string

// failure is an error met while doing what was asked. Any other error is a refusal to try.
type failure struct{ error }

func exitStatus(err error) int {
	if _, tried := errors.AsType[failure](err); tried {
		return exitFailed
	}
	return exitRefused
}

func newApp() *cli.App {
	app := &cli.App{
		Name:  "gpuwrap",
		Usage: "trace a GPU job under Slurm, and see what it used",
		UsageText: "gpuwrap [flags] -- COMMAND [ARG...]\n" +
			"gpuwrap SUBCOMMAND [flags] [ARG...]",
		Version: buildVersion(),
		Flags:   settingFlags(),
		Commands: []*cli.Command{
			reportCommand(), diffCommand(), timelineCommand(), packCommand(), lsCommand(), envCommand(), summarizeCommand(),
			stacksCommand(), watchCommand(), captureCommand(), pruneCommand(), keepCommand(), statusCommand(), doctorCommand(),
			fleetCommand(), jobstatsCommand(), hookCommand(),
		},
		DisableSliceFlagSeparator: true,
		ExitErrHandler:            func(*cli.Context, error) {}, // main prints the error and exits
		OnUsageError:              explainUsage,
	}
	for _, command := range app.Commands {
		command.OnUsageError = explainUsage
		command.HideHelpCommand = true
	}
	return app
}

// run carries out a command line, of which args[0] is the name that the program was called by.
func run(app *cli.App, args []string) error {
	if name := filepath.Base(args[0]); slices.Contains([]string{"prolog", "epilog", "task-prolog"}, name) {
		args = []string{"gpuwrap", "hook", name}
	}
	var workload []string
	if len(args) > 1 && app.Command(args[1]) != nil {
		args = flagsFirst(args, app.Command(args[1]))
	} else if dashes := slices.Index(args, "--"); dashes >= 0 {
		// What follows is the workload even if it is called "ls" or "help".
		workload = args[dashes+1:]
		args = args[:dashes]
		app.Commands = nil
		app.HideHelpCommand = true
	}
	app.Action = func(c *cli.Context) error { return wrap(c, workload) }
	return app.Run(args)
}

func buildVersion() string {
	if version != "" {
		return version
	}
	if info, ok := debug.ReadBuildInfo(); ok {
		return info.Main.Version
	}
	return "unknown"
}
