// Package wrapper runs one task's workload, records what it was given and what
// it used, and traces it.
//
// The workload is the wrapper's own child and runs exactly once. Nothing that
// goes wrong here after its command has been found may stop it, or change how it ends.
package wrapper

import (
	"fmt"
	"os"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/gpuwrap/gpuwrap/internal/child"
	"github.com/gpuwrap/gpuwrap/internal/config"
	"github.com/gpuwrap/gpuwrap/internal/environ"
	"github.com/gpuwrap/gpuwrap/internal/gpu"
	"github.com/gpuwrap/gpuwrap/internal/inject"
	"github.com/gpuwrap/gpuwrap/internal/job"
	"github.com/gpuwrap/gpuwrap/internal/limits"
	"github.com/gpuwrap/gpuwrap/internal/peers"
	"github.com/gpuwrap/gpuwrap/internal/runtimes"
	"github.com/gpuwrap/gpuwrap/internal/slurm"
	"github.com/gpuwrap/gpuwrap/internal/usage"
)

// wrapping is the state of one run.
type wrapping struct {
	settings config.Config
	command  command
	// env is the wrapper's own, without an outer gpuwrap's tracing.
	env  environ.List
	task slurm.Task
	// share is what the task may use, and kernel the limits that are enforced.
	share  runtimes.Task
	kernel limits.Kernel
	// site is the Prolog's word on the counters; nil without hooks.
	site *job.Counters

	family    *child.Family
	relay     *child.Relay
	record    *record
	workspace *workspace
	tracer    *tracer // nil unless nsys has started

	gpus *usage.GPUs
	// needsPruning has the quota looked at again, though nothing was traced.
	needsPruning bool
	// rayDir holds the directory of --ray-events without --ray.
	rayDir *os.File
	// samples carries the GPUs' samples to the tracer.
	samples chan gpu.Sample
	// launched means that the command has its descriptors. Under --ray that comes late.
	launched atomic.Bool
	// lazily holds what a very short run does without.
	lazily []func()
	// stopServing ends the listening for other processes of the job.
	stopServing func()
	captures    chan capture
	// prepared is closed once tracer has its final value.
	prepared chan struct{}
}

// Run runs argv and returns how it ended.
func Run(settings config.Config, argv []string) syscall.WaitStatus {
	w := &wrapping{
		settings: settings, env: inject.Remove(os.Environ()),
		stopServing: func() {}, captures: make(chan capture), prepared: make(chan struct{}),
		samples: make(chan gpu.Sample, 64),
	}
	inSlurm := w.readTask()
	var err error
	if w.command, err = findCommand(argv, w.env.Get("PATH"), inSlurm && w.task.InStep()); err != nil {
		return refuse(argv[0], err)
	}
	w.family = child.NewFamily()
	if w.relay, err = w.family.CatchSignals(); err != nil {
		Warn("running unwrapped: %v", err)
		return refuse(argv[0], syscall.Exec(w.command.path, argv, os.Environ()))
	}

	if !settings.Serves(w.task.Partition) {
		// A command that relies on these cannot run without them.
		if !settings.Ray && !settings.TorchDistributed {
			return w.passThrough()
		}
		w.settings.Profile = config.ProfileOff
	}
	w.describe(inSlurm)
	env := w.adjust(w.startTracing())
	guarded(func() { env = w.exportRayEvents(env) })
	close(w.prepared)
	w.record.change(func(run *job.Run) { run.StartedAt = time.Now().UTC() })
	w.family.Begin()
	launch := w.launch
	if settings.Ray {
		launch = w.launchRay
	}
	workload, err := launch(env)
	if err != nil {
		w.abandon()
		return refuse(argv[0], err)
	}

	guarded(func() { w.accompany(workload) })
	<-workload.Done
	guarded(w.collectRayEvents)
	guarded(w.finish)
	return workload.Status
}

// passThrough is for a site that has switched gpuwrap off. It sets and records nothing.
func (w *wrapping) passThrough() syscall.WaitStatus {
	w.inform("switched off here by the site; the command runs as it is")
	w.family.Begin()
	workload, err := w.launch(os.Environ())
	if err != nil {
		return refuse(w.command.argv[0], err)
	}
	child.ReleaseInherited()
	<-workload.Done
	return workload.Status
}

// launch starts the command, and relays signals to it.
func (w *wrapping) launch(env environ.List) (*child.Process, error) {
	workload, err := w.family.StartWorkload(w.command.path, w.command.argv, env)
	if err == nil {
		w.launched.Store(true)
		go guarded(func() { w.relay.Forward(workload) })
	}
	return workload, err
}

// guarded keeps a bug in gpuwrap from taking the workload down with the wrapper.
func guarded(step func()) {
	defer func() {
		if fault := recover(); fault != nil {
			Warn("internal error, the workload is not affected: %v", fault)
		}
	}()
	step()
}

// accompany samples the workload and follows its tracing, until both are over.
func (w *wrapping) accompany(workload *child.Process) {
	var tracing sync.WaitGroup
	defer tracing.Wait()
	if w.tracer != nil {
		tracing.Go(func() { guarded(func() { w.tracer.follow(workload.Done) }) })
	}
	release := sync.OnceFunc(child.ReleaseInherited)
	meter := usage.Start(w.family, w.kernel.Groups.Memory, &w.workspace.journal)
	var saved time.Time
	for !workload.Wait(min(meter.Interval(), job.Heartbeat/2)) {
		for _, step := range w.lazily {
			step()
		}
		if w.lazily = nil; w.launched.Load() {
			release()
		}
		w.recordUsage(meter)
		w.workspace.flushSeries()
		// Often at first, so that a run that is killed young leaves its figures.
		if age := time.Since(w.record.startedAt()); time.Since(saved) >= min(max(age/2, time.Second), job.Heartbeat/2) {
			w.recordGPUUsage()
			w.workspace.save()
			saved = time.Now()
		}
	}
	exit := exitOf(workload.Status)
	w.stopServing()
	w.gpus.Stop()
	w.recordUsage(meter)
	w.recordGPUUsage()
	w.workspace.flushSeries()
	w.record.change(func(run *job.Run) { run.Exit = exit })
	if w.tracer != nil {
		// Saving the trace takes a while, and SIGKILL may come first.
		release()
		w.workspace.save()
	}
}

// serve lets "gpuwrap capture" reach this run, and keeps importers away from it.
func (w *wrapping) serve() {
	run := w.record.snapshot()
	w.stopServing = peers.Serve([]string{w.task.ID, run.JobID()}, w.answerCapture)
}

func exitOf(status syscall.WaitStatus) *job.Exit {
	exit := &job.Exit{Code: status.ExitStatus(), At: time.Now().UTC()}
	if status.Signaled() {
		exit.Code = 128 + int(status.Signal())
		if exit.Signal = unix.SignalName(status.Signal()); exit.Signal == "" {
			exit.Signal = fmt.Sprint("signal ", int(status.Signal()))
		}
	}
	return exit
}

// abandon undoes the preparations for a workload that could not be started.
func (w *wrapping) abandon() {
	if w.tracer != nil {
		w.tracer.session.Kill()
	}
	w.workspace.discard()
}
