package tracer

import (
	"fmt"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/stored/job"
	"github.com/gpuwrap/gpuwrap/internal/task/peers"
)

// NoSession is the answer to a capture once there is no nsys to take it.
const NoSession = "its nsys has ended, or never started"

// capture is a request from "gpuwrap capture".
type capture struct {
	duration time.Duration
	reply    chan peers.Reply
}

// Capture takes one more window, and returns once that is in the archive. Any goroutine may call it.
func (t *Tracer) Capture(duration time.Duration) peers.Reply {
	request := capture{duration, make(chan peers.Reply, 1)}
	select {
	case t.captures <- request:
		return <-request.reply
	case <-t.over:
		return peers.Reply{Error: NoSession}
	}
}

func (t *Tracer) openCapture(request capture) {
	// Saving the window before it may have shown that there can be no more.
	if t.state != idle {
		t.refuseCapture(request)
		return
	}
	t.open(job.WindowCapture, &request)
	if t.window != nil {
		t.window.deadline = t.setup.Node.Now().Add(request.duration)
	}
}

func (t *Tracer) refuseCapture(request capture) {
	why := "a window is open already"
	switch {
	case t.state == retired:
		why = t.whyRetired
	case t.state == finishing:
		why = beingEnded
	case t.window.Kind == job.WindowRange:
		why = "nsys is busy with the range that --range names"
	}
	request.reply <- peers.Reply{Error: why}
}

// answer replies to the capture that a closed window served, once the archive has the window.
func (w *window) answer(saved bool, awaitArchive func()) {
	if w.capture == nil {
		return
	}
	reply := peers.Reply{Window: w.Index}
	if !saved {
		reply.Error = fmt.Sprintf("%s: %s", w.Cause, w.Detail)
	}
	go func() {
		awaitArchive()
		w.capture.reply <- reply
	}()
}
