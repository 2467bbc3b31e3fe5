package wrapper

import (
	"fmt"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/gpuwrap/gpuwrap/internal/stored/job"
	"github.com/gpuwrap/gpuwrap/internal/task/child"
)

// accompany samples the workload and follows its tracing, until both are over.
func (w *wrapping) accompany(workload *child.Process) {
	var tracing sync.WaitGroup
	defer tracing.Wait()
	if w.tracer != nil {
		follow := func() { w.tracer.Follow(w.record.startedAt(), workload.Done, w.relay.Terminated) }
		tracing.Go(func() { guarded(follow) })
	}

	guarded(func() { w.watchFailures(workload) })
	w.deferredSteps = append(w.deferredSteps, func() {
		guarded(func() { w.startStacks(workload) })
		go guarded(func() { w.watchForHang(workload) })
	})

	releaseInherited := sync.OnceFunc(child.ReleaseInherited)
	meter, finishMeter := w.startMeter(workload)
	onNode := saveSchedule{heartbeat: job.DefaultHeartbeat}
	inArchive := saveSchedule{heartbeat: w.record.snapshot().HeartbeatInterval()}
	for !workload.Wait(min(meter.Interval(), job.DefaultHeartbeat)) {
		w.runDeferredSteps()
		if w.launched.Load() {
			releaseInherited()
		}
		w.recordUsage(meter)
		w.saveIfDue(&onNode, &inArchive, time.Since(w.record.startedAt()))
	}

	exit := exitOf(workload.Status)
	w.hangEnding.await()
	w.stopServing()
	w.gpus.Stop()
	guarded(func() { w.stopStacks(workload) })
	guarded(func() { w.recordFailures(workload) })
	w.recordUsage(meter)
	w.recordGPUUsage()
	w.record.change(func(run *job.Run) { run.Exit = exit })
	guarded(finishMeter)
	if w.tracer != nil {
		// Saving the trace takes a while, and SIGKILL may come first.
		releaseInherited()
		w.workspace.save()
	}
}

func (w *wrapping) runDeferredSteps() {
	for _, step := range w.deferredSteps {
		step()
	}
	w.deferredSteps = nil
}

func (w *wrapping) saveIfDue(onNode, inArchive *saveSchedule, age time.Duration) {
	nodeIsDue := onNode.isDue(age)
	archiveIsDue := inArchive.isDue(age)
	if !nodeIsDue && !archiveIsDue {
		return
	}
	w.recordGPUUsage()
	_ = w.workspace.saveOnNode() // the archive may still take it
	if archiveIsDue {
		w.workspace.publisher.publish()
	}
}

// exitOf gives a death by signal the code that a shell would.
func exitOf(status syscall.WaitStatus) *job.Exit {
	exit := &job.Exit{Code: status.ExitStatus(), At: time.Now().UTC()}
	if !status.Signaled() {
		return exit
	}
	exit.Code = 128 + int(status.Signal())
	exit.Signal = unix.SignalName(status.Signal())
	if exit.Signal == "" {
		exit.Signal = fmt.Sprint("signal ", int(status.Signal()))
	}
	return exit
}
