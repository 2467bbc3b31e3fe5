package main

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/gpuwrap/gpuwrap/internal/base/text"
	"github.com/gpuwrap/gpuwrap/internal/config"
)

// settingFlags makes flags for the settings with these keys, or for all that have one.
func settingFlags(keys ...string) []cli.Flag {
	var flags []cli.Flag
	for _, setting := range config.Settings() {
		if len(keys) > 0 && !slices.Contains(keys, setting.Key) {
			continue
		}
		switch setting.Form {
		case config.ValueFlag:
			flags = append(flags, &cli.StringFlag{Name: setting.Flag(), Usage: setting.Usage})
		case config.SwitchFlag:
			flags = append(flags, switchFlag(setting.Flag(), setting.Usage))
		case config.RepeatedFlag:
			flags = append(flags, &cli.StringSliceFlag{Name: setting.Flag(), Usage: setting.Usage})
		case config.NoFlag, config.SiteOnly:
		}
	}
	return flags
}

func applyFlags(c *cli.Context, settings *config.Config) error {
	for _, setting := range config.Settings() {
		if !setting.HasFlag() || !c.IsSet(setting.Flag()) {
			continue
		}
		values := []string{c.String(setting.Flag())}
		switch setting.Form {
		case config.SwitchFlag:
			values = []string{strconv.FormatBool(c.Bool(setting.Flag()))}
		case config.RepeatedFlag:
			values = c.StringSlice(setting.Flag())
		default:
		}
		if err := setting.Set(settings, values...); err != nil {
			return fmt.Errorf("--%s: %w", setting.Flag(), err)
		}
	}
	return nil
}

// flagsFirst lets a subcommand's flags follow its arguments, as in "report 123 --json".
func flagsFirst(args []string, command *cli.Command) []string {
	if len(command.Subcommands) > 0 {
		return args
	}
	takesValue := func(arg string) bool {
		return slices.ContainsFunc(command.Flags, func(flag cli.Flag) bool {
			_, isSwitch := flag.(*cli.BoolFlag)
			return !isSwitch && slices.Contains(flag.Names(), strings.TrimLeft(arg, "-"))
		})
	}
	flags, operands := slices.Clone(args[:2]), []string{"--"}
	for rest := args[2:]; len(rest) > 0; rest = rest[1:] {
		switch arg := rest[0]; {
		case arg == "--":
			return slices.Concat(flags, operands, rest[1:])
		case len(arg) < 2 || arg[0] != '-':
			operands = append(operands, arg)
		case takesValue(arg) && len(rest) == 1:
			return append(flags, arg) // the parser names the missing value
		case takesValue(arg):
			flags, rest = append(flags, arg, rest[1]), rest[1:]
		default:
			flags = append(flags, arg)
		}
	}
	return append(flags, operands...)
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
	for _, flag := range c.Command.Flags {
		names = append(names, flag.Names()[0])
	}
	if near := text.Nearest(name, names); near != "" {
		return fmt.Errorf("unknown flag --%s; did you mean --%s?", name, near)
	}
	return fmt.Errorf("unknown flag --%s; \"%s --help\" lists the flags", name, c.Command.HelpName)
}

func switchFlag(name, usage string) cli.Flag {
	return &cli.BoolFlag{Name: name, Usage: usage, DisableDefaultText: true}
}
