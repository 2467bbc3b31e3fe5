package wrapper

import (
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/base/environ"
	"github.com/gpuwrap/gpuwrap/internal/config"
	"github.com/gpuwrap/gpuwrap/internal/task/nsys"
)

const (
	// prepareTime is far more than reading a few files and asking NVML takes, unless something hangs.
	prepareTime = 10 * time.Second
	// hurriedPrepareTime is what is left of it once the job has been asked to end.
	hurriedPrepareTime = 2 * time.Second
)

// errSwitchedOff means that the site wants the command to run as it is.
var errSwitchedOff = errors.New("switched off here by the site; the command runs as it is")

// wrongSetting is the user's own mistake, the only fault that may stop a job.
type wrongSetting struct{ error }

// missingCommand is a command that a shell could not run either.
type missingCommand struct{ error }

// prepare does all that comes before the launch, and returns the workload's environment.
func (w *wrapping) prepare(loadSettings func() (config.Config, error)) (environ.List, error) {
	var err error
	w.settings, err = loadSettings()
	if err == nil {
		err = checkSettings(w.settings)
	}
	if err != nil {
		return nil, wrongSetting{err}
	}
	if w.settings.Ray || w.settings.TorchDistributed {
		w.indispensable.Store(true)
	}
	unread := w.readTask()
	w.command, err = w.findWorkload()
	if err != nil {
		return nil, missingCommand{err}
	}
	if w.settings.Ray && w.mayStartOtherRuns() {
		// The cluster is for the tasks inside, which have the same settings.
		w.settings.Ray = false
	}
	if !w.settings.Serves(w.task.Partition) {
		if !w.indispensable.Load() {
			w.inform("%v", errSwitchedOff)
			return nil, errSwitchedOff
		}
		w.settings.Profile = config.ProfileOff
	}
	if err := w.checkWorld(); err != nil {
		return nil, wrongSetting{err}
	}
	if unread != nil {
		Warn("some limits are unknown: %v", unread)
	}
	w.describe()
	w.warnOfReach()
	w.warnOfLocalRank()
	env := w.startTracing()
	guarded(func() { env = w.prepareFailures(env) })
	if w.plugin.isSilent() {
		return os.Environ(), nil
	}
	env = w.adjust(env)
	guarded(func() { env = w.exportRayEvents(env) })
	return env, nil
}

// checkSettings refuses settings that are each valid, but that no run can follow.
func checkSettings(settings config.Config) error {
	if settings.Range != "" && settings.Delay > 0 {
		return errors.New("--range and --delay both say when the window opens; choose one")
	}
	return nsys.CheckArgs(settings.NsysArgs)
}

// prepareInTime turns a fault or a hang in prepare into an error. After a hang,
// prepare's goroutine still owns what it sets in w, and undoes its work if it ever returns.
func (w *wrapping) prepareInTime(loadSettings func() (config.Config, error)) (environ.List, error) {
	type outcome struct {
		env environ.List
		err error
	}
	finished := make(chan outcome)
	go func() {
		var result outcome
		fault := catchPanic(func() { result.env, result.err = w.prepare(loadSettings) })
		if fault != nil {
			result.err = fault
			guarded(w.abandon)
		}
		select {
		case finished <- result:
		case <-w.givenUp:
			guarded(w.abandon)
		}
	}()

	began := time.Now()
	deadline := time.After(prepareTime)
	interrupted := w.relay.Interrupted // nil once it has been seen
	for {
		select {
		case result := <-finished:
			return result.env, result.err
		case length := <-w.moreTime:
			if interrupted != nil {
				deadline = time.After(length + prepareTime)
			}
		case <-interrupted:
			interrupted = nil
			deadline = time.After(hurriedPrepareTime)
		case <-deadline:
			close(w.givenUp)
			return nil, fmt.Errorf("gpuwrap was not ready after %v; a file system, such as that of %s, may be hung",
				time.Since(began).Round(time.Second), os.Getenv("HOME"))
		}
	}
}

// allowTime puts off the deadline for a step that has a time limit of its own. It
// reports false if the workload has been started without gpuwrap already.
func (w *wrapping) allowTime(length time.Duration) bool {
	select {
	case w.moreTime <- length:
		return true
	case <-w.givenUp:
		return false
	}
}

// abandon undoes the preparations, however far they have got.
func (w *wrapping) abandon() {
	w.stopServing()
	if w.tracer != nil {
		w.tracer.Abandon()
	}
	if w.workspace != nil {
		w.workspace.discard()
	}
}
