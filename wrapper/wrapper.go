// Package wrapper runs one task's workload, records what it was given and what
// it used, and traces it.
//
// The workload is the wrapper's own child and runs exactly once. Nothing that
// goes wrong here after its command has been found may stop it, or change how it ends.
package wrapper

import (
	"os"
	"runtime"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/base/environ"
	"github.com/gpuwrap/gpuwrap/internal/config"
	"github.com/gpuwrap/gpuwrap/internal/stored/job"
	"github.com/gpuwrap/gpuwrap/internal/system/gpu"
	"github.com/gpuwrap/gpuwrap/internal/system/slurm"
	"github.com/gpuwrap/gpuwrap/internal/task/child"
	"github.com/gpuwrap/gpuwrap/internal/task/limits"
	"github.com/gpuwrap/gpuwrap/internal/task/nsys"
	"github.com/gpuwrap/gpuwrap/internal/task/sampler"
	"github.com/gpuwrap/gpuwrap/internal/task/tracer"
	"github.com/gpuwrap/gpuwrap/internal/task/usage"
)

// wrapping is the state of one run.
type wrapping struct {
	// This first group is set before prepare begins, and is all that an unwrapped run may use.
	argv []string
	// plugin is nil under the wrapper word.
	plugin *pluginCall
	// env is the wrapper's own, without an outer gpuwrap's tracing.
	env    environ.List
	family *child.Family
	relay  *child.Relay
	// indispensable means that the command relies on --ray or --torch-distributed.
	indispensable atomic.Bool
	// launched means that the command has inherited its descriptors. Under --ray it
	// starts only once the cluster is up.
	launched atomic.Bool
	// moreTime puts off the deadline for preparing, and givenUp is closed when that has passed.
	moreTime chan time.Duration
	givenUp  chan struct{}

	settings config.Config
	command  command
	task     slurm.Task
	// share is what the task may use, and kernel the limits that are enforced.
	share  limits.Task
	kernel limits.Kernel
	// site is what the Prolog found out about the GPU counters; nil without hooks.
	site *job.Counters

	record    *record
	workspace *workspace
	tracer    *tracer.Tracer // nil unless nsys has started
	// prepared is closed once tracer has its final value.
	prepared chan struct{}

	// stacks is nil until sampling has started, and under --stacks=false.
	stacks     atomic.Pointer[sampler.Sampler]
	failures   failureWatch
	hangEnding hangEnding
	script     scriptWatch

	gpus *usage.GPUs
	// samples carries the GPUs' samples to the tracer.
	samples chan gpu.Sample
	// overQuota means that the quota on raw traces kept the task from being traced.
	overQuota bool
	// rayDir is Ray's directory under --ray-events without --ray. It is in use while it is open.
	rayDir     *os.File
	rayFiles   rayFiles
	rescueOnce sync.Once
	// These keep what is said of srun and other nodes to one line.
	hasWarnedOfReach, hasSeenSrun bool
	// deferredSteps wait until the workload has run for a moment, so that a short run starts fast.
	deferredSteps []func()
	// stopServing ends the listening for other processes of the job.
	stopServing func()
	captures    captureSockets
}

// Run runs argv and returns how it ended. An error means that nothing has run,
// as when loadSettings fails or the settings contradict each other.
//
// Run takes over the process's signals and children, so it can be called only once.
func Run(argv []string, loadSettings func() (config.Config, error)) (syscall.WaitStatus, error) {
	return run(argv, loadSettings, nil)
}

func run(argv []string, loadSettings func() (config.Config, error), plugin *pluginCall) (syscall.WaitStatus, error) {
	// Go would keep threads and caches for each of a large node's CPUs, out of the job's memory.
	const mostProcessors = 4
	if runtime.GOMAXPROCS(0) > mostProcessors {
		runtime.GOMAXPROCS(mostProcessors)
	}
	w, err := newWrapping(argv)
	w.plugin = plugin
	if err != nil {
		return w.runUnwrapped(err)
	}
	env, err := w.prepareInTime(loadSettings)
	if err != nil {
		return w.runUnwrapped(err)
	}
	workload, err := w.start(env)
	if err != nil {
		w.abandon()
		return w.cannotRun(err), nil
	}
	guarded(func() { w.accompany(workload) })
	<-workload.Done
	guarded(w.collectRayEvents)
	guarded(w.finish)
	return workload.Status, nil
}

// newWrapping takes over the process's children and signals.
func newWrapping(argv []string) (*wrapping, error) {
	w := &wrapping{
		argv:        argv,
		env:         nsys.RemoveInjection(os.Environ()),
		family:      child.NewFamily(),
		moreTime:    make(chan time.Duration),
		givenUp:     make(chan struct{}),
		prepared:    make(chan struct{}),
		samples:     make(chan gpu.Sample, 64),
		stopServing: func() {},
	}
	w.indispensable.Store(child.IsIndispensable())
	var err error
	w.relay, err = w.family.CatchSignals()
	return w, err
}

// start starts the workload, or under --ray the node that will.
func (w *wrapping) start(env environ.List) (*child.Process, error) {
	close(w.prepared)
	w.record.change(func(run *job.Run) { run.StartedAt = time.Now().UTC() })
	w.noteComponent()
	w.family.Begin()
	if w.settings.Ray {
		return w.launchRay(env), nil
	}
	return w.launch(w.command, env)
}

// launch starts a command, and relays signals to it.
func (w *wrapping) launch(what command, env environ.List) (*child.Process, error) {
	workload, err := w.family.StartWorkload(what.path, what.argv, env)
	if err != nil {
		return nil, err
	}
	w.launched.Store(true)
	w.hangEnding.driver.Store(workload)
	go guarded(func() {
		w.relay.Forward(workload)
		// A full queue would keep the relay from noticing a later interrupt.
		w.relay.Discard()
	})
	return workload, nil
}
