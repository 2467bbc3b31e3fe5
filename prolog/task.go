package prolog

import (
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/gpuwrap/gpuwrap/internal/base/environ"
	"github.com/gpuwrap/gpuwrap/internal/config"
	"github.com/gpuwrap/gpuwrap/internal/task/limits"
)

// RunForTask is Slurm's TaskProlog. It runs as the user, inside the task's limits.
// A failure would kill the task, and Slurm takes even stderr for commands, so a
// fault leaves the task as it is and is not reported.
func RunForTask(configFile string, out io.Writer) {
	defer func() { _ = recover() }()
	settings, _ := config.ForHook(configFile)
	kernel, _ := limits.ReadKernel("/")
	printLimits(out, settings, os.Environ(), kernel)
}

// printLimits prints the commands with which Slurm changes the task's environment.
func printLimits(out io.Writer, settings config.Config, env environ.List, kernel limits.Kernel) {
	task := limits.FindTask(env, kernel)
	if task.Slurm == nil || !settings.Serves(task.Slurm.Partition) {
		return
	}
	adjusted := task.PlanEnv(env, limits.EnvOptions{Off: settings.NoAdjust, VariablesOnly: true}).Env
	for _, name := range adjusted.Dropped(env) {
		fmt.Fprintln(out, "unset", name)
	}
	for _, entry := range adjusted.Changes(env) {
		// Slurm would take a value's second line for a command.
		if !strings.Contains(entry, "\n") {
			fmt.Fprintln(out, "export", entry)
		}
	}
}
