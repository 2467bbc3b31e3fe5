package launcher

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/gpuwrap/gpuwrap/internal/system/proc"
	. "github.com/gpuwrap/gpuwrap/test/expect"
)

// The variables are those that Open MPI 5.0, MPICH and PyTorch 2.13 were seen to set.
const (
	openMPI  = "OMPI_COMM_WORLD_RANK=3 OMPI_COMM_WORLD_SIZE=4 OMPI_COMM_WORLD_LOCAL_RANK=1 OMPI_COMM_WORLD_LOCAL_SIZE=2 PMIX_RANK=3 PMIX_NAMESPACE=prterun-n1-584@1"
	mpich    = "PMI_RANK=3 PMI_SIZE=4 MPI_LOCALRANKID=1 MPI_LOCALNRANKS=2"
	torchrun = "TORCHELASTIC_RUN_ID=none RANK=5 WORLD_SIZE=8 LOCAL_RANK=1 LOCAL_WORLD_SIZE=4 GROUP_WORLD_SIZE=2 MASTER_PORT=29500"
)

// process has a command line and variables, each separated by spaces.
type process struct{ command, variables string }

func addProcess(files map[string]string, pid, parent int, p process) {
	name, _, _ := strings.Cut(p.command, " ")
	files[fmt.Sprint(pid, "/stat")] = fmt.Sprintf("%d (%s) S %d%s", pid, name, parent, strings.Repeat(" 0", 48))
	files[fmt.Sprint(pid, "/comm")] = name + "\n"
	files[fmt.Sprint(pid, "/cmdline")] = strings.ReplaceAll(p.command, " ", "\x00") + "\x00"
	files[fmt.Sprint(pid, "/environ")] = strings.ReplaceAll(p.variables, " ", "\x00")
}

// lineage makes each process the child of the one before, with ids from 100. It returns the last one's id and variables.
func lineage(t *testing.T, processes ...process) (proc.FS, int, []string) {
	files := map[string]string{}
	for i, p := range processes {
		addProcess(files, 100+i, 99+i, p)
	}
	last := len(processes) - 1
	return proc.FS(Tree(t, files)), 100 + last, strings.Fields(processes[last].variables)
}

func TestTheNearestLauncherInsideTheTaskSaysWhoIsWho(t *testing.T) {
	stepd := process{"slurmstepd", ""}
	script := process{"bash", ""}
	const srunsOwn = "PMI_RANK=1 PMI_SIZE=2 SLURM_PROCID=1 SLURM_STEP_NUM_TASKS=2"
	for name, c := range map[string]struct {
		processes []process
		want      string
	}{
		"Open MPI":        {[]process{stepd, {"prted", ""}, {"gpuwrap", openMPI}}, "mpirun 3/4 1/2 by 101"},
		"behind a script": {[]process{stepd, {"prted", ""}, {"sh", openMPI}, {"gpuwrap", openMPI}}, "mpirun 3/4 1/2 by 101"},
		"MPICH":           {[]process{stepd, {"hydra_pmi_proxy", ""}, {"gpuwrap", mpich}}, "mpirun 3/4 1/2 by 101"},
		"torchrun":        {[]process{stepd, script, {"pt_elastic", ""}, {"gpuwrap", torchrun}}, "torchrun 5/8 1/4 by 102"},
		"torchrun under mpirun": {
			[]process{{"prted", ""}, {"pt_elastic", openMPI}, {"gpuwrap", openMPI + " " + torchrun}}, "torchrun 5/8 1/4 by 101",
		},
		"mpirun under torchrun": {
			[]process{{"pt_elastic", ""}, {"prterun", torchrun}, {"gpuwrap", openMPI + " " + torchrun}}, "mpirun 3/4 1/2 by 101",
		},
		"the same numbers as the submitter's": {
			[]process{stepd, {"bash", mpich}, {"hydra_pmi_proxy", mpich}, {"gpuwrap", mpich}}, "mpirun 3/4 1/2 by 102",
		},
		"in a container that hides the launcher": {[]process{{"gpuwrap", openMPI}}, "mpirun 3/4 1/2 by 0"},
		"counts that are too small": {
			[]process{{"prted", ""}, {"gpuwrap", "PMI_RANK=3 PMI_SIZE=1 MPI_LOCALRANKID=2 MPI_LOCALNRANKS=1"}}, "mpirun 3/4 2/3 by 100",
		},
		"inherited from the submitter": {[]process{stepd, {"bash", openMPI}, {"gpuwrap", openMPI}}, "none"},
		"inherited, with the daemon hidden": {
			[]process{{"bash", openMPI + " SLURM_TASK_PID=100"}, {"gpuwrap", openMPI + " SLURM_TASK_PID=100"}}, "none",
		},
		"srun's own":                {[]process{stepd, {"gpuwrap", srunsOwn}}, "none"},
		"srun's own in a container": {[]process{{"gpuwrap", srunsOwn}}, "none"},
		"a script's copies of srun's": {
			[]process{stepd, script, {"gpuwrap", openMPI + " SLURM_PROCID=3 SLURM_STEP_NUM_TASKS=4"}}, "none",
		},
		"a user's RANK":            {[]process{script, {"gpuwrap", "RANK=1 WORLD_SIZE=2"}}, "none"},
		"a rank that is no number": {[]process{script, {"gpuwrap", "PMI_RANK=-1"}}, "none"},
	} {
		got := "none"
		if r, found := Find(lineage(t, c.processes...)); found {
			got = fmt.Sprintf("%s %d/%d %d/%d by %d", r.Launcher, r.Rank, r.Ranks, r.LocalRank, r.LocalRanks, r.PID)
		}
		Equal(t, name, got, c.want)
	}
	Equal(t, "torchrun's, inherited", HasInherited(lineage(t, stepd, process{"bash", torchrun}, process{"gpuwrap", torchrun})), true)
	Equal(t, "torchrun's, set here", HasInherited(lineage(t, stepd, process{"pt_elastic", ""}, process{"gpuwrap", torchrun})), false)
}

