package job

import (
	"fmt"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/base/text"
)

// Names inside a job's archive.
const (
	RunsDir        = "runs"             // one directory for each Run
	RunFile        = "run.json"         // the Run itself
	SeriesFile     = "usage.jsonl"      // its usage over time
	StacksFile     = "stacks.jsonl"     // its stacks over time
	LastStacksFile = "last-stacks.json" // the last that was seen of each process
)

// WholeJob is the Step of a run that is ByNode.
const WholeJob = "job"

// The bounds of the time between two rewrites of a living run's record in the archive.
const (
	DefaultHeartbeat = 15 * time.Second
	MaxHeartbeat     = 10 * time.Minute
)

// Run records one invocation of the wrapper. It holds neither the workload's
// environment nor its arguments, since both may carry secrets.
type Run struct {
	Format int `json:"format"`
	// Manifest is the Prolog's, or the wrapper's own where there are no hooks.
	Manifest  Manifest `json:"manifest"`
	JobName   string   `json:"job_name,omitempty"`
	ArrayJob  string   `json:"array_job,omitempty"`
	ArrayTask string   `json:"array_task,omitempty"`
	Step      string   `json:"step"`
	Task      int      `json:"task"`
	Tasks     int      `json:"tasks"`
	// Component is the task's place in a heterogeneous job, whose first component's id is in the Manifest. It is 0 in any other job.
	Component int `json:"component,omitempty"`
	// SlurmStep is where a launcher's rank ran, if Step is the launcher's own, such as mpirun-3fa2.
	SlurmStep string `json:"slurm_step,omitempty"`
	// Array is nil outside an array, and in a record from before it was noted.
	Array *ArrayShape `json:"array,omitempty"`
	// Invocation tells apart runs that agree in everything above.
	Invocation string `json:"invocation"`
	// Program is the workload's name, and its script's if it runs one.
	Program string `json:"program"`
	// Label is the name that --label gave the run.
	Label string `json:"label,omitempty"`
	// Archive is the job's directory. The Epilog needs it, as it does not read the user's settings.
	Archive string `json:"archive"`
	// Container is nil unless the wrapper ran in one. Archive is then as the container saw it.
	Container *Container `json:"container,omitempty"`
	// Keep exempts its raw traces from the quota.
	Keep bool `json:"keep,omitempty"`
	// RawDir, if set, takes the run's raw traces in place of its directory in the Archive.
	// A reader looks there, but writes or deletes there only if its own settings name the same place.
	RawDir string `json:"raw_dir,omitempty"`
	// WorkDir is on the node, and holds what has not reached the archive.
	WorkDir string   `json:"work_dir,omitempty"`
	Wrapper Identity `json:"wrapper"`
	Limits  Limits   `json:"limits"`
	// Clock is nil where the kernel did not say.
	Clock *Clock `json:"clock,omitempty"`

	StartedAt time.Time `json:"started_at"`
	UpdatedAt time.Time `json:"updated_at"`
	// HeartbeatSeconds is how often the wrapper rewrites this record; 0 means DefaultHeartbeat.
	HeartbeatSeconds int `json:"heartbeat_seconds,omitempty"`

	Usage Usage `json:"usage"`
	// GPUUsage covers the GPUs that this task sampled for all that share them.
	GPUUsage []GPUUsage `json:"gpu_usage,omitempty"`
	// Exit is nil until the workload has ended.
	Exit *Exit `json:"exit,omitempty"`
	// Failures are the first few, in order of time.
	Failures []Failure `json:"failures,omitempty"`
	// Termination is nil unless the task was asked to end.
	Termination *Termination `json:"termination,omitempty"`
	// Hang is nil unless the task has stood still. It is replaced, and never changed in place.
	Hang *Hang `json:"hang,omitempty"`
	// Stacks is nil in a run that was too short to sample, or is from a release without stacks.
	Stacks *StackSampling `json:"stacks,omitempty"`
	// Finished is set in the wrapper's last write.
	Finished bool `json:"finished"`

	// ByNode means that no wrapper ran. The node's sampler has measured the whole job there, and Exit is the job's.
	ByNode bool `json:"by_node,omitempty"`

	// Plugin is nil under the wrapper word. It is replaced, and never changed in place.
	Plugin *Plugin `json:"plugin,omitempty"`
	// CalledSrun means that the workload was seen to start tasks with srun, and with no gpuwrap among its arguments.
	CalledSrun bool `json:"called_srun,omitempty"`

	// Untraced says why the run was not meant to be traced.
	Untraced string   `json:"untraced,omitempty"`
	Tracing  *Tracing `json:"tracing,omitempty"`
	Ray      *Ray     `json:"ray,omitempty"`
}

// Plugin is what is known of a run that Slurm's plugin has started.
type Plugin struct {
	// Mode is a value of --gpuwrap, or "on" for the option without one. Asked is false if it is only the site's default.
	Mode  string `json:"mode"`
	Asked bool   `json:"asked"`
	// OwnWork is how long the command has done anything but wait for an srun, or for a wrapper word inside it.
	OwnWork time.Duration `json:"own_work_ns"`
	// HasWaited means that it has been seen to wait so.
	HasWaited bool `json:"has_waited,omitempty"`
}

// SlightTime is how much of the run can go to other things, such as loading modules, before it counts as its work.
func (r *Run) SlightTime() time.Duration { return min(max(r.Elapsed()/20, time.Second), time.Minute) }

