// Package launcher finds out whether mpirun or torchrun has started a process, and as which rank.
package launcher

import (
	"cmp"
	"fmt"
	"hash/fnv"
	"os"
	"slices"
	"strconv"

	"github.com/gpuwrap/gpuwrap/internal/base/environ"
	"github.com/gpuwrap/gpuwrap/internal/system/proc"
)

// The launchers, as users call them.
const (
	MPI      = "mpirun"
	Torchrun = "torchrun"
)

const (
	// maxRanks bounds a count that comes from the environment.
	maxRanks = 1 << 20
	// maxAncestors ends a walk through a /proc that changes meanwhile.
	maxAncestors = 64
)

// Rank is a process's place among those that a launcher has started.
type Rank struct {
	Launcher string
	// Launch is the same for all ranks of one command, and almost never for those of two.
	Launch uint32
	// Rank is one of Ranks, and LocalRank one of the LocalRanks on this node.
	Rank, Ranks, LocalRank, LocalRanks int
	// IsCountGuessed means that nothing has said how many there are, so Ranks may leave out other nodes'.
	IsCountGuessed bool
	// Nodes is how many the ranks are spread over, or 0 where the launcher does not say.
	Nodes int
	// PID is the launcher's process on this node, or 0 where that cannot be seen.
	PID int
}

// dialect names the variables of one family of launchers. In each list, the first that is set counts.
type dialect struct {
	launcher string
	// sign is set by these launchers alone.
	sign                                      string
	rank, ranks, localRank, localRanks, nodes []string
	// launch lists those whose values, together, tell one command's ranks from another's.
	launch []string
}

// Open MPI also sets PMIx's variables, so it comes before that.
var dialects = []dialect{
	{
		launcher: Torchrun, sign: "TORCHELASTIC_RUN_ID",
		rank: []string{"RANK"}, ranks: []string{"WORLD_SIZE"}, nodes: []string{"GROUP_WORLD_SIZE"},
		localRank: []string{"LOCAL_RANK"}, localRanks: []string{"LOCAL_WORLD_SIZE"},
		launch: []string{"TORCHELASTIC_RUN_ID", "MASTER_PORT"},
	},
	{
		launcher: MPI, sign: "OMPI_COMM_WORLD_RANK",
		rank: []string{"OMPI_COMM_WORLD_RANK"}, ranks: []string{"OMPI_COMM_WORLD_SIZE"},
		localRank: []string{"OMPI_COMM_WORLD_LOCAL_RANK"}, localRanks: []string{"OMPI_COMM_WORLD_LOCAL_SIZE"},
		launch: []string{"PMIX_NAMESPACE", "OMPI_MCA_ess_base_jobid"},
	},
	// Hydra, which starts the ranks of MPICH, MVAPICH and Intel MPI.
	{
		launcher: MPI, sign: "PMI_RANK",
		rank: []string{"PMI_RANK"}, ranks: []string{"PMI_SIZE"},
		localRank: []string{"MPI_LOCALRANKID", "PMI_LOCAL_RANK"}, localRanks: []string{"MPI_LOCALNRANKS", "PMI_LOCAL_SIZE"},
		launch: []string{"I_MPI_HYDRA_UUID", "PMI_JOBID"},
	},
	// PMIx itself puts no counts into the environment, though some of its launchers do.
	{
		launcher: MPI, sign: "PMIX_RANK",
		rank: []string{"PMIX_RANK"}, ranks: []string{"PMIX_SIZE", "OMPI_WORLD_SIZE", "WORLD_SIZE"},
		localRank: []string{"PMIX_LOCAL_RANK"}, localRanks: []string{"PMIX_LOCAL_SIZE", "OMPI_WORLD_LOCAL_SIZE"},
		launch: []string{"PMIX_NAMESPACE"},
	},
}

// daemons are the programs that start MPI's ranks on a node.
var daemons = []string{"mpirun", "orterun", "orted", "prterun", "prted", "prte", "hydra_pmi_proxy"}

// Find returns the rank that the nearest launcher above a process has given it. env is the process's own.
//
// A job inherits the variables of whatever submitted it, and srun sets some of MPI's too.
// So they count only if something inside the process's Slurm task has set them.
func Find(procfs proc.FS, pid int, env environ.List) (rank Rank, found bool) {
	var nearest dialect
	least := maxAncestors
	for _, d := range dialects {
		candidate, speaks := d.read(env)
		if !speaks {
			continue
		}
		launcherPID, distance, isInside := d.findSetter(procfs, pid, env)
		// Unless MPI's own daemon has set them, the same numbers as Slurm's are srun's, or a script's copies of those.
		isOfSrun := !slices.Contains(daemons, procfs.Name(launcherPID)) && d.launcher == MPI && candidate.agreesWithSlurm(env)
		if isInside && !isOfSrun && distance < least {
			least = distance
			nearest = d
			rank = candidate
			rank.PID = launcherPID
		}
	}
	if least == maxAncestors {
		return Rank{}, false
	}
	return nearest.complete(rank, procfs, env), true
}

