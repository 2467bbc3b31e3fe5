package cluster

import (
	"fmt"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/gpuwrap/gpuwrap/internal/analysis/report"
	. "github.com/gpuwrap/gpuwrap/test/expect"
	. "github.com/gpuwrap/gpuwrap/test/testbed"
)

func launcherOf(t *testing.T, program string) string {
	path := filepath.Join(Tools(), program)
	Need(t, len(Glob(path)) > 0, program)
	Want(t, runtime.NumCPU() > 1, "two CPUs")
	return path
}

// sayRank prints what a rank is told of itself, and its share as sitecustomize gets it.
const sayRank = `sh -c 'set -- $GPUWRAP_SHARE; echo rank $RANK/$WORLD_SIZE local $LOCAL_RANK $4 $5 $7 at $MASTER_ADDR'`

func placesOf(r *report.Report) string {
	return column(r, func(task report.Task) any { return fmt.Sprint(task.Task, "@", task.Node) })
}

func TestMPIRanksAreTasksOfOneStep(t *testing.T) {
	u := logIn(t)
	for _, program := range []string{"openmpi/bin/mpirun", "mpich/bin/mpirun"} {
		b := u.sbatch("-N2 --ntasks-per-node=2 --mem=2000M --gres=gpu:2",
			launcherOf(t, program)+" gpuwrap --profile=off --torch-distributed -- "+sayRank)
		r := b.finish()
		for rank := range 4 {
			Contains(t, b.output(), fmt.Sprintf("rank %d/4 local %d cpus=1 memory=%d gpus=2 at n1\n", rank, rank%2, 1000<<20))
		}
		Equal(t, "the ranks of "+program, placesOf(r), "0@n1 1@n1 2@n2 3@n2")
		Equal(t, "the last one's step", r.Tasks[3].Step, r.Tasks[0].Step)
		Equal(t, "unrecorded tasks", r.Jobs[0].UnrecordedTasks, 0)
		Equal(t, "the ranks by their step's name", placesOf(u.report(b.id+"."+r.Tasks[0].Step)), placesOf(r))
		Contains(t, placesOf(u.report(b.id+".0")), "2@n2 3@n2")
	}
}

func TestOneRankOfAnyLauncherCanBeTraced(t *testing.T) {
	Lengthy(t)
	u := logIn(t)
	const wrapped = ` gpuwrap -- sh -c 'set -- $GPUWRAP_SHARE; echo $3 $4 $5; probe ranges 3'`
	for _, launcher := range []string{
		launcherOf(t, "openmpi/bin/mpirun") + " -np 2",
		launcherOf(t, "openmpi/bin/prterun") + " -n 2",
		launcherOf(t, "mpich/bin/mpirun") + " -np 2",
		launcherOf(t, "python-3.12/bin/torchrun") + " --nproc-per-node=2 --no-python",
	} {
		b := u.sbatch("-N1 -n2 --mem=2000M --gres=gpu:2", "GPUWRAP_TASKS=1 "+launcher+wrapped)
		r := b.finish()
		Contains(t, b.output(), fmt.Sprint("local_task=0 cpus=1 memory=", 1000<<20), fmt.Sprint("local_task=1 cpus=1 memory=", 1000<<20))
		Equal(t, "traces under "+launcher, Verdicts(r), "complete")
		Equal(t, "the traced task", r.Traces[0].Task, 1)
	}
}

func TestAWorldOfUnknownSizeIsNotMadeUp(t *testing.T) {
	Lengthy(t)
	u := logIn(t)
	line := launcherOf(t, "openmpi/bin/prterun") + " -n 4 gpuwrap --torch-distributed -- " + sayRank
	b := u.sbatch("-N2 --ntasks-per-node=2 --mem=2000M", line+"\nWORLD_SIZE=4 "+strings.Replace(line, "-n 4", "-x WORLD_SIZE -n 4", 1))
	b.finish()
	Contains(t, b.output(), "set WORLD_SIZE", "rank 0/4 local 0", "rank 3/4 local 1")
	Equal(t, "ranks that ran, and met at n1", strings.Count(b.output(), " at n1\n"), 4)
}

func TestASubmittedJobIsNotItsSubmitter(t *testing.T) {
	u := logIn(t)
	mpirun := launcherOf(t, "openmpi/bin/mpirun")
	WriteFile(t, u.path("next.sh"), "#!/bin/sh\nexec gpuwrap --torch-distributed -- "+sayRank+"\n")
	// The submitter is rank 1 of an array's element, and seems to have been requeued.
	const submit = `gpuwrap --torch-distributed -- sh -c '[ $RANK = 0 ] || ` +
		`SLURM_RESTART_COUNT=2 sbatch --parsable --output=%j.out -w n2 -N1 -n1 -c2 --mem=2000M --gres=gpu:2 next.sh >next'`
	for _, launcher := range []string{"srun --gpus-per-task=1", mpirun} {
		u.sbatch("--array=5 -w n1 -n2 --mem=1000M --gres=gpu:2", "export GPUWRAP_PROFILE=off\ngpuwrap -- true\n"+launcher+" "+submit).finish()
		next := batch{u, strings.TrimSpace(Content(t, u.path("next")))}
		r := next.finish()
		Contains(t, next.output(), fmt.Sprintf("rank 0/1 local 0 cpus=2 memory=%d gpus=2", 2000<<20))
		task := r.Tasks[0]
		Equal(t, "after "+launcher, fmt.Sprint(task.Job, " ", task.Step, " ", task.Task, " ", task.Attempt), next.id+" batch 0 0")
	}
}

func TestWhatGpuwrapCannotSeeIsSaid(t *testing.T) {
	u := logIn(t)
	b := u.sbatch("-N2", "gpuwrap -- "+launcherOf(t, "openmpi/bin/mpirun")+" true")
	r := b.finish()
	Contains(t, b.output(), "only what runs on n1 is measured", "mpirun gpuwrap -- COMMAND")
	Equal(t, "findings around mpirun", Findings(r), "left-out")
	Contains(t, r.Findings[0].Summary, "leaves out n2")

	b = u.sbatch("-N1", "gpuwrap -- sh -c 'srun probe idle go; true'")
	b.await("sh has called srun", 1).touch("go")
	Equal(t, "findings around srun", Findings(b.finish()), "left-out")

	shell := u.start("salloc -w n1 gpuwrap -- true").Exits(0)
	Contains(t, shell.Err.String(), "this runs on login", "allocation (n1)")
	Equal(t, "findings after salloc", Findings(u.report("")), "outside-allocation")

	quiet := u.start("salloc -N2 srun gpuwrap -- true").Exits(0)
	Equal(t, "warnings under srun", strings.Count(quiet.Err.String(), "COMMAND"), 0)
}

func TestEachElementOfAShortListIsTraced(t *testing.T) {
	Lengthy(t)
	r := logIn(t).sbatch("--array=3,17,42 --gres=gpu:1", "gpuwrap -- probe ranges 2").finish()
	Equal(t, "traces", Verdicts(r), "complete complete complete")
}