func TestRanksOfOneCommandAgreeOnTheirLaunch(t *testing.T) {
	launchOf := func(processes ...process) uint32 {
		rank, _ := Find(lineage(t, processes...))
		return rank.Launch
	}
	first := launchOf(process{"hydra_pmi_proxy --control-port n1:4001 --proxy-id 0", ""}, process{"gpuwrap", mpich})
	onOtherNode := launchOf(process{"slurmstepd", ""}, process{"hydra_pmi_proxy --control-port n1:4001 --proxy-id 1", ""}, process{"gpuwrap", mpich})
	next := launchOf(process{"hydra_pmi_proxy --control-port n1:4002 --proxy-id 0", ""}, process{"gpuwrap", mpich})
	Equal(t, "on another node", onOtherNode, first)
	Equal(t, "the next mpirun has the same", next == first, false)

	alone := process{"gpuwrap", "TORCHELASTIC_RUN_ID=none RANK=0 WORLD_SIZE=2 LOCAL_RANK=0 LOCAL_WORLD_SIZE=2"}
	launcher := process{"pt_elastic", ""}
	Equal(t, "the next torchrun has the same", launchOf(launcher, alone) == launchOf(process{"bash", ""}, launcher, alone), false)
}

func TestRanksAreCountedWhereOnlyTheirNumberIsGiven(t *testing.T) {
	files := map[string]string{}
	addProcess(files, 100, 1, process{"prte", ""})
	for i, variables := range []string{"PMIX_RANK=5 PMIX_NAMESPACE=a", "PMIX_RANK=4 PMIX_NAMESPACE=a", "PMIX_RANK=6 PMIX_NAMESPACE=a", "PMIX_RANK=0 PMIX_NAMESPACE=b"} {
		addProcess(files, 101+i, 100, process{"gpuwrap", variables})
	}
	r, _ := Find(proc.FS(Tree(t, files)), 101, []string{"PMIX_RANK=5", "PMIX_NAMESPACE=a"})
	Equal(t, "the rank", fmt.Sprintf("%d/%d %d/%d", r.Rank, r.Ranks, r.LocalRank, r.LocalRanks), "5/7 1/3")
}

func TestDroppedDashesComeBack(t *testing.T) {
	for _, c := range []struct{ launcher, args, want string }{
		{"torchrun --no-python gpuwrap -- python a.py", "gpuwrap python a.py", "gpuwrap -- python a.py"},
		{"torchrun --no-python gpuwrap -- env", "/usr/bin/gpuwrap env", "/usr/bin/gpuwrap -- env"},
		{"torchrun --no-python gpuwrap -q -- a -- b", "gpuwrap -q a -- b", "gpuwrap -q -- a -- b"},
		{"torchrun --no-python gpuwrap -q -- a", "gpuwrap -q -- a", "gpuwrap -q -- a"},
		{"torchrun --no-python gpuwrap env", "gpuwrap env", "gpuwrap env"},
		{"watch -n 1 -- ls", "gpuwrap ls", "gpuwrap ls"},
		// An outer gpuwrap has dropped nothing from its workload.
		{"srun gpuwrap -- gpuwrap ls", "gpuwrap ls", "gpuwrap ls"},
		{"", "gpuwrap ls", "gpuwrap ls"},
	} {
		Equal(t, c.launcher, strings.Join(RestoreDashes(strings.Fields(c.args), strings.Fields(c.launcher)), " "), c.want)
	}
}

func TestAnyCommandLineSurvivesTheLossOfItsDashes(t *testing.T) {
	random := rand.New(rand.NewPCG(15, 1))
	words := func(choices ...string) (picked []string) {
		for range random.IntN(4) {
			picked = append(picked, choices[random.IntN(len(choices))])
		}
		return picked
	}
	for range Rounds(2000) {
		flags := append([]string{"gpuwrap"}, words("-q", "--tasks", "1")...)
		workload := words("ls", "--", "gpuwrap", "")
		typed := slices.Concat(flags, []string{"--"}, workload)
		launcher := slices.Concat([]string{"torchrun"}, words("--no-python", "--", "gpuwrap"), typed)
		if got := RestoreDashes(slices.Concat(flags, workload), launcher); !slices.Equal(got, typed) {
			t.Fatalf("under %q, the command line is %q", launcher, got)
		}
	}
}
