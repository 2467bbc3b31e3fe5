package tracer

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/base/units"
	"github.com/gpuwrap/gpuwrap/internal/config"
	"github.com/gpuwrap/gpuwrap/internal/stored/job"
	"github.com/gpuwrap/gpuwrap/internal/system/cgroup"
	"github.com/gpuwrap/gpuwrap/internal/system/gpu"
	"github.com/gpuwrap/gpuwrap/internal/task/child"
	"github.com/gpuwrap/gpuwrap/internal/task/limits"
	"github.com/gpuwrap/gpuwrap/internal/task/nsys"
	"github.com/gpuwrap/gpuwrap/internal/task/peers"
)

var launch = time.Unix(1_000_000, 0)

const memoryLimit = 1200 * units.MiB

// world is a session, a roster, a node and a store, on a clock that only a test moves.
type world struct {
	tracer   *Tracer
	now      time.Time
	record   *job.Tracing
	updates  int
	warnings []string
	// calls lists what nsys was asked to do.
	calls []string

	output       string // of the window that nsys records
	collecting   bool
	saved        map[string]bool
	storage      nsys.Storage
	counters     bool
	dead, stuck  bool
	refuseStarts error
	duringSave   func()

	processes           []nsys.RosterEntry
	gone                map[int]bool
	allowed             int
	retracted           bool
	profiler, container string

	room       int64
	unreadable bool
	disk       int64
	sessions   int
	described  []job.GPUProcess

	samples chan gpu.Sample
	// load is what NVML says each second, unless it is negative. working has the process run kernels.
	load    float64
	working bool
	// loweredLimit is 0 while the memory limit is as it began.
	loweredLimit int64
}

func newWorld(t *testing.T, configure func(*Setup)) *world {
	t.Helper()
	w := &world{
		now: launch, saved: map[string]bool{}, gone: map[int]bool{}, output: "window-0",
		room: 1000 * units.MiB, disk: units.TiB, sessions: 1, samples: make(chan gpu.Sample, 8), load: -1,
	}
	setup := Setup{
		Settings: config.Default(), Session: w, Roster: w, Node: w, Store: w, Samples: w.samples,
		CountersRefused: func(error) *job.CounterUse { return &job.CounterUse{Obstacle: job.OtherProfiler} },
		Warn:            func(format string, args ...any) { w.warnings = append(w.warnings, fmt.Sprintf(format, args...)) },
	}
	if configure != nil {
		configure(&setup)
	}
	kernel := limits.Kernel{MemoryLimits: []cgroup.MemoryLimit{{Bytes: memoryLimit}}}
	setup.Bounds = NewBounds(setup.Settings, 30*time.Second, kernel, 1)
	setup.Record = job.Tracing{Flush: true, Windows: []job.Window{{Kind: FirstWindow(setup.Settings)}}}
	w.counters = !setup.LeaseEnd.IsZero()
	w.collecting = setup.Settings.Delay == 0 && setup.Settings.Range == ""
	w.tracer = New(setup)
	w.tracer.schedule.launched = launch
	return w
}

// pass lets time go by as Follow and the memory guard would.
func (w *world) pass(length time.Duration) {
	for end := w.now.Add(length); w.now.Before(end) && w.tracer.state != ended; {
		w.now = w.now.Add(openTick)
		if w.working && w.collecting {
			w.processes[0].Kernels++
			w.processes[0].Activity++
		}
		if w.load >= 0 && w.now.Sub(launch)%time.Second == 0 {
			w.samples <- gpu.Sample{UUID: "GPU-0", Values: map[job.Metric]float64{job.Utilization: w.load}}
		}
		w.tracer.memory.check()
		w.tracer.tick()
	}
}

func (w *world) startCUDA() {
	serial := len(w.processes) + 1
	w.processes = append(w.processes, nsys.RosterEntry{PID: 100 + serial, Serial: uint32(serial), Name: "python", UsesCUDA: true})
}

// work starts a process that runs kernels from now on.
func (w *world) work() {
	if len(w.processes) == 0 {
		w.startCUDA()
	}
	w.working = true
}

// fill uses up memory at a GiB a second.
func (w *world) fill(bytes int64) {
	const step = units.GiB / int64(time.Second/openTick)
	for ; bytes > 0; bytes -= step {
		w.room -= min(step, bytes)
		w.pass(openTick)
	}
}

