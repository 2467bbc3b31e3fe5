package tracer

import (
	"os"
	"slices"
	"strconv"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/base/environ"
	"github.com/gpuwrap/gpuwrap/internal/stored/job"
	"github.com/gpuwrap/gpuwrap/internal/system/cgroup"
	"github.com/gpuwrap/gpuwrap/internal/system/proc"
	"github.com/gpuwrap/gpuwrap/internal/task/child"
	"github.com/gpuwrap/gpuwrap/internal/task/nsys"
)

// Node is the machine, with its clock.
type Node interface {
	Now() time.Time
	Sleep(time.Duration)
	// FreeDisk is the room for the session's files.
	FreeDisk() int64
	// Headroom is the room under the job's memory limits.
	Headroom() (bytes int64, known bool)
	// MemoryLimit is the tightest of those as they are now, or 0 if that is unknown.
	MemoryLimit() int64
	// Sessions counts the tasks on the node that run nsys.
	Sessions() int
	IsAlive(pid int) bool
	// Describe returns the workload's processes among these.
	Describe(pids []int) []job.GPUProcess
}

// Host is the real Node.
type Host struct {
	Family     *child.Family
	SessionDir nsys.SessionDir
	Memory     []cgroup.MemoryLimit
	// Tasks is how many the step has on this node.
	Tasks int
	Disk  func() int64
	// GivesWay leaves what runs under another gpuwrap to that one.
	GivesWay bool
}

// Now is the wall clock.
func (Host) Now() time.Time { return time.Now() }

// Sleep really sleeps.
func (Host) Sleep(length time.Duration) { time.Sleep(length) }

// FreeDisk asks Disk.
func (h Host) FreeDisk() int64 { return h.Disk() }

// Headroom reads the cgroups.
func (h Host) Headroom() (int64, bool) { return cgroup.Headroom(h.currentLimits()) }

// MemoryLimit reads the cgroups.
func (h Host) MemoryLimit() int64 { return cgroup.Tightest(h.currentLimits()).Bytes }

// currentLimits reads them again, since Slurm can lower them while a job runs. The first of Memory is the innermost.
func (h Host) currentLimits() []cgroup.MemoryLimit {
	if len(h.Memory) == 0 {
		return nil
	}
	if limits := h.Memory[0].Group.MemoryLimits(); len(limits) > 0 {
		return limits
	}
	return h.Memory
}

// Sessions counts placeholders, and so includes the sessions of other steps and jobs.
func (h Host) Sessions() int {
	placeholders := slices.DeleteFunc(proc.Host.All(), func(pid int) bool { return proc.Host.Name(pid) != child.PlaceholderName })
	return max(len(placeholders), h.Tasks)
}

// IsAlive asks /proc.
func (Host) IsAlive(pid int) bool { return proc.Host.IsRunning(pid) }

// Describe also finds what would keep nsys from seeing each process.
func (h Host) Describe(pids []int) (described []job.GPUProcess) {
	living, _ := h.Family.Workload()
	if h.GivesWay {
		living = child.OutsideWrappers(living)
	}
	for _, stat := range living {
		if !slices.Contains(pids, stat.PID) {
			continue
		}
		variables, err := proc.Host.Environ(stat.PID)
		env := environ.List(variables)
		process := job.GPUProcess{PID: stat.PID, Name: stat.Name}
		if rank, err := strconv.Atoi(env.Get("RANK")); err == nil {
			process.Rank = &rank
		}
		if err == nil {
			process.Obstacle = h.obstacle(stat, env)
		}
		described = append(described, process)
	}
	return described
}

// obstacle judges by a process's environment and namespaces why it is not traced, if it is not.
func (h Host) obstacle(stat proc.Stat, env environ.List) job.Cause {
	differs := func(namespace string) bool {
		return proc.Host.Namespace(stat.PID, namespace) != proc.Host.Namespace(os.Getpid(), namespace)
	}
	library := nsys.CUDALibrary(env)
	ours := nsys.SessionDirOf(env) == h.SessionDir
	seesSession := ours && proc.Host.Sees(stat.PID, library) && proc.Host.Sees(stat.PID, string(h.SessionDir))
	switch {
	case !ours && library != "":
		return job.CauseOtherProfiler
	case differs("pid") || differs("net") || differs("mnt") && !seesSession:
		return job.CauseContainer
	case !ours || library == "":
		return job.CauseNotInjected
	case stat.Forked:
		return job.CauseForkedWorker
	}
	return ""
}
