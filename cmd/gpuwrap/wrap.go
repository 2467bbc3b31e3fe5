package main

import (
	"errors"
	"fmt"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/gpuwrap/gpuwrap/internal/base/text"
	"github.com/gpuwrap/gpuwrap/internal/config"
	"github.com/gpuwrap/gpuwrap/internal/task/child"
	"github.com/gpuwrap/gpuwrap/internal/task/nsys"
	"github.com/gpuwrap/gpuwrap/wrapper"
)

// wrap runs the workload, and does not return once that has been tried.
func wrap(c *cli.Context, workload []string) error {
	if c.Args().Present() {
		return strayArgument(c, workload)
	}
	if len(workload) == 0 {
		return errors.New(`no command to run; write "gpuwrap -- COMMAND", or see "gpuwrap --help"`)
	}
	status, err := wrapper.Run(workload, func() (config.Config, error) { return wrapperSettings(c) })
	if err == nil {
		child.ExitAs(status)
	}
	return err
}

func wrapperSettings(c *cli.Context) (config.Config, error) {
	settings, err := loadSettings(c)
	if err != nil {
		return settings, err
	}
	if settings.Range != "" && settings.Delay > 0 {
		return settings, errors.New("--range and --delay both say when the window opens; choose one")
	}
	return settings, nsys.CheckArgs(settings.NsysArgs)
}

func strayArgument(c *cli.Context, workload []string) error {
	first := c.Args().First()
	if workload != nil {
		return fmt.Errorf("%q before -- is not a flag", first)
	}
	var names []string
	for _, command := range c.App.VisibleCommands() {
		names = append(names, command.Name)
	}
	if near := text.Nearest(first, names); near != "" {
		return fmt.Errorf("unknown subcommand %q; did you mean %s? A workload goes after --", first, near)
	}
	words := c.Args().Slice()
	for i, word := range words {
		words[i] = text.ShellWord(word)
	}
	return fmt.Errorf("unknown subcommand %q; to run it, write: gpuwrap -- %s", first, strings.Join(words, " "))
}