func (r Rank) agreesWithSlurm(env environ.List) bool {
	tasks := env.Get("SLURM_STEP_NUM_TASKS")
	sameCount := r.Ranks == 0 && tasks != "" || strconv.Itoa(r.Ranks) == tasks
	return sameCount && strconv.Itoa(r.Rank) == env.Get("SLURM_PROCID")
}

// HasInherited reports whether env holds the ranks of a torchrun that ran outside the process's Slurm task.
func HasInherited(procfs proc.FS, pid int, env environ.List) bool {
	torchrun := dialects[0]
	if _, speaks := torchrun.read(env); !speaks {
		return false
	}
	_, _, isInside := torchrun.findSetter(procfs, pid, env)
	return !isInside
}

func number(env environ.List, names []string) (int, bool) {
	for _, name := range names {
		if n, err := strconv.ParseUint(env.Get(name), 10, 32); err == nil && n < maxRanks {
			return int(n), true
		}
	}
	return 0, false
}

// read leaves a count that is not given at 0.
func (d dialect) read(env environ.List) (Rank, bool) {
	if env.Get(d.sign) == "" {
		return Rank{}, false
	}
	r := Rank{Launcher: d.launcher}
	var hasRank bool
	r.Rank, hasRank = number(env, d.rank)
	r.Ranks, _ = number(env, d.ranks)
	r.LocalRank, _ = number(env, d.localRank)
	r.LocalRanks, _ = number(env, d.localRanks)
	r.Nodes, _ = number(env, d.nodes)
	return r, hasRank
}

// identity is what the launcher has set to say who a process is.
func (d dialect) identity(env environ.List) (values []string) {
	for _, name := range slices.Concat([]string{d.sign}, d.rank, d.ranks, d.launch) {
		values = append(values, env.Get(name))
	}
	return values
}

// findSetter walks up to the first process that does not have the same variables, and so has set them.
// isInside is false if the walk leaves the Slurm task first. setter is 0 if the walk cannot go on, as in a container.
func (d dialect) findSetter(procfs proc.FS, pid int, env environ.List) (setter, distance int, isInside bool) {
	own := d.identity(env)
	for distance := range maxAncestors {
		stat, err := procfs.Stat(pid)
		name := procfs.Name(stat.Parent)
		if name == "slurmstepd" || strconv.Itoa(pid) == env.Get("SLURM_TASK_PID") {
			return 0, distance, false
		}
		above, unread := procfs.Environ(stat.Parent)
		if err != nil || unread != nil {
			return 0, distance, true
		}
		if slices.Contains(daemons, name) && d.launcher == MPI || !slices.Equal(d.identity(above), own) {
			return stat.Parent, distance, true
		}
		pid = stat.Parent
	}
	return 0, maxAncestors, false
}

// complete names the launch, and leaves each count above the rank's own number, whatever the variables say.
func (d dialect) complete(r Rank, procfs proc.FS, env environ.List) Rank {
	digest := fnv.New32a()
	_, _ = fmt.Fprint(digest, cmp.Or(d.launchName(env), hydraAddress(procfs.Arguments(r.PID))))
	// torchrun's variables are the same each time, unless it is told otherwise.
	if r.Ranks > 0 && r.Ranks == r.LocalRanks {
		host, _ := os.Hostname()
		_, _ = fmt.Fprint(digest, host, r.PID)
	}
	r.Launch = digest.Sum32()
	r.IsCountGuessed = r.Ranks == 0
	if r.LocalRanks == 0 && r.PID > 0 {
		r = d.withCensus(r, procfs, env)
	}
	r.LocalRanks = max(r.LocalRanks, r.LocalRank+1)
	r.Ranks = max(r.Ranks, r.Rank+1, r.LocalRanks)
	return r
}

func (d dialect) launchName(env environ.List) (name string) {
	for _, variable := range d.launch {
		name += env.Get(variable)
	}
	return name
}

// hydraAddress is where mpiexec listens. MPICH tells that to its proxy on each node, and nothing like it to the ranks.
func hydraAddress(proxyArgs []string) string {
	if at := slices.Index(proxyArgs, "--control-port"); at >= 0 && at+1 < len(proxyArgs) {
		return proxyArgs[at+1]
	}
	return ""
}
