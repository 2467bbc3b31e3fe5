package nodesampler

import (
	"cmp"
	"path/filepath"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/node/tally"
	"github.com/gpuwrap/gpuwrap/internal/node/upkeep"
	"github.com/gpuwrap/gpuwrap/internal/stored/job"
	"github.com/gpuwrap/gpuwrap/internal/stored/series"
	"github.com/gpuwrap/gpuwrap/internal/system/cgroup"
	"github.com/gpuwrap/gpuwrap/internal/system/proc"
	"github.com/gpuwrap/gpuwrap/internal/system/slurm"
)

const (
	// A job is looked at in each tick while it is young. After that, a look that
	// was dear is followed by a pause of costFactor times its cost, up to longestPause.
	youngFor     = 30 * time.Second
	costFactor   = 8000
	longestPause = 10 * time.Second
	// limitEvery is how often the memory limit is read. Slurm seldom changes it.
	limitEvery = time.Minute
	// searchesPerStep allows for a step whose task is slow to enter the job's groups.
	searchesPerStep = 5
)

// hostWatch follows a job's CPU time and memory. It takes each from the job's
// cgroup, and from the processes below its slurmstepds where Slurm makes none.
type hostWatch struct {
	manifest job.Manifest
	sums     *tally.Host
	proc     proc.FS
	conf     slurm.Conf
	// daemons holds the slurmstepd of each running step, by its socket.
	daemons     map[string]int
	cpuGroup    cgroup.Group
	memoryGroup cgroup.Group
	nextLook    time.Time
	nextLimitAt time.Time
	// groupSearches is how many more looks try to find the groups.
	groupSearches int
	// held is the latest sample of the memory.
	held cgroup.Holdings
}

func newHostWatch(node upkeep.Node, manifest job.Manifest, sums *tally.Host) *hostWatch {
	conf := slurm.Env(func(string) string { return manifest.SlurmConf }).FindConf()
	return &hostWatch{manifest: manifest, sums: sums, proc: node.Proc, conf: conf}
}

// look adds to the sums, and to usage unless that is nil.
func (h *hostWatch) look(now time.Time, usage *series.Journal) {
	if now.Before(h.nextLook) {
		return
	}
	before := *h.sums
	began := time.Now()
	h.measure(now)
	if now.Sub(h.manifest.StartedAt) > youngFor {
		h.nextLook = now.Add(min(time.Since(began)*costFactor, longestPause))
	}
	if usage == nil || !h.sums.MemoryAt.Equal(now) {
		return
	}
	values := map[job.Metric]float64{job.Memory: float64(h.held.Total()), job.SharedMemory: float64(h.held.Shared)}
	if measured := h.sums.Measured - before.Measured; measured > 0 {
		values[job.CPUCores] = (h.sums.CPU - before.CPU).Seconds() / measured.Seconds()
	}
	usage.Add(series.Task, cmp.Or(before.MemoryAt, h.manifest.StartedAt), now, values)
}

func (h *hostWatch) measure(now time.Time) {
	hasCPU := h.readGroupCPU(now)
	hasMemory := h.readGroupMemory(now)
	if hasCPU && hasMemory {
		return
	}
	stepsAreKnown := h.findDaemons()
	if h.groupSearches > 0 {
		h.groupSearches--
		h.findGroups()
	}
	hasCPU = hasCPU || h.readGroupCPU(now)
	hasMemory = hasMemory || h.readGroupMemory(now)
	// Between two steps a job uses nothing, but one that has never been seen may have used anything.
	isBetweenSteps := stepsAreKnown && !h.sums.CPUAt.IsZero()
	if hasCPU && hasMemory || len(h.daemons) == 0 && !isBetweenSteps {
		return
	}
	counters, held := h.readProcesses()
	if !hasCPU {
		h.sums.AddStepsCPU(counters, h.manifest.StartedAt, now)
	}
	if !hasMemory {
		h.noteMemory(held, now)
	}
}

func (h *hostWatch) readGroupCPU(now time.Time) bool {
	counter, known := h.cpuGroup.CPUTime()
	if known {
		h.sums.AddGroupCPU(h.cpuGroup.ID(), counter, h.manifest.StartedAt, now)
	}
	return known
}

func (h *hostWatch) readGroupMemory(now time.Time) bool {
	held, known := h.memoryGroup.Holdings()
	if !known {
		return false
	}
	h.noteMemory(held, now)
	if now.After(h.nextLimitAt) {
		h.readLimit(now)
	}
	return true
}

func (h *hostWatch) noteMemory(held cgroup.Holdings, now time.Time) {
	h.held = held
	h.sums.AddMemory(held, h.manifest.StartedAt, now)
}

// readLimit leaves out the limits above the job's group, which are the node's.
func (h *hostWatch) readLimit(now time.Time) {
	for _, limit := range h.memoryGroup.MemoryLimits() {
		if limit.Group == h.memoryGroup && (h.sums.MemoryLimit == nil || limit.Bytes > *h.sums.MemoryLimit) {
			h.sums.MemoryLimit = &limit.Bytes
			h.sums.MemoryCgroup = limit.Group.Path
		}
	}
	// Slurm makes the group first, and limits it a moment later.
	if h.sums.MemoryLimit != nil || now.Sub(h.manifest.StartedAt) > youngFor {
		h.nextLimitAt = now.Add(limitEvery)
	}
}

// findDaemons connects to each step just once. It reports whether a step that it has not found is known not to run.
func (h *hostWatch) findDaemons() bool {
	steps := h.conf.Steps(h.manifest.Node)
	daemons := map[string]int{}
	for _, socket := range steps.Sockets(h.manifest.Job) {
		pid, isKnown := h.daemons[socket]
		if !isKnown {
			pid = slurm.DaemonAt(socket)
		}
		if pid == 0 || !h.proc.IsRunning(pid) {
			continue
		}
		daemons[socket] = pid
		if !isKnown {
			h.groupSearches = searchesPerStep
		}
	}
	h.daemons = daemons
	return steps.Known
}

// findGroups asks each step's first task too, since on v1 a slurmstepd stays outside the job's groups.
func (h *hostWatch) findGroups() {
	for _, daemon := range h.daemons {
		children := h.proc.Children(daemon)
		for _, pid := range append(children[:min(len(children), 1)], daemon) {
			groups, err := cgroup.Of(filepath.Dir(string(h.proc)), pid)
			if err == nil {
				h.takeIfJobs(groups.Accounting, &h.cpuGroup)
				h.takeIfJobs(groups.Memory, &h.memoryGroup)
			}
		}
	}
}

func (h *hostWatch) takeIfJobs(group cgroup.Group, kept *cgroup.Group) {
	place := group.SlurmPlace()
	if place.MayBeIn(h.manifest.Job) {
		group.Path = place.JobPath
		*kept = group
	}
}

// readProcesses counts a page that forks share once for each, as finding out more could hold up the job.
func (h *hostWatch) readProcesses() (counters map[string]time.Duration, held cgroup.Holdings) {
	counters = map[string]time.Duration{}
	for socket, daemon := range h.daemons {
		// The daemon's time includes that of the tasks that have ended.
		own, _ := h.proc.Stat(daemon)
		counters[socket] = own.CPU
		for _, process := range h.proc.Descendants(daemon, nil) {
			counters[socket] += process.CPU
			memory := h.proc.Memory(process.PID)
			held.Anonymous += memory.Anonymous
			held.Shared = max(held.Shared, memory.Shared)
		}
	}
	return counters, held
}
