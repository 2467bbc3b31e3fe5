package doctor

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"path/filepath"
	"regexp"
	"strings"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/base/install"
	"github.com/gpuwrap/gpuwrap/internal/base/safefile"
	"github.com/gpuwrap/gpuwrap/internal/base/units"
	"github.com/gpuwrap/gpuwrap/internal/stored/spool"
	"github.com/gpuwrap/gpuwrap/internal/system/slurm"
	"github.com/gpuwrap/gpuwrap/internal/task/limits"
)

func (d Doctor) configuration(_ context.Context, e *exam) {
	for _, fault := range []error{d.SiteFault, d.UserFault} {
		if fault != nil {
			e.add(Problem, strings.ReplaceAll(fault.Error(), "\n", "; "), "Mend the setting, and let only root write the site's file. \"man gpuwrap.toml\" lists the settings.")
		}
	}
	if !d.Node.Config.Serves(d.Env.Get("SLURM_JOB_PARTITION")) {
		e.add(Warning, "gpuwrap is switched off here", "See the settings enabled and partitions.")
	}
	e.otherwise("the settings are valid")
}

func (d Doctor) hasSlurm(e *exam) bool {
	if d.Node.Slurm.Path() == "" {
		e.add(Skipped, "there is no slurm.conf", "")
	}
	return d.Node.Slurm.Path() != ""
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
	return regexp.MustCompile(`(?m)^[^#\n]*gpuwrap\S*(/| +hook +)` + hook).Match(script)
}

func (d Doctor) hooks(_ context.Context, e *exam) {
	if !d.hasSlurm(e) {
		return
	}
	var missing []string
	for _, key := range []string{"Prolog", "Epilog"} {
		hook, found := strings.ToLower(key), false
		for _, pattern := range d.Node.Slurm.Values(key) {
			paths, _ := filepath.Glob(pattern)
			if len(paths) == 0 && strings.Contains(pattern, "gpuwrap") {
				e.add(Problem, fmt.Sprintf("%s=%s names no file here, which drains a node", key, pattern), "Install gpuwrap on every node, or take the line out.")
			}
			for _, path := range paths {
				found = found || callsHook(path, hook)
			}
		}
		if !found {
			missing = append(missing, fmt.Sprintf("%s=%s", key, filepath.Join(install.Libexec(), hook)))
		}
	}
	fix := "Add to slurm.conf: " + strings.Join(missing, " and ") + "."
	switch {
	case len(e.checks) > 0:
	case len(missing) == 1:
		e.add(Problem, "only one of the two hooks is in slurm.conf", fix)
	case len(missing) == 2:
		e.add(Warning, "the hooks are not in slurm.conf; the wrapper works without them, but has no counter lease and no Epilog to archive for it", fix)
	default:
		e.ok("the Prolog and the Epilog are in %s", d.Node.Slurm.Path())
	}
}

func (d Doctor) prologFlags(_ context.Context, e *exam) {
	const fix = "Set PrologFlags=Contain in slurm.conf."
	switch conf := d.Node.Slurm; {
	case !d.hasSlurm(e):
	case conf.Contains():
		e.ok("every job has an extern step, so a missed Epilog is always noticed")
	case conf.PrologAtAlloc():
		e.add(Warning, "without Contain, a job whose Epilog never ran is reclaimed only when its GPU is reassigned", fix)
	default:
		e.add(Warning, "without Alloc or Contain, a Prolog can be told of another node's GPUs", fix)
	}
}

func (d Doctor) cgroups(_ context.Context, e *exam) {
	if !d.hasSlurm(e) {
		return
	}
	var lacking []string
	if !d.Node.Slurm.Lists("TaskPlugin", "task/cgroup", "cgroup") {
		lacking = append(lacking, "TaskPlugin=task/affinity,task/cgroup in slurm.conf")
	}
	for _, key := range []string{"ConstrainCores", "ConstrainRAMSpace", "ConstrainDevices"} {
		if !d.Node.Slurm.Beside("cgroup.conf").Lists(key, "yes", "true", "1") {
			lacking = append(lacking, key+"=yes in cgroup.conf")
		}
	}
	if len(lacking) > 0 {
		e.add(Warning, "jobs are not fully confined, so gpuwrap goes by Slurm's variables, which nothing enforces", "Set "+strings.Join(lacking, ", ")+".")
	}
	e.otherwise("Slurm confines cores, memory and devices")
}

func (d Doctor) currentJob(_ context.Context, e *exam) {
	task, inJob := slurm.Env(d.Env.Get).ReadTask()
	if !inJob || task.Node == "" {
		return
	}
	kernel, _ := limits.Read("/")
	share := limits.FindTask(d.Env, kernel).Share
	for _, warning := range share.Warnings {
		e.add(Warning, warning, "Unset that variable, or ask Slurm for what it says.")
	}
	if len(kernel.MemoryLimits) == 0 {
		e.add(Warning, "no cgroup limits this task's memory", "Ask the admins about ConstrainRAMSpace.")
	}
	if manifest, err := spool.Announced(d.Settings.StateDir, task.ID); err != nil {
		e.add(Warning, "no Prolog has written a manifest for job "+task.ID, "See the check of the hooks, and the node's log: journalctl -t gpuwrap.")
	} else if c := manifest.Counters; c != nil && c.Asked && c.Obstacle != "" {
		what, cure := c.Obstacle.Explain()
		e.add(Problem, "the job asked for the counters, but "+what, cure)
	}
	e.otherwise("job %s has its manifest, %s and a memory limit", task.ID, units.Plural(int(share.CPUs.Value), "CPU"))
}

func (d Doctor) leases(_ context.Context, e *exam) {
	const fix = "As root, run gpuwrap status --reconcile, and systemctl enable --now gpuwrap.timer."
	status := d.Node.Status()
	for _, problem := range status.Problems {
		e.add(Problem, problem, fix)
	}
	for _, holding := range status.Jobs {
		if holding.Stale != "" {
			e.add(Problem, fmt.Sprintf("job %s is still in the ledger, though %s", holding.Job, holding.Stale), fix)
		} else if holding.LeaseOverdue() {
			e.add(Problem, fmt.Sprintf("the lease of job %s is past its time", holding.Job), fix)
		}
	}
	if status.ResumeDue {
		e.add(Problem, "DCGM is still paused, though no job holds a lease", "See that nv-hostengine runs. "+fix)
	}
	e.otherwise("the ledger has %s, and none is stale", units.Plural(len(status.Jobs), "job"))
}

func (d Doctor) waiting(_ context.Context, e *exam) {
	waiting := d.Node.Waiting()
	if waiting == nil {
		e.add(Skipped, "only root can list the spools", "")
	}
	for _, w := range waiting {
		if time.Since(w.Since) > time.Minute || w.Tries > 0 && w.Error != spool.Unfinished {
			e.add(Problem, fmt.Sprintf("job %s of %s waits in %s: %s", w.Job, w.User, w.Spool, cmp.Or(w.Error, "no archiver has run")),
				"Make the user's archive writable. gpuwrap.timer then retries; gpuwrap status --reconcile does so at once.")
		}
	}
	e.otherwise("no job waits to be archived")
}
