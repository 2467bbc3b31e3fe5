package findings

import (
	"slices"
	"strings"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/stored/job"
	"github.com/gpuwrap/gpuwrap/internal/system/slurm"
)

// longEnoughToJudge is how long a run must be before its usage says anything about the next one.
const longEnoughToJudge = 10 * time.Second

// fromUsage applies the rules on what was sampled over the whole run.
// explained means that the traces already give a reason for an idle GPU.
func fromUsage(e Evidence, explained bool) []Finding {
	loads := loadsOf(e.GPUs)
	traced := tracedGPUsOf(e.Workers)
	pools := memoryPools(e.Runs)
	var spareCPUs []Finding
	if !slices.ContainsFunc(pools, (*pool).sharesCPUs) {
		spareCPUs = onlyIfAll(e.Runs, "task", findTooManyCPUs)
	}
	return slices.Concat(
		worstOf(e.GPUs, "GPU", findGPUErrors),
		worstOf(e.GPUs, "GPU", findThrottling),
		worstOf(e.GPUs, "GPU", func(gpu GPU) *Finding { return findIdleGPU(gpu, traced, explained) }),
		findBusyCPUs(e, loads, explained),
		spareCPUs,
		aboutMemory(e, pools),
		worstOf(e.Runs, "task", findForeignProcesses),
		worstOf(e.Runs, "task", findNoCounters),
	)
}

// onRun starts a finding about one run of the wrapper.
func (k kind) onRun(run *job.Run, severity string) *Finding {
	return k.on(run.Task, run.Manifest.Node, severity)
}

func succeeded(run *job.Run) bool { return run.Exit != nil && run.Exit.Code == 0 }

// showsTheJobsNeeds reports whether a run's usage is a guide to what to ask Slurm for.
// A launcher's is not, because its work runs elsewhere.
func showsTheJobsNeeds(run *job.Run) bool {
	worksElsewhere := isLauncher(run) || run.CalledSrun || run.IsInStep(slurm.StepShell)
	return run.Manifest.Cluster != job.LocalCluster && succeeded(run) && run.Elapsed() >= longEnoughToJudge && !worksElsewhere
}

func isLauncher(run *job.Run) bool {
	program, _, _ := strings.Cut(run.Program, " ")
	return slices.Contains([]string{"srun", "mpirun", "mpiexec"}, program)
}
