package tracer

import (
	"cmp"
	"slices"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/stored/job"
	"github.com/gpuwrap/gpuwrap/internal/task/nsys"
)

// maxProcesses bounds the record of a job that starts CUDA over and over.
const maxProcesses = 256

// observations are what the tracer remembers of the workload's processes and its GPUs.
type observations struct {
	// entries holds each process's latest entry in the roster, by serial.
	entries map[uint32]nsys.RosterEntry
	// activityAtOpening holds each one's Activity when the window opened.
	activityAtOpening map[uint32]uint64
	// tails are the processes that have died at work in this window, perhaps with records unsaved.
	tails []job.Tail
	// endsCheckedAt is when the processes were last checked for having ended.
	endsCheckedAt time.Time
	// gone holds the recorded ids that were seen to have ended, and may be reused.
	gone map[int]bool
	// warned holds the obstacles of which the user has been told.
	warned map[job.Cause]bool

	// loads holds each GPU's latest load. Each sample of firstGPU ends a round of samples.
	loads    map[string]float64
	firstGPU string
	// onGPU holds the ids that NVML has listed, and whether each is the workload's.
	onGPU map[int]bool
}

func newObservations() observations {
	return observations{
		entries: map[uint32]nsys.RosterEntry{}, gone: map[int]bool{}, warned: map[job.Cause]bool{},
		loads: map[string]float64{}, onGPU: map[int]bool{},
	}
}

func (o *observations) beginWindow() {
	o.tails = nil
	o.activityAtOpening = map[uint32]uint64{}
	for serial, process := range o.entries {
		o.activityAtOpening[serial] = process.Activity
	}
}

func (o *observations) endWindow() []job.Tail {
	tails := o.tails
	o.tails = nil
	return tails
}

// survey reads the roster and the GPUs' samples into the record. It looks for
// processes that have ended once a second, or now if thorough.
func (t *Tracer) survey(thorough bool) {
	now := t.setup.Node.Now()
	t.surveyRoster(now)
	if thorough || now.Sub(t.seen.endsCheckedAt) >= time.Second {
		t.seen.endsCheckedAt = now
		t.surveyEnded(now)
	}
	t.surveyGPUs(now)
	setInRecord(t, &t.record.OtherProfiler, t.setup.Roster.Profiler())
	if t.record.Container == "" {
		setInRecord(t, &t.record.Container, t.setup.Roster.Container())
	}
	for _, taken := range t.schedule.load.windows {
		setInRecord(t, &t.record.Windows[taken.index].Atypical, t.schedule.load.isAtypical(taken))
	}
	if t.recordChanged {
		t.update()
	}
}

// setInRecord sets a field of the tracer's record, and notes whether that is a change.
func setInRecord[T comparable](t *Tracer, field *T, value T) {
	if *field != value {
		*field = value
		t.recordChanged = true
	}
}

// surveyRoster notes what has changed in each process's entry.
func (t *Tracer) surveyRoster(now time.Time) {
	var inNsys int64
	for _, process := range t.setup.Roster.Processes() {
		before := t.seen.entries[process.Serial]
		t.seen.entries[process.Serial] = process
		if process.Kernels != before.Kernels {
			t.noteWork(now)
		}
		if process.Ranges != before.Ranges && t.isWindowOpen() {
			t.window.holdsWork = true
		}
		described := job.GPUProcess{PID: process.PID, Name: process.Name, Rank: process.Rank, Obstacle: process.Obstacle}
		switch {
		case process.UsesCUDA == before.UsesCUDA && process.Obstacle == before.Obstacle:
			// Nothing is new.
		case process.Obstacle == job.CauseForkedWorker && !process.UsesCUDA:
			// A forked helper's NVTX ranges are worth a warning, but no GPU work is missing.
			t.warnOf(described)
		default:
			t.noteProcess(described, now)
		}
		t.schedule.sawCUDA = t.schedule.sawCUDA || process.UsesCUDA
		// One that is still entering is not counted, or it would use up the room that it waits for.
		if process.Obstacle == "" && !process.Exited && !process.Entering {
			inNsys++
		}
	}
	t.memory.processes.Store(inNsys)
}

// surveyEnded frees the seats of the processes that have ended, and notes how far each had got.
func (t *Tracer) surveyEnded(now time.Time) {
	var ended []uint32
	latest := map[int]uint32{}
	for serial, process := range t.seen.entries {
		latest[process.PID] = max(latest[process.PID], serial)
	}
	for serial, process := range t.seen.entries {
		// A process that calls exec keeps its id, and takes a new seat.
		if serial != latest[process.PID] || !t.setup.Node.IsAlive(process.PID) {
			ended = append(ended, serial)
		}
	}
	if len(ended) > 0 {
		t.surveyRoster(now) // they may have written more just before they ended
	}
	slices.Sort(ended)
	for _, serial := range ended {
		process := t.seen.entries[serial]
		wasAtWork := process.Obstacle == "" && !process.Exited && !process.Saved && process.Activity != t.seen.activityAtOpening[serial]
		if t.window != nil && wasAtWork {
			tail := job.Tail{PID: process.PID, Serial: serial, Activity: process.Activity}
			t.seen.tails = append(t.seen.tails, tail)
		}
		t.setup.Roster.Vacate(process)
		delete(t.seen.entries, serial)
	}
	// The last to end are the likeliest to have been killed.
	t.seen.tails = t.seen.tails[max(len(t.seen.tails)-maxProcesses, 0):]
	for i := range t.record.Processes {
		process := &t.record.Processes[i]
		if !t.seen.gone[process.PID] && t.setup.Node.IsAlive(process.PID) {
			setInRecord(t, &process.LastAt, now.UTC())
		} else {
			t.seen.gone[process.PID] = true
		}
	}
}

func (t *Tracer) isWindowOpen() bool { return t.window != nil && !t.window.OpenedAt.IsZero() }

// noteWork notes that the workload has run kernels just now.
func (t *Tracer) noteWork(now time.Time) {
	t.schedule.noteWork(now)
	if t.isWindowOpen() && t.window.workBegan.IsZero() {
		t.window.workBegan = now
		t.window.holdsWork = true
	}
}

// warnings explain the obstacles that the user is told of at once, and not only by the report.
var warnings = map[job.Cause]string{
	job.CauseForkedWorker:  "it was forked after nsys had entered its parent; --follow-forks traces such workers",
	job.CauseResourceLimit: "its limits (see ulimit -a) leave nsys too little room",
	job.CauseMemoryLimit:   "the job's memory limit leaves nsys too little room",
	job.CauseNsysSilent:    "nsys did not answer",
	job.CauseNsysFailed:    "nsys failed as it started there",
	job.CauseDiskFull:      "there is no room on the disk for its records",
}

// noteProcess adds a process to the record, or its obstacle to the one that is there.
func (t *Tracer) noteProcess(process job.GPUProcess, now time.Time) {
	t.recordChanged = true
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

// warnOf hasWarning the user of each kind of obstacle once.
func (t *Tracer) warnOf(process job.GPUProcess) {
	why, hasWarning := warnings[process.Obstacle]
	isFollowed := process.Obstacle == job.CauseForkedWorker && t.record.FollowForks
	if hasWarning && !isFollowed && !t.seen.warned[process.Obstacle] {
		t.seen.warned[process.Obstacle] = true
		t.setup.Warn("%s (pid %d) runs untraced: %s", process.Name, process.PID, why)
	}
}
