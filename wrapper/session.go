package wrapper

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/gpuwrap/gpuwrap/internal/base/environ"
	"github.com/gpuwrap/gpuwrap/internal/base/install"
	"github.com/gpuwrap/gpuwrap/internal/config"
	"github.com/gpuwrap/gpuwrap/internal/stored/job"
	"github.com/gpuwrap/gpuwrap/internal/system/slurm"
	"github.com/gpuwrap/gpuwrap/internal/task/child"
	"github.com/gpuwrap/gpuwrap/internal/task/nsys"
	"github.com/gpuwrap/gpuwrap/internal/task/tracer"
)

// scratchDir is nsys's TMPDIR within the work directory. It is never archived.
const scratchDir = "tmp"

// launchNsys starts a session and its tracer, and returns the workload's environment.
func (w *wrapping) launchNsys() (environ.List, tracer.Setback) {
	path, err := nsys.Find(w.settings.Nsys, w.env.Get)
	if err != nil {
		return nil, tracer.Setback{Cause: job.CauseNoNsys, Detail: err.Error()}
	}
	bounds := tracer.NewBounds(w.settings, slurm.Env(w.env.Get).FindConf().KillWait(), w.kernel, w.task.NodeTasks)
	host := tracer.Host{Family: w.family, Memory: w.kernel.MemoryLimits, Tasks: w.task.NodeTasks}
	if tight := cmp.Or(bounds.TooTightToStart(host), tooFewThreads()); tight.Cause != "" {
		return nil, tight
	}
	scratch, err := w.makeScratch()
	if errors.Is(err, errNoRoom) {
		return nil, tracer.Setback{Cause: job.CauseDiskFull, Detail: err.Error()}
	} else if err != nil {
		return nil, nsysFailed(err)
	}
	host.Signs = nsys.Signs(scratch)
	host.Disk = func() int64 { return freeSpace(scratch) }
	libraries := w.findLibraries()
	session, err := w.startSession(w.nsysOptions(path, scratch, bounds))
	if err != nil {
		return nil, nsysFailed(err)
	}
	roster, err := host.Signs.NewRoster(w.settings.FollowForks)
	if err == nil {
		err = roster.Announce(session.Agent().PID)
	}
	if err != nil {
		session.Kill()
		return nil, nsysFailed(fmt.Errorf("nsys's session could not be set up: %w", err))
	}
	plan := nsys.Injection{
		Prepared: session.Injected, Libraries: libraries, Signs: host.Signs,
		Everywhere: w.settings.Inject == config.InjectAll || session.NeedsProxy(),
	}
	w.noteSession(session, plan)
	w.tracer = tracer.New(tracer.Setup{
		Settings: w.settings, Bounds: bounds, Session: session, Roster: roster, Node: host, Store: traceStore{w.record, w.workspace},
		Dir: filepath.Dir(scratch), Record: *w.record.snapshot().Tracing, LeaseEnd: w.leaseEnd(), Samples: w.samples,
		CountersRefused: w.countersRefused, Warn: Warn, Guard: guarded,
	})
	set := plan.Variables(w.env)
	if prefix := w.apptainerPrefix(); prefix != "" {
		set = nsys.ForApptainer(prefix, w.env, set, scratch)
	}
	return w.env.With(set...), tracer.Setback{}
}

// tooFewThreads keeps nsys's dozens of threads from using up a low "ulimit -u".
func tooFewThreads() tracer.Setback {
	const leastThreads = 256
	var limit unix.Rlimit
	if unix.Getrlimit(unix.RLIMIT_NPROC, &limit) != nil || limit.Cur >= leastThreads {
		return tracer.Setback{}
	}
	return tracer.Setback{Cause: job.CauseResourceLimit, Detail: fmt.Sprintf("ulimit -u is %d, and nsys needs %d", limit.Cur, leastThreads)}
}

func (w *wrapping) makeScratch() (string, error) {
	workDir, err := w.workspace.open(tracer.DiskToStart)
	if err != nil {
		return "", err
	}
	go guarded(w.workspace.rescueOrphans)
	scratch := filepath.Join(workDir, scratchDir)
	return scratch, os.Mkdir(scratch, 0o700)
}

