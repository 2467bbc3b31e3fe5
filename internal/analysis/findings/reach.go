package findings

import (
	"fmt"
	"slices"
	"strings"

	"github.com/gpuwrap/gpuwrap/internal/stored/job"
	"github.com/gpuwrap/gpuwrap/internal/system/slurm"
)

// aboutReach returns the notes on what ran beyond gpuwrap's sight. runs has each job's next to each other.
func aboutReach(runs []*job.Run) []Finding {
	var attempts [][]*job.Run
	for i, run := range runs {
		if i == 0 || run.JobID() != runs[i-1].JobID() || run.Manifest.Attempt != runs[i-1].Manifest.Attempt {
			attempts = append(attempts, nil)
		}
		attempts[len(attempts)-1] = append(attempts[len(attempts)-1], run)
	}
	return slices.Concat(worstOf(attempts, "job", findLeftOut), worstOf(runs, "run", findOutsideAllocation))
}

// findLeftOut takes the runs of one attempt of a job.
func findLeftOut(runs []*job.Run) *Finding {
	outerAt := slices.IndexFunc(runs, func(run *job.Run) bool { return run.CalledSrun })
	if outerAt < 0 {
		outerAt = slices.IndexFunc(runs, func(run *job.Run) bool { return run.Step == slurm.StepBatch || run.Step == slurm.StepInteractive })
	}
	if outerAt < 0 {
		return nil
	}
	outer := runs[outerAt]
	f := leftOut.onRun(outer, Note)
	f.Fix = "Put gpuwrap inside the launcher: srun gpuwrap -- COMMAND, or mpirun gpuwrap -- COMMAND."
	switch unseen := nodesWithoutRun(outer.Manifest.NodeList, runs); {
	case len(unseen) > 0 && outer.Plugin != nil:
		f.Summary = fmt.Sprintf("This report leaves out %s: no step was measured there.", nameSome(unseen))
		f.Evidence = fmt.Sprintf("The job had %s, and a batch script runs on the first alone. Steps that opt out, and what ssh or mpirun starts, are not seen.",
			outer.Manifest.NodeList)
		f.Fix = "Start the work on every node with srun, or ask for fewer nodes."
	case len(unseen) > 0:
		f.Summary = fmt.Sprintf("This report leaves out %s: gpuwrap did not run there.", nameSome(unseen))
		f.Evidence = fmt.Sprintf("The job had %s. gpuwrap was around %s on %s, and does not see what that starts on other nodes.",
			outer.Manifest.NodeList, outer.Program, outer.Manifest.Node)
	case outer.CalledSrun && !slices.ContainsFunc(runs, func(run *job.Run) bool { return startedDuring(run, outer) }):
		f.Summary = "This report leaves out the tasks that srun started."
		f.Evidence = fmt.Sprintf("gpuwrap was around %s, and srun's tasks are not among its processes.", outer.Program)
		if outer.Plugin != nil {
			f.Fix = "Give srun --gpuwrap. A step is not measured if it opts out, or under the site's default if it has no GPU."
		}
	default:
		return nil
	}
	return f
}

func nodesWithoutRun(nodeList string, runs []*job.Run) []string {
	hasRun := map[string]bool{}
	for _, run := range runs {
		hasRun[run.Manifest.Node] = true
	}
	nodes, _ := slurm.ExpandList(nodeList)
	return slices.DeleteFunc(nodes, func(node string) bool { return hasRun[node] })
}

// startedDuring is for a run in another step. The nodes' clocks may differ, so only the outer run's end counts.
func startedDuring(run, outer *job.Run) bool {
	return run.Step != outer.Step && run.StartedAt.Before(outer.StartedAt.Add(outer.Elapsed()))
}

func nameSome(names []string) string {
	const mostNamed = 4
	if more := len(names) - mostNamed; more > 0 {
		return fmt.Sprintf("%s and %d more", strings.Join(names[:mostNamed], ", "), more)
	}
	return strings.Join(names, ", ")
}

func findOutsideAllocation(run *job.Run) *Finding {
	if !run.IsInStep(slurm.StepShell) || run.Manifest.NodeList == "" || run.CalledSrun || isLauncher(run) {
		return nil
	}
	f := outsideAllocation.onRun(run, Note)
	f.Summary = fmt.Sprintf("%s ran on %s, outside the job's allocation.", run.Program, run.Manifest.Node)
	f.Evidence = fmt.Sprintf("The job had %s, but salloc's shell stays where salloc was called.", run.Manifest.NodeList)
	f.Fix = "Start it with srun: srun gpuwrap -- COMMAND."
	return f
}
