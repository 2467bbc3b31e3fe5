package tracer

import (
	"cmp"
	"slices"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/stored/job"
	"github.com/gpuwrap/gpuwrap/internal/system/gpu"
	"github.com/gpuwrap/gpuwrap/internal/task/nsys"
)

// maxProcesses bounds the record of a job that starts CUDA over and over.
const maxProcesses = 256

// census is what the tracer remembers of the workload's processes and its GPUs.
type census struct {
	// seated holds the roster's last word on each process, by serial.
	seated map[uint32]nsys.RosterEntry
	// atOpening holds their activity when the window opened.
	atOpening map[uint32]uint64
	tails     []job.Tail
	// checked is when they were last looked for.
	checked time.Time
	// gone holds the recorded ids that were seen to have ended, and may be reused.
	gone map[int]bool
	// warned holds the obstacles of which the user has been told.
	warned map[job.Cause]bool

	// loads holds each GPU's latest load; firstGPU's samples mark the seconds.
	loads    map[string]float64
	firstGPU string
	// onGPU holds the ids that NVML has listed, and whether each is the workload's.
	onGPU map[int]bool
}

func newCensus() census {
	return census{
		seated: map[uint32]nsys.RosterEntry{}, gone: map[int]bool{}, warned: map[job.Cause]bool{},
		loads: map[string]float64{}, onGPU: map[int]bool{},
	}
}

func (c *census) beginWindow() {
	c.tails = nil
	c.atOpening = map[uint32]uint64{}
	for serial, process := range c.seated {
		c.atOpening[serial] = process.Activity
	}
}

func (c *census) endWindow() []job.Tail {
	tails := c.tails
	c.tails = nil
	return tails
}

// survey gathers what the workload's processes and NVML have to say. It looks for
// those that have ended once a second, or now if thorough.
func (t *Tracer) survey(thorough bool) {
	now := t.setup.Node.Now()
	t.surveyRoster(now)
	if thorough || now.Sub(t.census.checked) >= time.Second {
		t.census.checked = now
		t.surveyEnded(now)
	}
	t.surveyGPUs(now)
	t.record.OtherProfiler = t.setup.Roster.Profiler()
	if t.record.Container == "" {
		t.record.Container = t.setup.Roster.Container()
	}
	for _, taken := range t.schedule.load.windows {
		t.record.Windows[taken.index].Atypical = t.schedule.load.isAtypical(taken)
	}
	t.update()
}

func (t *Tracer) surveyRoster(now time.Time) {
	var inNsys int64
	for _, process := range t.setup.Roster.Processes() {
		before := t.census.seated[process.Serial]
		t.census.seated[process.Serial] = process
		if process.Kernels != before.Kernels {
			t.noteWork(now)
		}
		if process.Ranges != before.Ranges && t.isWindowOpen() {
			t.window.holdsWork = true
		}
		described := job.GPUProcess{PID: process.PID, Name: process.Name, Rank: process.Rank, Obstacle: process.Obstacle}
		switch {
		case process.UsesCUDA == before.UsesCUDA && process.Obstacle == before.Obstacle:
		case process.Obstacle == job.CauseForkedWorker && !process.UsesCUDA:
			// A forked helper's NVTX ranges are worth a word, but no GPU work is missing.
			t.warnOf(described)
		default:
			t.noteProcess(described, now)
		}
		t.schedule.sawCUDA = t.schedule.sawCUDA || process.UsesCUDA
		// Those that still wait for a place must not use up the places.
		if process.Obstacle == "" && !process.Exited && !process.Entering {
			inNsys++
		}
	}
	t.memory.processes.Store(inNsys)
}

// surveyEnded frees the seats of those that have ended, and notes how far each had got.
func (t *Tracer) surveyEnded(now time.Time) {
	var ended []uint32
	latest := map[int]uint32{}
	for serial, process := range t.census.seated {
		latest[process.PID] = max(latest[process.PID], serial)
	}
	for serial, process := range t.census.seated {
		// A process that calls exec keeps its id, and takes a new seat.
		if serial != latest[process.PID] || !t.setup.Node.IsAlive(process.PID) {
			ended = append(ended, serial)
		}
	}
	if len(ended) > 0 {
		t.surveyRoster(now) // for their last words
	}
	slices.Sort(ended)
	for _, serial := range ended {
		process := t.census.seated[serial]
		wasAtWork := process.Obstacle == "" && !process.Exited && !process.Saved && process.Activity != t.census.atOpening[serial]
		if t.window != nil && wasAtWork {
			tail := job.Tail{PID: process.PID, Serial: serial, Activity: process.Activity}
			t.census.tails = append(t.census.tails, tail)
		}
		t.setup.Roster.Vacate(process)
		delete(t.census.seated, serial)
	}
	// The last to end are the likeliest to have been killed.
	t.census.tails = t.census.tails[max(len(t.census.tails)-maxProcesses, 0):]
	for i := range t.record.Processes {
		process := &t.record.Processes[i]
		if !t.census.gone[process.PID] && t.setup.Node.IsAlive(process.PID) {
			process.LastAt = now.UTC()
		} else {
			t.census.gone[process.PID] = true
		}
	}
}

