package doctor

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/gpuwrap/gpuwrap/internal/base/text"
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

// slurmConf finds the lines that Slurm passes over, and those that gpuwrap cannot follow.
func (d Doctor) slurmConf(_ context.Context, out *outcomes) {
	if d.skipWithoutSlurm(out) {
		return
	}
	for _, doubt := range d.node.Slurm.Doubts() {
		out.warning("slurm.conf is not understood whole: "+doubt, "Include readable files, by their full paths.")
	}
	for _, conf := range []slurm.Conf{d.node.Slurm, d.node.Slurm.Beside("cgroup.conf")} {
		for _, key := range conf.Duplicates() {
			// The check of the hooks says more about theirs.
			isHook := slices.ContainsFunc(hookKeys, func(hook string) bool { return strings.EqualFold(hook, key) })
			if isHook && !d.lacksHooks {
				continue
			}
			inForce, replaced := conf.Settings(key)
			out.warning(fmt.Sprintf("%s is set %d times, and only the last counts: %s replaces %s",
				key, len(replaced)+1, located(inForce[0]), located(replaced[len(replaced)-1])),
				"Keep one line. Where it takes a list, join the values with commas.")
		}
	}
	out.otherwiseOK("%s is understood", d.node.Slurm.Path())
}

func located(setting slurm.Setting) string {
	return text.Printable(fmt.Sprintf("%v (%s)", setting, setting.Place()))
}

func (d Doctor) prologFlags(_ context.Context, out *outcomes) {
	if d.skipWithoutSlurm(out) {
		return
	}
	conf := d.node.Slurm
	if !conf.PrologAtAlloc() {
		out.warning("without Alloc or Contain, a Prolog can be told of another node's GPUs", addContain(conf))
	} else if !conf.Contains() {
		out.warning("without Contain, a job whose Epilog never ran is reclaimed only when its GPU is reassigned", addContain(conf))
	} else if stranger := conf.Steps(d.node.Name).Stranger; stranger != "" {
		out.warning("a missed Epilog goes unnoticed while slurmd's spool has a socket of an unknown kind: "+text.Printable(stranger),
			"Remove it if its program has gone.")
	}
	out.otherwiseOK("every job has an extern step, so a missed Epilog is always noticed")
}

// addContain never advises a second line, which would replace the site's flags.
func addContain(conf slurm.Conf) string {
	inForce, _ := conf.Settings("PrologFlags")
	switch {
	case len(inForce) == 0:
		return "Set PrologFlags=Contain in slurm.conf."
	case conf.Lists("PrologFlags", "NoHold"):
		return "Put Contain in place of NoHold at " + inForce[0].Place() + ", if you can do without that. Slurm refuses the two together."
	}
	return fmt.Sprintf("Change %s to PrologFlags=%s,Contain.", inForce[0].Place(), text.Printable(inForce[0].Value))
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
		if !cgroupConf.IsOn(key) {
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
	kernel, _ := limits.ReadKernel(d.root)
	found := limits.FindTask(d.env, kernel)
	task := found.Slurm
	if task == nil || task.Node == "" || task.SlurmStep() == slurm.StepShell {
		return
	}
	share := found.Share
	for _, warning := range share.Warnings {
		out.warning(warning, "Unset that variable, or ask Slurm for what it says.")
	}
	if len(kernel.MemoryLimits) == 0 {
		out.warning("no cgroup limits this task's memory", "Ask the admins about ConstrainRAMSpace.")
	}
	cpus := units.Plural(int(share.CPUs.Value), "CPU")
	if d.lacksHooks {
		out.otherwiseOK("job %s has %s and a memory limit", task.ID, cpus)
		return
	}
	manifest, err := spool.Announced(d.Settings.StateDir, task.ID)
	counters := manifest.Counters
	if err != nil {
		out.warning("no Prolog has written a manifest for job "+task.ID, "See the check of the hooks, and the node's log: journalctl -t gpuwrap.")
	} else if counters != nil && counters.Asked && counters.Obstacle != "" {
		what, cure := counters.Obstacle.Explain()
		out.problem("the job asked for the counters, but "+what, cure)
	}
	out.otherwiseOK("job %s has its manifest, %s and a memory limit", task.ID, cpus)
}
