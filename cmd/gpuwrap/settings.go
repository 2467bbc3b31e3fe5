package main

import (
	"fmt"
	"os"
	"slices"
	"strconv"

	"github.com/urfave/cli/v2"

	"github.com/gpuwrap/gpuwrap/internal/config"
	"github.com/gpuwrap/gpuwrap/internal/stored/archive"
	"github.com/gpuwrap/gpuwrap/wrapper"
)

// siteFile is a variable so that tests do not read the machine's own.
var siteFile = config.SiteFile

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

// loadSettings reads the files and variables, and then the flags that c has.
func loadSettings(c *cli.Context) (config.Config, error) {
	settings, err := config.ForUser(siteFile, os.Getenv, func(err error) { wrapper.Warn("ignoring a site setting: %v", err) })
	if err == nil {
		err = applyFlags(c, &settings)
	}
	lowered := settings.ApplyCeilings()
	// Every task would say the same.
	if task := os.Getenv("SLURM_PROCID"); task == "" || task == "0" {
		warnAll(lowered)
	}
	return settings, err
}

func applyFlags(c *cli.Context, settings *config.Config) error {
	for _, setting := range config.Settings() {
		if !setting.HasFlag() || !c.IsSet(setting.Flag()) {
			continue
		}
		var values []string
		switch setting.Form {
		case config.SwitchFlag:
			values = []string{strconv.FormatBool(c.Bool(setting.Flag()))}
		case config.RepeatedFlag:
			values = c.StringSlice(setting.Flag())
		default:
			values = []string{c.String(setting.Flag())}
		}
		if err := setting.Set(settings, values...); err != nil {
			return fmt.Errorf("--%s: %w", setting.Flag(), err)
		}
	}
	return nil
}

// userLayout is where the user's settings put their jobs.
func userLayout(settings config.Config) archive.Layout {
	layout := archive.UserLayout(settings.Archive, os.Getenv)
	layout.RawTemplate = settings.RawArchive
	layout.UsageTemplate = settings.UsageArchive
	return layout
}

func warnAll(lines []string) {
	for _, line := range lines {
		wrapper.Warn("%s", line)
	}
}
