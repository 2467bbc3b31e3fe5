package main

import (
	"fmt"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/gpuwrap/gpuwrap/internal/base/text"
)

func switchFlag(name, usage string, aliases ...string) cli.Flag {
	return &cli.BoolFlag{Name: name, Usage: usage, Aliases: aliases, DisableDefaultText: true}
}

func valueFlag(name, usage string, aliases ...string) cli.Flag {
	return &cli.StringFlag{Name: name, Usage: usage, Aliases: aliases}
}

// parseFlag sets value from a flag, if that was given.
func parseFlag[T any](c *cli.Context, name string, value *T, parse func(string) (T, error)) error {
	if !c.IsSet(name) {
		return nil
	}
	parsed, err := parse(strings.TrimSpace(c.String(name)))
	if err != nil {
		return fmt.Errorf("--%s: %w", name, err)
	}
	*value = parsed
	return nil
}

// asPointer adapts a parser for a flag whose absence is nil.
func asPointer[T any](parse func(string) (T, error)) func(string) (*T, error) {
	return func(text string) (*T, error) {
		value, err := parse(text)
		return &value, err
	}
}

// flagsFirst lets a subcommand's flags follow its arguments, as in "report 123 --json".
func flagsFirst(args []string, command *cli.Command) []string {
	if len(command.Subcommands) > 0 {
		return args
	}
	flags := slices.Clone(args[:2])
	operands := []string{"--"}
	for i := 2; i < len(args); i++ {
		arg := args[i]
		switch {
		case arg == "--":
			return slices.Concat(flags, operands, args[i+1:])
		case len(arg) < 2 || arg[0] != '-':
			operands = append(operands, arg)
		case !takesValue(command, arg):
			flags = append(flags, arg)
		case i+1 == len(args):
			return append(flags, arg) // the parser then says that the value is missing
		default:
			i++
			flags = append(flags, arg, args[i])
		}
	}
	return append(flags, operands...)
}

func takesValue(command *cli.Command, arg string) bool {
	return slices.ContainsFunc(command.Flags, func(flag cli.Flag) bool {
		_, isSwitch := flag.(*cli.BoolFlag)
		return !isSwitch && slices.Contains(flag.Names(), strings.TrimLeft(arg, "-"))
	})
}

// explainUsage replaces the parser's message and page of help with one line.
func explainUsage(c *cli.Context, err error, _ bool) error {
	if name, missing := strings.CutPrefix(err.Error(), "flag needs an argument: -"); missing {
		return fmt.Errorf("--%s needs a value", name)
	}
	name, unknown := strings.CutPrefix(err.Error(), "flag provided but not defined: -")
	if !unknown {
		return err
	}
	var names []string
	for _, flag := range c.Command.VisibleFlags() {
		names = append(names, flag.Names()[0])
	}
	if near := text.Nearest(name, names); near != "" {
		return fmt.Errorf("unknown flag --%s; did you mean --%s?", name, near)
	}
	return fmt.Errorf(`unknown flag --%s; "%s --help" lists the flags`, name, c.Command.HelpName)
}
