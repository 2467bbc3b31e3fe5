package tracer

import (
	"time"

	"github.com/gpuwrap/gpuwrap/internal/config"
	"github.com/gpuwrap/gpuwrap/internal/stored/job"
	"github.com/gpuwrap/gpuwrap/internal/system/gpu"
	"github.com/gpuwrap/gpuwrap/internal/task/nsys"
)

// Session is nsys; *nsys.Session describes each method.
type Session interface {
	Open(output string) error
	Rearm(output string) error
	Save(timeout time.Duration) (printed string, err error)
	Saving() bool
	Saved(output string) string
	Collecting() bool
	Storage() nsys.Storage
	HasCounters() bool
	DropCounters()
	Alive() bool
	Log() string
	End()
	Kill()
}

// Roster is the workload's side of the session; *nsys.Roster describes each method.
type Roster interface {
	Processes() []nsys.RosterEntry
	Vacate(nsys.RosterEntry)
	SetWindow(nsys.WindowState)
	Allow(count int)
	Retract()
	Profiler() string
	Container() string
}

// Store keeps what the tracer makes.
type Store interface {
	// Update takes the latest record of the tracing.
	Update(*job.Tracing)
	// Publish starts to copy that record and these files to the archive. The result waits for the copy, up to a time limit.
	Publish(files ...string) (wait func())
}

// Setup is all that a Tracer works with.
type Setup struct {
	Settings config.Config
	Bounds   Bounds
	Session  Session
	Roster   Roster
	Node     Node
	Store    Store
	// Dir is where windows are saved.
	Dir string
	// Record is the record so far, with the first window in it.
	Record job.Tracing
	// LeaseEnd is when DCGM takes the counters back; zero if it never does.
	LeaseEnd time.Time
	// Samples carries the GPUs' samples.
	Samples <-chan gpu.Sample
	// HasRoomToRetake asks the quota before a steady window is taken again. nil means that there is room.
	HasRoomToRetake func() bool
	// CountersRefused explains an error of nsys that went away without the counters.
	CountersRefused func(error) *job.CounterUse
	Warn            func(format string, args ...any)
	// Guard runs each goroutine, and keeps a fault in it from the workload.
	Guard func(func())
}
