package wrapper

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/gpuwrap/gpuwrap/internal/base/environ"
	"github.com/gpuwrap/gpuwrap/internal/config"
	"github.com/gpuwrap/gpuwrap/internal/stored/job"
	"github.com/gpuwrap/gpuwrap/internal/system/slurm"
	"github.com/gpuwrap/gpuwrap/internal/task/nsys"
	"github.com/gpuwrap/gpuwrap/internal/task/tracer"
)

// scratchDir is nsys's TMPDIR within the work directory. It is never archived.
const scratchDir = "tmp"

// launchNsys starts a session and its tracer, and returns the workload's environment
// or the reason why there will be no trace.
func (w *wrapping) launchNsys() (environ.List, tracer.Reason) {
	path, err := nsys.Find(w.settings.Nsys, w.env.Get)
	if err != nil {
		return nil, tracer.Reason{Cause: job.CauseNoNsys, Detail: err.Error()}
	}
	bounds := tracer.NewBounds(w.settings, slurm.Env(w.env.Get).FindConf().KillWait(), w.kernel, w.task.NodeTasks)
	if w.anyKillIsFatal() {
		bounds = bounds.WithReserve()
	}
	host := tracer.Host{Family: w.family, Memory: w.kernel.MemoryLimits, Tasks: w.task.NodeTasks, GivesWay: w.plugin != nil}
	tooTight := cmp.Or(bounds.TooTightToStart(host), tooFewThreads())
	if tooTight.Cause != "" {
		return nil, tooTight
	}
	scratch, err := w.makeScratch()
	if errors.Is(err, errNoRoom) {
		return nil, tracer.Reason{Cause: job.CauseDiskFull, Detail: err.Error()}
	}
	if err != nil {
		return nil, nsysFailed(err)
	}
	host.SessionDir = nsys.SessionDir(scratch)
	host.Disk = func() int64 { return freeSpace(scratch) }
	libraries := w.findLibraries()
	session, err := w.startSession(w.nsysOptions(path, scratch, bounds))
	if err != nil {
		return nil, whyNotStarted(err, nsys.FixedTempDir)
	}
	roster, err := host.SessionDir.NewRoster(w.settings.FollowForks)
	if err == nil {
		err = roster.Announce(session.Agent().PID)
	}
	if err != nil {
		session.Kill()
		return nil, nsysFailed(fmt.Errorf("nsys's session could not be set up: %w", err))
	}
	plan := nsys.Injection{
		Prepared: session.Injected, Libraries: libraries, SessionDir: host.SessionDir,
		Everywhere: w.settings.Inject == config.InjectAll || session.NeedsProxy(),
	}
	w.noteSession(session, plan)
	w.tracer = tracer.New(tracer.Setup{
		Settings:        w.settings,
		Bounds:          bounds,
		Session:         session,
		Roster:          roster,
		Node:            host,
		Store:           traceStore{w.workspace},
		Dir:             filepath.Dir(scratch),
		Record:          *w.record.snapshot().Tracing,
		LeaseEnd:        w.leaseEnd(),
		Samples:         w.samples,
		CountersRefused: w.countersRefused,
		HasRoomToRetake: w.hasRoomToRetake,
		Warn:            Warn,
		Guard:           guarded,
	})
	set := plan.Variables(w.env)
	if prefix := w.apptainerPrefix(); prefix != "" {
		set = nsys.ForApptainer(prefix, w.env, set, scratch)
	}
	return w.env.With(set...), tracer.Reason{}
}

// whyNotStarted looks for a cause that nsys's own message hides.
func whyNotStarted(refusal error, tempDir string) tracer.Reason {
	err := nsys.CheckTempDir(tempDir)
	if errors.Is(err, unix.ENOSPC) || errors.Is(err, unix.EDQUOT) {
		return tracer.Reason{Cause: job.CauseDiskFull, Detail: err.Error()}
	}
	return nsysFailed(cmp.Or(err, refusal))
}

// tooFewThreads keeps nsys's dozens of threads from using up a low "ulimit -u".
func tooFewThreads() tracer.Reason {
	const leastThreads = 256
	var limit unix.Rlimit
	if unix.Getrlimit(unix.RLIMIT_NPROC, &limit) != nil || limit.Cur >= leastThreads {
		return tracer.Reason{}
	}
	detail := fmt.Sprintf("ulimit -u is %d, and nsys needs %d", limit.Cur, leastThreads)
	return tracer.Reason{Cause: job.CauseResourceLimit, Detail: detail}
}

func (w *wrapping) makeScratch() (string, error) {
	workDir, err := w.workspace.open(tracer.DiskToStart)
	if err != nil {
		return "", err
	}
	w.rescueOrphans()
	scratch := filepath.Join(workDir, scratchDir)
	return scratch, os.Mkdir(scratch, 0o700)
}

func (w *wrapping) nsysOptions(path, scratch string, bounds tracer.Bounds) nsys.Options {
	options := nsys.Options{
		Nsys:         path,
		Dir:          scratch,
		Output:       filepath.Join(filepath.Dir(scratch), job.Window{}.Stem()),
		Env:          w.env,
		Later:        w.settings.Delay > 0,
		CUDARange:    w.settings.Range == config.RangeCUDA,
		FollowForks:  w.settings.FollowForks,
		GPUs:         len(w.record.snapshot().Limits.GPUs),
		Extra:        w.settings.NsysArgs,
		StorageLimit: bounds.FileSize(),
		DiesWithJob:  w.killsWholeGroup(),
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
	w.warnOfCounters(counters)
	options.Counters = counters != nil && counters.Collected
	session, refusal := start()
	if nsys.LostItsAgent(refusal) {
		session, refusal = start()
	}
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
type traceStore struct{ workspace *workspace }

func (s traceStore) Update(tracing *job.Tracing) {
	s.workspace.record.change(func(run *job.Run) { run.Tracing = tracing })
	s.workspace.stacks.followTracing(tracing)
}

func (s traceStore) Publish(files ...string) (wait func()) {
	published := s.workspace.save(files...)
	// What fails now is tried again, and reported, at the end of the run.
	return func() { _ = s.workspace.publisher.await(published, s.workspace.size(), nil) }
}

// apptainerPrefix is how the variables of Apptainer or Singularity start, if the
// workload is one of these or could start one from a script.
func (w *wrapping) apptainerPrefix() string {
	for _, runtime := range []string{"apptainer", "singularity"} {
		_, err := findCommand([]string{runtime}, w.env.Get("PATH"), false)
		if err == nil || w.command.isOneOf(runtime) {
			return strings.ToUpper(runtime)
		}
	}
	return ""
}
