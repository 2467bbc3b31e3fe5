package wrapper

import (
	"fmt"

	"github.com/gpuwrap/gpuwrap/internal/task/peers"
	"github.com/gpuwrap/gpuwrap/internal/task/tracer"
)

// serve lets "gpuwrap capture" reach this run, and tells other gpuwrap processes
// not to convert a trace beside its workload.
func (w *wrapping) serve() {
	run := w.record.snapshot()
	w.stopServing = peers.Serve([]string{w.task.ID, run.JobID()}, w.answerCapture)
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
