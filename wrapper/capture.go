package wrapper

import (
	"fmt"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/job"
	"github.com/gpuwrap/gpuwrap/internal/peers"
)

// capture is a request from "gpuwrap capture", on its way to the tracer.
type capture struct {
	duration time.Duration
	reply    chan peers.Reply
}

// answerCapture runs in the goroutine of the asker's connection.
func (w *wrapping) answerCapture(request peers.Request) peers.Reply {
	<-w.prepared
	run := w.record.snapshot()
	reply := peers.Reply{Error: "it is not traced: " + run.Untraced}
	if run.Tracing != nil {
		reply.Error = "its nsys has ended, or never started"
	}
	if w.tracer != nil {
		pending := capture{request.Duration, make(chan peers.Reply, 1)}
		select {
		case w.captures <- pending:
			reply = <-pending.reply
		case <-w.tracer.over:
		}
	}
	reply.Task = fmt.Sprintf("step %s, task %d on %s", run.Step, run.Task, run.Manifest.Node)
	return reply
}

// beginCapture first saves a default window that is open, so that the new one
// holds just what was asked for. Windows that the user chose are left alone.
func (t *tracer) beginCapture(request capture) {
	if t.window != nil && (t.window.Kind == job.WindowStart || t.window.Kind == job.WindowSteady) && t.refusal == "" {
		t.close(setback{})
	}
	switch {
	case t.refusal != "":
		request.reply <- peers.Reply{Error: t.refusal}
	case t.window != nil && t.window.Kind == job.WindowRange:
		request.reply <- peers.Reply{Error: "nsys is busy with the range that --range names"}
	case t.window != nil:
		request.reply <- peers.Reply{Error: "a window is open already"}
	default:
		t.capture = &request
		if t.open(job.WindowCapture); t.window != nil {
			t.deadline = time.Now().Add(request.duration)
		}
	}
}

// answer replies to the request that a closed window served, once the archive has it.
func (t *tracer) answer(window job.Window, saved bool, published *publication) {
	request := t.capture
	if request == nil {
		return
	}
	t.capture = nil
	reply := peers.Reply{Window: window.Index}
	if !saved {
		reply.Error = fmt.Sprintf("%s: %s", window.Cause, window.Detail)
	}
	go func() {
		select {
		case <-published.done:
		case <-time.After(t.workspace.publishPatience()):
		}
		request.reply <- reply
	}()
}