func (w *wrapping) nsysOptions(path, scratch string, bounds tracer.Bounds) nsys.Options {
	options := nsys.Options{
		Nsys: path, Dir: scratch, Output: filepath.Join(filepath.Dir(scratch), job.Window{}.Stem()), Env: w.env,
		Later: w.settings.Delay > 0, CUDARange: w.settings.Range == config.RangeCUDA, FollowForks: w.settings.FollowForks,
		GPUs: len(w.record.snapshot().Limits.GPUs), Extra: w.settings.NsysArgs, StorageLimit: bounds.FileSize(),
	}
	if name, isNVTX := strings.CutPrefix(w.settings.Range, config.RangeNVTX); isNVTX {
		options.NVTXRange = name
	}
	return options
}

// startSession asks for the counters if they are wanted, and tries again without them.
func (w *wrapping) startSession(options nsys.Options) (*nsys.Session, error) {
	start := func() (*nsys.Session, error) {
		if !w.allowTime(nsys.StartLimit) {
			return nil, errors.New("the workload has started already")
		}
		return nsys.Start(w.family, options, w.relay.Interrupted)
	}
	counters := w.planCounters()
	defer w.record.change(func(run *job.Run) { run.Tracing.Counters = counters })
	w.tellOfCounters(counters)
	options.Counters = counters != nil && counters.Collected
	session, refusal := start()
	if refusal == nil || !options.Counters {
		return session, refusal
	}
	options.Counters = false
	counters = nil
	session, err := start()
	if err == nil {
		counters = w.countersRefused(refusal)
	}
	return session, err
}

func (w *wrapping) noteSession(session *nsys.Session, plan nsys.Injection) {
	w.record.change(func(run *job.Run) {
		run.Tracing.Nsys = session.Program()
		run.Tracing.Flush = plan.Libraries.Flush != ""
		run.Tracing.Inject = string(config.InjectCUDA)
		if plan.Everywhere {
			run.Tracing.Inject = string(config.InjectAll)
		}
	})
}

// traceStore gives the tracer its part of the run's record and files.
type traceStore struct {
	record    *record
	workspace *workspace
}

func (s traceStore) Update(tracing *job.Tracing) {
	s.record.change(func(run *job.Run) { run.Tracing = tracing })
}

func (s traceStore) Publish(files ...string) (wait func()) {
	published := s.workspace.save(files...)
	return func() {
		select {
		case <-published.done:
		case <-time.After(s.workspace.publishPatience()):
		}
	}
}

func (w *wrapping) findLibraries() (libraries nsys.Libraries) {
	libraries.Guard = w.library(install.GuardLibrary, "nsys may harm the processes that it enters")
	if w.settings.Flush {
		libraries.Flush = w.library(install.FlushLibrary, "killed processes will lose their kernels")
	}
	// The one loads the other.
	if libraries.Guard == "" {
		libraries.Flush = ""
	}
	return libraries
}

// library returns the path of one of gpuwrap's libraries if it loads here, so
// that the workload never meets a loader error.
func (w *wrapping) library(name, consequence string) string {
	path, err := install.Find(name)
	if err == nil {
		err = tryPreload(w.family, path)
	}
	if err != nil {
		if w.speaks() {
			Warn("%s: %v", consequence, err)
		}
		return ""
	}
	return path
}

// apptainerPrefix names the runtime that the workload is, or could start from a script.
func (w *wrapping) apptainerPrefix() string {
	for _, runtime := range []string{"apptainer", "singularity"} {
		if _, err := findCommand([]string{runtime}, w.env.Get("PATH"), false); err == nil || w.command.isOneOf(runtime) {
			return strings.ToUpper(runtime)
		}
	}
	return ""
}

// tryPreload runs an idle helper with a library in LD_PRELOAD, and returns the loader's complaint.
func tryPreload(family *child.Family, library string) error {
	helper := child.Idle()
	helper.Env = []string{"LD_PRELOAD=" + library, "LD_BIND_NOW=1"}
	output, err := family.Output(helper, true, 5*time.Second)
	complaint, _, _ := strings.Cut(string(output), "\n")
	if complaint == "" {
		return err
	}
	complaint = strings.TrimPrefix(complaint, "ERROR: ld.so: ")
	return errors.New(strings.TrimSuffix(complaint, ": ignored."))
}
