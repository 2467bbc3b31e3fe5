package wrapper

import (
	"errors"
	"path/filepath"
	"slices"
	"strings"

	"github.com/gpuwrap/gpuwrap/internal/stored/job"
	"github.com/gpuwrap/gpuwrap/internal/system/proc"
	"github.com/gpuwrap/gpuwrap/internal/system/slurm"
	"github.com/gpuwrap/gpuwrap/internal/task/child"
)

// warnOfReach says at the start where the command runs, or what it starts, beyond gpuwrap's sight.
func (w *wrapping) warnOfReach() {
	// Under the plugin, the tasks that srun starts from here get wrappers too.
	if w.share.Slurm == nil || w.plugin != nil || w.command.isSlurmLauncher() || !w.isSpeaker() {
		return
	}
	nodes, _ := slurm.ExpandList(w.task.NodeList)
	isAlone := w.task.Launched == nil && !w.task.InStep()
	switch {
	case isAlone && mentionsGpuwrap(w.argv):
	case isAlone && w.command.isMPILauncher() && (len(nodes) > 1 || w.task.Step == slurm.StepShell):
		w.hasWarnedOfReach = true
		Warn("only what runs on %s is measured, and the job has %s; to measure every rank, put gpuwrap inside: %s gpuwrap -- COMMAND",
			w.task.Node, w.task.NodeList, w.command.name())
	case w.task.SlurmStep() == slurm.StepShell && len(nodes) > 0:
		w.hasWarnedOfReach = true
		Warn("this runs on %s, where salloc was called, and not in job %s's allocation (%s); to run it there: srun gpuwrap -- COMMAND",
			w.task.Node, w.task.ID, w.task.NodeList)
	case isAlone && len(nodes) > 1:
		w.hasWarnedOfReach = true
		Warn("only what runs on %s is measured, and the job has %s; tasks that srun or mpirun starts from here need their own: srun gpuwrap -- COMMAND",
			w.task.Node, w.task.NodeList)
	}
}

// checkWorld refuses to join ranks whose number is not known, as each node's would form a job of their own.
func (w *wrapping) checkWorld() error {
	if w.task.Launched == nil || !w.task.Launched.IsCountGuessed || !w.indispensable.Load() {
		return nil
	}
	if nodes, _ := slurm.ExpandList(w.task.NodeList); len(nodes) < 2 {
		return nil
	}
	return errors.New("this launcher does not say how many ranks there are, which --torch-distributed and --ray must know; set WORLD_SIZE")
}

// noticeSrun looks among the workload's processes for an srun. Its tasks are not the wrapper's descendants, even on this node.
// It belongs to the sampling loop.
func (w *wrapping) noticeSrun(living []proc.Stat) {
	for _, stat := range living {
		if stat.Name != "srun" || w.hasSeenSrun {
			continue
		}
		if mentionsGpuwrap(proc.Host.Arguments(stat.PID)) {
			continue
		}
		w.hasSeenSrun = true
		w.record.change(func(run *job.Run) { run.CalledSrun = true })
		if w.plugin == nil && w.isSpeaker() && !w.hasWarnedOfReach && !w.command.isSlurmLauncher() && !w.command.isMPILauncher() {
			Warn("%s has called srun, whose tasks are measured only if they have their own: srun gpuwrap -- COMMAND", w.command.program())
		}
	}
}

// mentionsGpuwrap also looks into an argument that is a shell's command line.
func mentionsGpuwrap(args []string) bool {
	words := strings.Fields(strings.Join(args, " "))
	return slices.ContainsFunc(words, func(word string) bool { return filepath.Base(word) == "gpuwrap" })
}

// watchedFamily shows each list of the workload's processes to the wrapper, as the meter takes it.
type watchedFamily struct {
	*child.Family
	onList func([]proc.Stat)
}

func (f watchedFamily) Workload() ([]proc.Stat, child.Spent) {
	living, spent := f.Family.Workload()
	f.onList(living)
	return living, spent
}
