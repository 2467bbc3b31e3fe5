package wrapper

import (
	"fmt"
	"slices"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/task/peers"
	"github.com/gpuwrap/gpuwrap/internal/task/present"
	"github.com/gpuwrap/gpuwrap/internal/task/tracer"
)

// serve lets "gpuwrap capture", "stacks" and "watch" reach this run, and tells other gpuwrap processes
// not to convert a trace beside its workload.
func (w *wrapping) serve() {
	run := w.record.snapshot()
	jobIDs := []string{w.task.ID, run.JobID()}
	stepIDs := []string{peers.StepName(w.task.ID, run.Step), peers.StepName(run.JobID(), run.Step)}
	if run.SlurmStep != "" {
		stepIDs = append(stepIDs, peers.StepName(w.task.ID, run.SlurmStep), peers.StepName(run.JobID(), run.SlurmStep))
	}
	w.captures.ids = slices.Concat(stepIDs, jobIDs)
	w.setLive(true)
	stopLooks := peers.ServeLooks(jobIDs, w.answerLook)
	w.stopServing = func() {
		w.setLive(false)
		w.captures.ids = nil
		stopLooks()
	}
}

// captureSockets are bound while the workload counts as live.
type captureSockets struct {
	// ids is nil unless the run is being served, and stop is nil unless they are bound.
	ids  []string
	stop func()
}

// setLive says whether there is a workload to capture, and to keep conversions away from.
func (w *wrapping) setLive(isLive bool) {
	sockets := &w.captures
	switch {
	case isLive && sockets.stop == nil && sockets.ids != nil:
		sockets.stop = peers.Serve(slices.Clone(sockets.ids), w.answerCapture)
	case !isLive && sockets.stop != nil:
		sockets.stop()
		sockets.stop = nil
	}
}

// answerLook returns the task's present state, or nil after a fault. It does not wait for the workload to start.
func (w *wrapping) answerLook() (answer any) {
	guarded(func() {
		task := present.Describe(w.record.snapshot())
		task.Stacks = w.stacks.Load().Look()
		task.StacksOff = !w.settings.Stacks
		for i := range task.GPUs {
			lastMinute.Fill(&task.GPUs[i], time.Now())
		}
		answer = task
	})
	return answer
}

// answerCapture runs in the goroutine of the asker's connection.
func (w *wrapping) answerCapture(request peers.Request) peers.Reply {
	<-w.prepared
	run := w.record.snapshot()
	var reply peers.Reply
	switch {
	case w.tracer != nil:
		reply = w.tracer.Capture(request.Duration)
	case run.Tracing != nil:
		reply.Error = tracer.NoSession
	default:
		reply.Error = "it is not traced: " + run.Untraced
	}
	reply.Task = fmt.Sprintf("step %s, task %d on %s", run.Step, run.Task, run.Manifest.Node)
	return reply
}
