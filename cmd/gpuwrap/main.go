// Command gpuwrap runs a GPU job's workload within its limits and under Nsight
// Systems, and reports on it afterwards. Linked as "prolog", "epilog" or
// "task-prolog", it is that Slurm hook.
package main

import (
	"errors"
	"os"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/gpuwrap/gpuwrap/internal/config"
	"github.com/gpuwrap/gpuwrap/wrapper"
)

// Exit statuses of gpuwrap's own.
const (
	exitFailed  = 1
	exitRefused = 125
)

// version is set by the Makefile.
var version string

// failure is an error met while doing what was asked, as against a refusal to try.
type failure struct{ error }

func main() {
	args := os.Args
	if name := filepath.Base(args[0]); slices.Contains([]string{"prolog", "epilog", "task-prolog"}, name) {
		args = []string{"gpuwrap", "hook", name}
	}
	err := run(args)
	if err == nil {
		return
	}
	for line := range strings.Lines(err.Error()) {
		wrapper.Warn("%s", strings.TrimSuffix(line, "\n"))
	}
	if _, tried := errors.AsType[failure](err); tried {
		os.Exit(exitFailed)
	}
	os.Exit(exitRefused)
}

func newApp() *cli.App {
	app := &cli.App{
		Name:  "gpuwrap",
		Usage: "trace a GPU job under Slurm, and see what it used",
		UsageText: "gpuwrap [flags] -- COMMAND [ARG...]\n" +
			"gpuwrap SUBCOMMAND [flags] [ARG...]",
		Version:                   buildVersion(),
		Flags:                     settingFlags(),
		Commands:                  []*cli.Command{reportCommand(), diffCommand(), timelineCommand(), lsCommand(), envCommand(), summarizeCommand(), captureCommand(), pruneCommand(), keepCommand(), statusCommand(), doctorCommand(), hookCommand()},
		DisableSliceFlagSeparator: true,
		ExitErrHandler:            func(*cli.Context, error) {},
		OnUsageError:              explainUsage,
	}
	for _, command := range app.Commands {
		command.OnUsageError, command.HideHelpCommand = explainUsage, true
	}
	return app
}

func run(args []string) error {
	app := newApp()
	var workload []string
	if len(args) > 1 && app.Command(args[1]) != nil {
		args = flagsFirst(args, app.Command(args[1]))
	} else if dashes := slices.Index(args, "--"); dashes >= 0 {
		// What follows is the workload even if it is called "ls" or "help".
		args, workload = args[:dashes], args[dashes+1:]
		app.Commands, app.HideHelpCommand = nil, true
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

// loadSettings reads the files and variables, and then the flags that c has.
func loadSettings(c *cli.Context) (config.Config, error) {
	settings, err := config.ForUser(config.SiteFile, os.Getenv, func(err error) { wrapper.Warn("ignoring a site setting: %v", err) })
	if err == nil {
		err = applyFlags(c, &settings)
	}
	for _, lowered := range settings.ApplyCeilings() {
		if task := os.Getenv("SLURM_PROCID"); task == "" || task == "0" {
			wrapper.Warn("%s", lowered)
		}
	}
	return settings, err
}