// OnlyWaits reports whether the plugin has started the run, and it has done next to nothing but wait for other runs.
func (r *Run) OnlyWaits() bool {
	return r.Plugin != nil && r.Plugin.HasWaited && r.Plugin.OwnWork < r.SlightTime()
}

// Container is what the Epilog needs to know of a wrapper that ran in one.
type Container struct {
	// Archive is the job's directory as the node sees it, or "" for the site's default.
	Archive string `json:"archive,omitempty"`
}

// ArchiveOnNode is the job's directory outside any container, or "" where the record names none.
func (r *Run) ArchiveOnNode() string {
	if r.Container != nil {
		return r.Container.Archive
	}
	return r.Archive
}

// ArrayShape says which elements an array has. Count is less than the rest implies if it was given as a list.
type ArrayShape struct {
	First  int `json:"first"`
	Last   int `json:"last"`
	Stride int `json:"stride"`
	Count  int `json:"count"`
}

// Ray is the node that a task started under --ray.
type Ray struct {
	// Address is the head's, as in RAY_ADDRESS, and IP is this node's.
	Address string `json:"address,omitempty"`
	IP      string `json:"ip,omitempty"`
	// Ports are this node's, by their use.
	Ports   map[string]int `json:"ports,omitempty"`
	TempDir string         `json:"temp_dir,omitempty"`
	// Failure says why the cluster did not start, or ended early.
	Failure string `json:"failure,omitempty"`
}

// Clock is how accurate the kernel believes the node's wall clock to be.
type Clock struct {
	Synchronized bool          `json:"synchronized"`
	MaxError     time.Duration `json:"max_error_ns"`
}

// Identity names one process. A pid alone would not, since pids are reused.
type Identity struct {
	PID        int    `json:"pid"`
	StartTicks uint64 `json:"start_ticks"`
	// Scope is the boot and process namespace in which PID means something.
	Scope string `json:"scope"`
}

// Limits is what a task may really use.
type Limits struct {
	// CPUs is the task's share: its affinity, cut down by any quota, or by
	// Slurm's grant where the task is not bound.
	CPUs      int      `json:"cpus"`
	CPUSource string   `json:"cpu_source,omitempty"`
	Affinity  string   `json:"affinity"`
	CPUQuota  *float64 `json:"cpu_quota,omitempty"`
	// MemoryBytes is the tightest limit up the cgroup tree, which other tasks
	// may share; nil where there is none. MemoryCgroup is the cgroup that has it,
	// and is empty for a grant of Slurm's that nothing enforces.
	MemoryBytes   *int64 `json:"memory_bytes,omitempty"`
	MemoryCgroup  string `json:"memory_cgroup,omitempty"`
	MemorySource  string `json:"memory_source,omitempty"`
	Cgroup        string `json:"cgroup,omitempty"`
	CgroupVersion string `json:"cgroup_version,omitempty"`
	GPUs          []GPU  `json:"gpus,omitempty"`
	// GPUNote says why the GPUs are unknown or lack their UUIDs.
	GPUNote string `json:"gpu_note,omitempty"`
	// EarlierMemoryBytes is the highest limit that the run had before MemoryBytes. It is 0 unless the limit was lowered.
	EarlierMemoryBytes int64 `json:"earlier_memory_bytes,omitempty"`
}

// HighestMemory is the most that the task was ever allowed, or nil.
func (l Limits) HighestMemory() *int64 {
	if l.MemoryBytes == nil {
		return nil
	}
	return new(max(*l.MemoryBytes, l.EarlierMemoryBytes))
}

// ChangeMemory notes a cgroup's new limit.
func (l *Limits) ChangeMemory(bytes int64, cgroup string) {
	highest := l.HighestMemory()
	l.EarlierMemoryBytes = 0
	if highest != nil && *highest > bytes {
		l.EarlierMemoryBytes = *highest
	}
	l.MemoryBytes = &bytes
	l.MemoryCgroup = cgroup
}

// Exit is how the workload ended.
type Exit struct {
	// Code is 128 plus the signal's number after a death by signal, as in a shell.
	Code   int       `json:"code"`
	Signal string    `json:"signal,omitempty"`
	At     time.Time `json:"at"`
}

// JobID is the name that users know the job by: 123, or 123_4 in an array.
func (r *Run) JobID() string {
	if r.ArrayJob != "" {
		return r.ArrayJob + "_" + r.ArrayTask
	}
	return r.Manifest.Job
}

// IsInStep takes the run's step by either of its names.
func (r *Run) IsInStep(step string) bool { return step == r.Step || step != "" && step == r.SlurmStep }

// DirName is the run's directory, unique within its job.
func (r *Run) DirName() string {
	return text.FileName(fmt.Sprintf("attempt%d-step%s-task%d-%s", r.Manifest.Attempt, r.Step, r.Task, r.Invocation))
}

// Elapsed is how long the workload ran, or had run when last heard of.
func (r *Run) Elapsed() time.Duration {
	if r.Exit != nil {
		return r.Exit.At.Sub(r.StartedAt)
	}
	return r.UpdatedAt.Sub(r.StartedAt)
}

// HeartbeatInterval is HeartbeatSeconds, kept within DefaultHeartbeat and MaxHeartbeat.
func (r *Run) HeartbeatInterval() time.Duration {
	seconds := min(max(r.HeartbeatSeconds, 0), int(MaxHeartbeat/time.Second))
	return max(time.Duration(seconds)*time.Second, DefaultHeartbeat)
}
