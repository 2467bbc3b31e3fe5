package main

import (
	"errors"
	"fmt"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/gpuwrap/gpuwrap/internal/base/text"
	"github.com/gpuwrap/gpuwrap/internal/config"
	"github.com/gpuwrap/gpuwrap/internal/task/child"
	"github.com/gpuwrap/gpuwrap/wrapper"
)

// wrap runs the workload, and ends the process as that ended. It returns only if nothing has run.
func wrap(c *cli.Context, workload []string) error {
	if c.Args().Present() {
		return strayArgument(c, workload)
	}
	if len(workload) == 0 {
		return errors.New(`no command to run; write "gpuwrap -- COMMAND", or see "gpuwrap --help"`)
	}
	status, err := wrapper.Run(workload, func() (config.Config, error) { return loadSettings(c) })
	if err != nil {
		return err
	}
	child.ExitAs(status)
	return nil
}

// strayArgument explains a word that is neither a subcommand, nor a flag, nor after "--".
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
