package slurm

import (
	"strconv"
	"strings"

	"github.com/gpuwrap/gpuwrap/internal/base/text"
	"github.com/gpuwrap/gpuwrap/internal/system/proc"
)

// StepExtern holds a job's place on each node from its start to its end, and what enters it from outside, as over ssh.
const StepExtern = "extern"

// Place is the job and step that a process really runs in, which its variables may not say: a job
// inherits those of whatever submitted it. Either is "" if it is not known.
type Place struct{ Job, Step string }

// stepdTitle matches how a step's daemon names itself: "slurmstepd: [123.batch]", or "[123.0+1]" in a heterogeneous step.
var stepdTitle = text.Pattern(`^slurmstepd: \[([0-9]+)\.([0-9a-z]+)`)

// StepDaemon returns the slurmstepd that has started the caller's task, or 0 if that cannot be seen.
func (env Env) StepDaemon(procfs proc.FS) int {
	task, isSet := env.Number("SLURM_TASK_PID")
	if !isSet {
		return 0
	}
	stat, err := procfs.Stat(task)
	if err != nil || procfs.Name(stat.Parent) != "slurmstepd" {
		return 0
	}
	return stat.Parent
}

// FindPlace completes what the cgroup says. Not every site has cgroups, a container hides
// their names, and from 26.05 they lack the job's id. The step's daemon has it in its title.
func (env Env) FindPlace(procfs proc.FS, ofCgroup Place) Place {
	if ofCgroup.Job != "" && ofCgroup.Step != "" {
		return ofCgroup
	}
	daemon := env.StepDaemon(procfs)
	if daemon == 0 {
		return ofCgroup
	}
	match := stepdTitle().FindStringSubmatch(strings.Join(procfs.Arguments(daemon), " "))
	if match == nil || ofCgroup.Step != "" && ofCgroup.Step != match[2] {
		return ofCgroup
	}
	return Place{Job: match[1], Step: match[2]}
}

// isInEarlierJob is false for the later components of a heterogeneous job, whose variables name the first.
func (p Place) isInEarlierJob(jobID string) bool {
	own, err := strconv.Atoi(p.Job)
	named, _ := strconv.Atoi(jobID)
	return err == nil && own < named
}
