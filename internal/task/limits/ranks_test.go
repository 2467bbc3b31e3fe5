package limits

import (
	"testing"

	"github.com/gpuwrap/gpuwrap/internal/system/cgroup"
	"github.com/gpuwrap/gpuwrap/internal/system/launcher"
	"github.com/gpuwrap/gpuwrap/internal/system/slurm"
	. "github.com/gpuwrap/gpuwrap/test/expect"
)

func TestPyxisLocalRankGivesWayOnlyWhereItIsWrong(t *testing.T) {
	const (
		third = step + "SLURM_LOCALID=2 SLURM_GPUS_ON_NODE=4 "
		image = "PYTORCH_VERSION=2.5 "
	)
	for _, c := range []struct{ name, variables, want string }{
		{"with a GPU of its own", third + image + "SLURM_STEP_GPUS=2 LOCAL_RANK=2", "0"},
		{"with all four in sight", third + image + "SLURM_STEP_GPUS=0-3 LOCAL_RANK=2", "2"},
		{"the user's, in such an image", third + image + "SLURM_STEP_GPUS=2 LOCAL_RANK=1", "1"},
		{"the user's, in another", third + "SLURM_STEP_GPUS=2 LOCAL_RANK=2", "2"},
	} {
		Equal(t, c.name, planFor(c.variables, 64, EnvOptions{Distributed: true}).Env.Get("LOCAL_RANK"), c.want)
	}
	plain := planFor(third+image+"SLURM_STEP_GPUS=2 LOCAL_RANK=2", 64, EnvOptions{})
	Equal(t, "without --torch-distributed", plain.Env.Get("LOCAL_RANK"), "2")
}

func TestMPIRanksDoNotKeepWhatPyxisGaveMpirun(t *testing.T) {
	env := planFor(step+"SLURM_STEP_NUM_TASKS=1 SLURM_PROCID=0 PYTORCH_VERSION=2.5 RANK=0 WORLD_SIZE=1 LOCAL_RANK=0 "+
		"PMI_RANK=1 PMI_SIZE=2 MPI_LOCALRANKID=1 MPI_LOCALNRANKS=2", 64, EnvOptions{Distributed: true}).Env
	Equal(t, "the rank", env.Get("RANK")+"/"+env.Get("WORLD_SIZE")+" "+env.Get("LOCAL_RANK"), "1/2 1")
}

func TestRanksDivideWhatTheirLauncherHas(t *testing.T) {
	rank := slurm.Task{Step: "0", Tasks: 1, NodeTasks: 1}.AsRank(launcher.Rank{Launcher: launcher.MPI, Ranks: 4, LocalRanks: 4})
	onTask := cgroup.MemoryLimit{Group: cgroup.Group{Path: "/job_1/step_0/task_0"}, Bytes: 4000}
	kernel := Kernel{AffinityCPUs: 64, NodeCPUs: 64, MemoryLimits: []cgroup.MemoryLimit{onTask}}
	share := kernel.Share(amongRanks(slurm.Grant{}, rank, kernel))
	Equal(t, "CPUs outside Slurm", share.CPUs, Figure{16, "the CPUs of mpirun, shared by 4 tasks"})
	Equal(t, "memory under a limit on the task", share.Memory.Value, 1000)
	Equal(t, "CPUs of a grant", kernel.Share(amongRanks(slurm.Grant{CPUs: 8}, rank, kernel)).CPUs.Value, 2)
}

func TestALimitOnAJobIsSlurmsUnderItsSLUIDToo(t *testing.T) {
	onJob := cgroup.MemoryLimit{Group: cgroup.Group{Path: "/slurmstepd.scope/sEKNKTV3WPV500"}, Bytes: 4000}
	kernel := Kernel{MemoryLimits: []cgroup.MemoryLimit{onJob}}
	Equal(t, "memory", kernel.Share(slurm.Grant{Memory: 100, MemorySource: "SLURM_MEM_PER_NODE"}).Memory.Value, 4000)
}