func (w *world) handle(what event) {
	w.tracer.survey(false)
	w.tracer.handle(trigger{event: what})
}

func (w *world) askCapture(length time.Duration) chan peers.Reply {
	request := capture{length, make(chan peers.Reply, 1)}
	w.tracer.handle(trigger{event: captureAsked, capture: request})
	return request.reply
}

// windows describes the record, as in "start 0-30, steady 90-100 disk-full": each window's kind,
// the seconds from the launch at which it opened and closed, and its cause.
func (w *world) windows() string {
	var all []string
	for _, window := range w.record.Windows {
		words := window.Kind
		if !window.OpenedAt.IsZero() {
			words += fmt.Sprintf(" %.0f-", window.OpenedAt.Sub(launch).Seconds())
		}
		if !window.OpenedAt.IsZero() && !window.ClosedAt.IsZero() {
			words += fmt.Sprintf("%.0f", window.ClosedAt.Sub(launch).Seconds())
		}
		if window.Cause != "" {
			words += " " + string(window.Cause)
		}
		if window.Filled {
			words += " filled"
		}
		if !window.SlowSince.IsZero() {
			words += fmt.Sprintf(" slow since %.0f", window.SlowSince.Sub(launch).Seconds())
		}
		if window.Atypical {
			words += " atypical"
		}
		all = append(all, words)
	}
	return strings.Join(all, ", ")
}

func (w *world) Open(output string) error {
	w.calls = append(w.calls, "open")
	if w.counters && w.refuseStarts != nil {
		return w.refuseStarts
	}
	w.output = filepath.Base(output)
	w.collecting = true
	return nil
}

func (w *world) Rearm(string) error {
	w.calls = append(w.calls, fmt.Sprint("rearm with counters: ", w.counters))
	return nil
}

func (w *world) Save(timeout time.Duration) (string, error) {
	w.calls = append(w.calls, "save")
	if w.duringSave != nil {
		w.duringSave()
	}
	if w.stuck {
		w.now = w.now.Add(timeout)
		return "", child.ErrTimeout
	}
	w.saved[w.output] = w.collecting
	w.collecting = false
	w.storage = nsys.Storage{}
	return "", nil
}

func (w *world) Saved(output string) string {
	if w.saved[filepath.Base(output)] {
		return output + job.StreamExt
	}
	return ""
}

func (w *world) Saving() bool          { return w.collecting && !w.dead }
func (w *world) Collecting() bool      { return w.collecting }
func (w *world) Storage() nsys.Storage { return w.storage }
func (w *world) HasCounters() bool     { return w.counters }
func (w *world) DropCounters()         { w.counters = false }
func (w *world) Alive() bool           { return !w.dead }
func (w *world) Log() string           { return "" }
func (w *world) End()                  { w.calls = append(w.calls, "end") }

func (w *world) Kill() {
	w.calls = append(w.calls, "kill")
	w.dead = true
}

func (w *world) Processes() []nsys.RosterEntry { return slices.Clone(w.processes) }
func (w *world) SetWindow(nsys.WindowState)    {}
func (w *world) Allow(count int)               { w.allowed = count }
func (w *world) Retract()                      { w.retracted = true }
func (w *world) Profiler() string              { return w.profiler }
func (w *world) Container() string             { return w.container }

func (w *world) Vacate(process nsys.RosterEntry) {
	w.processes = slices.DeleteFunc(w.processes, func(p nsys.RosterEntry) bool { return p.Serial == process.Serial })
}

func (w *world) Now() time.Time                  { return w.now }
func (w *world) Sleep(length time.Duration)      { w.now = w.now.Add(length) }
func (w *world) FreeDisk() int64                 { return w.disk }
func (w *world) Headroom() (int64, bool)         { return w.room, !w.unreadable }
func (w *world) MemoryLimit() int64              { return w.loweredLimit }
func (w *world) Sessions() int                   { return w.sessions }
func (w *world) IsAlive(pid int) bool            { return !w.gone[pid] }
func (w *world) Describe([]int) []job.GPUProcess { return w.described }

func (w *world) Update(record *job.Tracing) {
	w.record = record
	w.updates++
}

func (w *world) Publish(...string) func() { return func() {} }