func (t *Tracer) surveyGPUs(now time.Time) {
	for len(t.setup.Samples) > 0 {
		sample := <-t.setup.Samples
		load, known := sample.Values[job.Utilization]
		if !known {
			load, known = sample.Values[job.SMActivity]
		}
		// The load may be somebody else's, so it counts as work only beside some sign of the workload.
		isOurs := t.surveyHolders(sample.Processes, now) || t.schedule.sawCUDA && !t.record.Flush
		if isOurs && load >= leastLoad {
			t.noteWork(now)
		}
		if known {
			t.noteLoad(sample.UUID, load)
		}
	}
	// With neither the flush library nor a load to go by, starting CUDA is all that can be seen.
	if !t.record.Flush && !t.schedule.load.known && t.schedule.sawCUDA && now.Sub(t.schedule.launched) > gpu.InventoryTimeout {
		t.noteWork(now)
	}
}

// noteLoad passes on the mean over all GPUs, once in each round of samples.
func (t *Tracer) noteLoad(uuid string, load float64) {
	t.census.loads[uuid] = load
	t.census.firstGPU = cmp.Or(t.census.firstGPU, uuid)
	if uuid != t.census.firstGPU {
		return
	}
	var sum float64
	for _, each := range t.census.loads {
		sum += each
	}
	t.schedule.load.add(sum / float64(len(t.census.loads)))
}

// surveyHolders records the workload's processes among those on a GPU, and reports whether there are any.
func (t *Tracer) surveyHolders(holders []gpu.Process, now time.Time) bool {
	var unknown []int
	for _, holder := range holders {
		if _, known := t.census.onGPU[holder.PID]; !known && len(t.census.onGPU) < 16*maxProcesses {
			t.census.onGPU[holder.PID] = false
			unknown = append(unknown, holder.PID)
		}
	}
	if len(unknown) > 0 {
		for _, process := range t.setup.Node.Describe(unknown) {
			t.census.onGPU[process.PID] = true
			t.schedule.sawCUDA = true
			// The roster's word is the more exact.
			if !slices.ContainsFunc(t.record.Processes, func(p job.GPUProcess) bool { return p.PID == process.PID }) {
				t.noteProcess(process, now)
			}
		}
	}
	return slices.ContainsFunc(holders, func(holder gpu.Process) bool { return t.census.onGPU[holder.PID] })
}

func (t *Tracer) isWindowOpen() bool { return t.window != nil && !t.window.OpenedAt.IsZero() }

func (t *Tracer) noteWork(now time.Time) {
	t.schedule.noteWork(now)
	if t.isWindowOpen() && t.window.workBegan.IsZero() {
		t.window.workBegan = now
		t.window.holdsWork = true
	}
}

// warnings word the obstacles of which the user hears at once, and not only from the report.
var warnings = map[job.Cause]string{
	job.CauseForkedWorker:  "it was forked after nsys had entered its parent; --follow-forks traces such workers",
	job.CauseResourceLimit: "its limits (see ulimit -a) leave nsys too little room",
	job.CauseMemoryLimit:   "the job's memory limit leaves nsys too little room",
	job.CauseNsysSilent:    "nsys did not answer",
	job.CauseNsysFailed:    "nsys failed as it started there",
	job.CauseDiskFull:      "there is no room on the disk for its records",
}

func (t *Tracer) noteProcess(process job.GPUProcess, now time.Time) {
	process.FirstAt = now.UTC()
	process.LastAt = now.UTC()
	at := slices.IndexFunc(t.record.Processes, func(p job.GPUProcess) bool { return p.PID == process.PID })
	switch {
	case at >= 0:
		t.record.Processes[at].Obstacle = cmp.Or(process.Obstacle, t.record.Processes[at].Obstacle)
	case len(t.record.Processes) < maxProcesses:
		t.record.Processes = append(t.record.Processes, process)
	case process.Obstacle != "":
		// A trace must not pass for complete because the list was full.
		t.record.Processes[maxProcesses-1] = process
	}
	t.warnOf(process)
}

func (t *Tracer) warnOf(process job.GPUProcess) {
	why, tells := warnings[process.Obstacle]
	isFollowed := process.Obstacle == job.CauseForkedWorker && t.record.FollowForks
	if tells && !isFollowed && !t.census.warned[process.Obstacle] {
		t.census.warned[process.Obstacle] = true
		t.setup.Warn("%s (pid %d) runs untraced: %s", process.Name, process.PID, why)
	}
}
