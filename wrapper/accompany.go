package wrapper

import (
	"fmt"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/gpuwrap/gpuwrap/internal/stored/job"
	"github.com/gpuwrap/gpuwrap/internal/task/child"
	"github.com/gpuwrap/gpuwrap/internal/task/usage"
)

// accompany samples the workload and follows its tracing, until both are over.
func (w *wrapping) accompany(workload *child.Process) {
	var tracing sync.WaitGroup
	defer tracing.Wait()
	if w.tracer != nil {
		tracing.Go(func() { guarded(func() { w.tracer.Follow(w.record.startedAt(), workload.Done, w.relay.Terminated) }) })
	}
	release := sync.OnceFunc(child.ReleaseInherited)
	meter := usage.Start(w.family, w.kernel.Groups.Memory, &w.workspace.journal)
	var saved time.Time
	for !workload.Wait(min(meter.Interval(), job.Heartbeat/2)) {
		for _, step := range w.deferredSteps {
			step()
		}
		w.deferredSteps = nil
		if w.launched.Load() {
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
