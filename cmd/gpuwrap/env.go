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
	"github.com/gpuwrap/gpuwrap/wrapper"
)

func envCommand() *cli.Command {
	return &cli.Command{
		Name:  "env",
		Usage: "show this task's limits, where each came from, and the variables that follow",
		Flags: append(settingFlags("no_adjust", "torch_distributed"), jsonFlag(),
			&cli.BoolFlag{Name: "eval", Usage: `print shell commands, for: eval "$(gpuwrap env --eval)"`, DisableDefaultText: true}),
		Action: runEnv,
	}
}

// envListing is the JSON form. A limit that does not exist, or is unknown, is null.
type envListing struct {
	Schema      int               `json:"schema"`
	CPUs        limits.Figure     `json:"cpus"`
	Bound       bool              `json:"bound"`
	MemoryLimit *limits.Figure    `json:"memory_limit_bytes"`
	Memory      *limits.Figure    `json:"memory_share_bytes"`
	GPUs        *limits.Figure    `json:"gpus"`
	Variables   []limits.Variable `json:"variables"`
	Warnings    []string          `json:"warnings"`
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
	task := limits.FindTask(env, kernel)
	plan := task.PlanEnv(env, limits.EnvOptions{Off: settings.NoAdjust, Distributed: settings.TorchDistributed})
	listing := envListing{Schema: report.Schema, CPUs: task.Share.CPUs, Bound: task.Share.Bound, Variables: plan.Variables}
	listing.Warnings = append([]string{}, task.Share.Warnings...)
	for _, err := range []error{unread, plan.NotAdjusted} {
		if err != nil {
			listing.Warnings = append(listing.Warnings, err.Error())
		}
	}
	for _, warning := range listing.Warnings {
		wrapper.Warn("%s", warning)
	}
	if c.Bool("eval") {
		return asFailure(writeExports(c.App.Writer, env, plan.Env))
	}
	if task.Share.Memory.Value > 0 {
		listing.MemoryLimit, listing.Memory = &task.Share.MemoryLimit, &task.Share.Memory
	}
	if task.GPUs >= 0 {
		listing.GPUs = &limits.Figure{Value: int64(task.GPUs), Source: "Slurm"}
	} else if devices, err := gpu.List(gpu.Within(gpu.InventoryTimeout), env); err == nil {
		variable, isSet := env.Lookup("CUDA_VISIBLE_DEVICES")
		listing.GPUs = &limits.Figure{Value: int64(len(gpu.Visible(devices, variable, isSet))), Source: "NVML"}
	}
	if c.Bool("json") {
		return printJSON(c, listing)
	}
	return asFailure(listing.write(c.App.Writer))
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

func (l envListing) write(out io.Writer) error {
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
