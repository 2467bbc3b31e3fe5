package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/gpuwrap/gpuwrap/internal/analysis/report"
	"github.com/gpuwrap/gpuwrap/internal/base/environ"
	"github.com/gpuwrap/gpuwrap/internal/base/text"
	"github.com/gpuwrap/gpuwrap/internal/base/units"
	"github.com/gpuwrap/gpuwrap/internal/system/gpu"
	"github.com/gpuwrap/gpuwrap/internal/task/limits"
)

func envCommand() *cli.Command {
	return &cli.Command{
		Name:  "env",
		Usage: "show this task's limits, where each came from, and the variables that follow",
		Flags: append(settingFlags("no_adjust", "torch_distributed"), jsonFlag(),
			switchFlag("eval", `print shell commands, for: eval "$(gpuwrap env --eval)"`)),
		Action: runEnv,
	}
}

func runEnv(c *cli.Context) error {
	if c.Args().Present() {
		return fmt.Errorf("env takes no arguments; to run the program env, write: gpuwrap -- env %s", text.ShellWord(c.Args().First()))
	}
	if c.Bool("json") && c.Bool("eval") {
		return errors.New("--json and --eval are two forms; choose one")
	}
	settings, err := loadSettings(c)
	if err != nil {
		return err
	}
	env := environ.List(os.Environ())
	kernel, unread := limits.ReadKernel("/")
	options := limits.EnvOptions{Off: settings.NoAdjust, Distributed: settings.TorchDistributed}
	task := limits.FindTask(env, kernel)
	plan := task.PlanEnv(env, options)
	listing := task.List(plan, unread)
	warnAll(listing.Warnings)
	if c.Bool("eval") {
		return outputFailure(writeExports(c.App.Writer, env, plan.Env))
	}
	listing.AskNVMLIfNeeded(func() (int, error) { return countVisibleGPUs(env) })
	if c.Bool("json") {
		return printJSON(c, struct {
			Schema int `json:"schema"`
			limits.Listing
		}{report.Schema, listing})
	}
	return outputFailure(writeListing(c.App.Writer, listing))
}

func countVisibleGPUs(env environ.List) (int, error) {
	devices, err := gpu.List(gpu.Within(gpu.InventoryTimeout), env)
	variable, isSet := env.Lookup("CUDA_VISIBLE_DEVICES")
	return len(gpu.Visible(devices, variable, isSet)), err
}

func writeExports(out io.Writer, before, after environ.List) error {
	var script strings.Builder
	for _, name := range after.Dropped(before) {
		fmt.Fprintln(&script, "unset", text.ShellWord(name))
	}
	for _, entry := range after.Changes(before) {
		name, value, _ := strings.Cut(entry, "=")
		fmt.Fprintf(&script, "export %s=%s\n", name, text.ShellWord(value))
	}
	_, err := io.WriteString(out, script.String())
	return err
}

func writeListing(out io.Writer, l limits.Listing) error {
	figures := text.NewTable("LIMIT", "VALUE", "SOURCE")
	figures.Add("CPUs", strconv.FormatInt(l.CPUs.Value, 10), l.CPUs.Source)
	if l.Memory != nil {
		figures.Add("memory", units.Size(l.Memory.Value), l.Memory.Source)
	} else {
		figures.Add("memory", "no limit", "")
	}
	if l.GPUs != nil {
		figures.Add("GPUs", strconv.FormatInt(l.GPUs.Value, 10), l.GPUs.Source)
	} else {
		figures.Add("GPUs", "unknown", "neither Slurm nor NVML says")
	}
	variables := text.NewTable("VARIABLE", "FOR", "VALUE")
	for _, variable := range l.Variables {
		value := text.ShellWord(variable.Value)
		if variable.Kept {
			value += " (yours, kept)"
		}
		variables.Add(variable.Name, variable.Runtime, value)
	}
	lines := variables.Lines()
	if len(l.Variables) == 0 {
		lines = []string{"No variable needs setting."}
	}
	_, err := fmt.Fprintf(out, "%s\n\n%s\n", strings.Join(figures.Lines(), "\n"), strings.Join(lines, "\n"))
	return err
}
