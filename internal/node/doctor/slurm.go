package doctor

import (
	"context"
	"fmt"
	"io"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/gpuwrap/gpuwrap/internal/base/install"
	"github.com/gpuwrap/gpuwrap/internal/base/safefile"
	"github.com/gpuwrap/gpuwrap/internal/base/units"
	"github.com/gpuwrap/gpuwrap/internal/stored/spool"
	"github.com/gpuwrap/gpuwrap/internal/system/slurm"
	"github.com/gpuwrap/gpuwrap/internal/task/limits"
)

// skipWithoutSlurm reports whether it has skipped the check.
func (d Doctor) skipWithoutSlurm(out *outcomes) bool {
	if d.node.Slurm.Path() != "" {
		return false
	}
	out.skipped("there is no slurm.conf")
	return true
}

// callsHook reports whether a program is gpuwrap's hook, or a script that names it.
func callsHook(path, hook string) bool {
	if target, err := filepath.EvalSymlinks(path); err == nil && filepath.Base(target) == "gpuwrap" {
		return filepath.Base(path) == hook
	}
	file, err := safefile.OpenRegular(path, 0)
	if err != nil {
		return false
	}
	defer file.Close()
	script, _ := io.ReadAll(io.LimitReader(file, 64<<10))
	// Either ".../gpuwrap/prolog" or "gpuwrap hook prolog", outside a comment.
	return regexp.MustCompile(`(?m)^[^#\n]*gpuwrap\S*(/| +hook +)` + hook).Match(script)
}

func (d Doctor) hooks(_ context.Context, out *outcomes) {
	if d.skipWithoutSlurm(out) {
		return
	}
	var missing []string
	for _, key := range []string{"Prolog", "Epilog"} {
		var programs []string
		for _, pattern := range d.node.Slurm.Values(key) {
			paths, _ := filepath.Glob(pattern)
			if len(paths) == 0 && strings.Contains(pattern, "gpuwrap") {
				out.problem(fmt.Sprintf("%s=%s names no file here, which drains a node", key, pattern),
					"Install gpuwrap on every node, or take the line out.")
			}
			programs = append(programs, paths...)
		}
		hook := strings.ToLower(key)
		if !slices.ContainsFunc(programs, func(path string) bool { return callsHook(path, hook) }) {
			missing = append(missing, key+"="+filepath.Join(install.Libexec(), hook))
		}
	}
	if len(out.checks) > 0 {
		return
	}
	fix := "Add to slurm.conf: " + strings.Join(missing, " and ") + "."
	switch len(missing) {
	case 1:
		out.problem("only one of the two hooks is in slurm.conf", fix)
	case 2:
		out.warning("the hooks are not in slurm.conf; the wrapper works without them, "+
			"but has no counter lease and no Epilog to archive for it", fix)
	}
	out.otherwiseOK("the Prolog and the Epilog are in %s", d.node.Slurm.Path())
}

func (d Doctor) prologFlags(_ context.Context, out *outcomes) {
	if d.skipWithoutSlurm(out) {
		return
	}
	const fix = "Set PrologFlags=Contain in slurm.conf."
	if !d.node.Slurm.PrologAtAlloc() {
		out.warning("without Alloc or Contain, a Prolog can be told of another node's GPUs", fix)
	} else if !d.node.Slurm.Contains() {
		out.warning("without Contain, a job whose Epilog never ran is reclaimed only when its GPU is reassigned", fix)
	}
	out.otherwiseOK("every job has an extern step, so a missed Epilog is always noticed")
}

func (d Doctor) cgroups(_ context.Context, out *outcomes) {
	if d.skipWithoutSlurm(out) {
		return
	}
	var lacking []string
	if !d.node.Slurm.Lists("TaskPlugin", "task/cgroup", "cgroup") {
		lacking = append(lacking, "TaskPlugin=task/affinity,task/cgroup in slurm.conf")
	}
	cgroupConf := d.node.Slurm.Beside("cgroup.conf")
	for _, key := range []string{"ConstrainCores", "ConstrainRAMSpace", "ConstrainDevices"} {
		if !cgroupConf.Lists(key, "yes", "true", "1") {
			lacking = append(lacking, key+"=yes in cgroup.conf")
		}
	}
	if len(lacking) > 0 {
		out.warning("jobs are not fully confined, so gpuwrap goes by Slurm's variables, which nothing enforces",
			"Set "+strings.Join(lacking, ", ")+".")
	}
	out.otherwiseOK("Slurm confines cores, memory and devices")
}

// currentJob checks the job that the doctor runs in, if there is one.
func (d Doctor) currentJob(_ context.Context, out *outcomes) {
	task, inJob := slurm.Env(d.env.Get).ReadTask()
	if !inJob || task.Node == "" {
		return
	}
	kernel, _ := limits.ReadKernel(d.root)
	share := limits.FindTask(d.env, kernel).Share
	for _, warning := range share.Warnings {
		out.warning(warning, "Unset that variable, or ask Slurm for what it says.")
	}
	if len(kernel.MemoryLimits) == 0 {
		out.warning("no cgroup limits this task's memory", "Ask the admins about ConstrainRAMSpace.")
	}
	manifest, err := spool.Announced(d.Settings.StateDir, task.ID)
	counters := manifest.Counters
	if err != nil {
		out.warning("no Prolog has written a manifest for job "+task.ID, "See the check of the hooks, and the node's log: journalctl -t gpuwrap.")
	} else if counters != nil && counters.Asked && counters.Obstacle != "" {
		what, cure := counters.Obstacle.Explain()
		out.problem("the job asked for the counters, but "+what, cure)
	}
	out.otherwiseOK("job %s has its manifest, %s and a memory limit", task.ID, units.Plural(int(share.CPUs.Value), "CPU"))
}
