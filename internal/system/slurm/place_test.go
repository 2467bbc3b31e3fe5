package slurm

import (
	"fmt"
	"strings"
	"testing"

	"github.com/gpuwrap/gpuwrap/internal/system/launcher"
	"github.com/gpuwrap/gpuwrap/internal/system/proc"
	. "github.com/gpuwrap/gpuwrap/test/expect"
)

const secondOfTwo = "SLURM_JOB_ID=9 SLURMD_NODENAME=n1 SLURM_JOB_NODELIST=n[1-2] SLURM_STEP_ID=0 SLURM_STEP_NUM_TASKS=2 " +
	"SLURM_STEP_TASKS_PER_NODE=2 SLURM_STEP_NODELIST=n1 SLURM_PROCID=1 SLURM_LOCALID=1"

func whoIs(task Task) string {
	return fmt.Sprintf("%s %d/%d %d/%d on %s", task.Step, task.Task, task.Tasks, task.LocalTask, task.NodeTasks, task.Node)
}

func TestThePlaceOutranksInheritedVariables(t *testing.T) {
	for _, c := range []struct {
		name  string
		place Place
		want  string
	}{
		{"nothing is known", Place{}, "0 1/2 1/2 on n1"},
		{"both agree", Place{"9", "0"}, "0 1/2 1/2 on n1"},
		{"sbatch from a step", Place{"9", "batch"}, "batch 0/1 0/1 on n1"},
		{"the same under a SLUID", Place{"", "batch"}, "batch 0/1 0/1 on n1"},
		{"salloc from a step", Place{"8", "0"}, "shell 0/1 0/1 on n1"},
		{"a heterogeneous step", Place{"10", "0"}, "0 1/2 1/2 on n1"},
		{"over ssh", Place{"9", "extern"}, "0 1/2 1/2 on "},
	} {
		task, _ := Env(Getenv(secondOfTwo)).ReadTaskAt(c.place)
		Equal(t, c.name, whoIs(task), c.want)
	}
}

func TestSpecialStepsMayBeNegative(t *testing.T) {
	for id, want := range map[string]string{
		"-6": "interactive", "4294967290": "interactive", "-5": "batch", "4294967291": "batch", "-4": "batch",
		"-4294967295": "batch", "-100": "batch", "4294967297": "batch", "7": "7",
	} {
		task, _ := Env(Getenv("SLURM_JOB_ID=9 SLURMD_NODENAME=n1 SLURM_STEP_ID=" + id)).ReadTask()
		Equal(t, id, task.Step, want)
	}
}

func TestTheStepsDaemonTellsWhatTheCgroupDoesNot(t *testing.T) {
	find := func(title string, ofCgroup Place) Place {
		name, _, _ := strings.Cut(title, ":")
		procfs := proc.FS(Tree(t, map[string]string{
			"50/comm": name + "\n", "50/cmdline": title + "\x00\x00", "51/stat": "51 (bash) S 50" + strings.Repeat(" 0", 48),
		}))
		return Env(Getenv("SLURM_TASK_PID=51")).FindPlace(procfs, ofCgroup)
	}
	Equal(t, "without cgroups", find("slurmstepd: [9.batch]", Place{}), Place{"9", "batch"})
	Equal(t, "under a SLUID", find("slurmstepd: [10.0+1]", Place{Step: "0"}), Place{"10", "0"})
	Equal(t, "against the cgroup", find("slurmstepd: [10.0]", Place{Step: "batch"}), Place{Step: "batch"})
	Equal(t, "another program", find("sshd: [9.batch]", Place{}), Place{})
}

func TestAnArraysFirstElementsAreKnownFromAList(t *testing.T) {
	// positions gives the elements their job ids in order, with others' jobs in between.
	positions := func(indexes []int, stride, idsApart int) (all []int) {
		for i, index := range indexes {
			id := 100 + (i+1)*idsApart
			if i == len(indexes)-1 {
				id = 100
			}
			task, _ := Env(Getenv(fmt.Sprintf("SLURM_JOB_ID=%d SLURM_ARRAY_JOB_ID=100 SLURM_ARRAY_TASK_ID=%d SLURM_ARRAY_TASK_MIN=%d "+
				"SLURM_ARRAY_TASK_MAX=%d SLURM_ARRAY_TASK_STEP=%d SLURM_ARRAY_TASK_COUNT=%d",
				id, index, indexes[0], indexes[len(indexes)-1], stride, len(indexes)))).ReadTask()
			all = append(all, task.ArrayPosition)
		}
		return all
	}
	Equal(t, "three", fmt.Sprint(positions([]int{3, 17, 42}, 1, 50)), "[0 1 2]")
	Equal(t, "a range", fmt.Sprint(positions([]int{10, 15, 20, 25, 30, 35}, 5, 50)), "[0 1 2 3 4 5]")
	Equal(t, "a long list", fmt.Sprint(positions([]int{3, 17, 42, 50, 61, 70, 99}, 1, 1)), "[0 1 2 3 4 5 6]")
	Equal(t, "the same on a busy cluster", fmt.Sprint(positions([]int{3, 17, 42, 50, 61, 70, 99}, 1, 50)), "[0 5 5 5 5 5 6]")
	Equal(t, "a range and one more", fmt.Sprint(positions([]int{0, 1, 2, 3, 4, 5, 1000}, 1, 50)), "[0 1 2 3 4 5 6]")
}

func TestALaunchersRanksDivideTheirTask(t *testing.T) {
	env := Env(Getenv(secondOfTwo + " SLURM_CPUS_ON_NODE=8 SLURM_CPUS_PER_TASK=4 SLURM_STEP_GPUS=0,1 SLURM_JOB_GPUS=0,1,2,3"))
	task, _ := env.ReadTask()
	worker := task.AsRank(launcher.Rank{Launcher: launcher.Torchrun, Rank: 3, Ranks: 4, LocalRank: 1, LocalRanks: 2, Nodes: 2})
	Equal(t, "a torchrun in each task", whoIs(worker), "0 3/4 3/4 on n1")
	grant := env.ReadGrant(worker)
	Equal(t, "its grant", fmt.Sprint(grant.Tasks, grant.CPUs, grant.CPUsPerTask), "4 8 0")

	batch, _ := env.ReadTaskAt(Place{"9", "batch"})
	rank := batch.AsRank(launcher.Rank{Launcher: launcher.MPI, Launch: 0x3fa2, Rank: 1, Ranks: 4, LocalRank: 1, LocalRanks: 2})
	Equal(t, "mpirun in a batch script", whoIs(rank), "mpirun-3fa2 1/4 1/2 on n1")
	Equal(t, "its nodes", fmt.Sprint(env.StepNodes(rank)), "[n1 n2]")
	gpus, err := env.TaskGPUs(rank)
	Must(t, err)
	Equal(t, "its GPUs are the batch step's", gpus.Count, 4)
}
