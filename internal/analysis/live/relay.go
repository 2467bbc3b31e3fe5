package live

import (
	"bufio"
	"context"
	"crypto/rand"
	"io"
	"slices"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/analysis/code"
	"github.com/gpuwrap/gpuwrap/internal/stored/job"
	"github.com/gpuwrap/gpuwrap/internal/stored/stacks"
	"github.com/gpuwrap/gpuwrap/internal/task/peers"
	"github.com/gpuwrap/gpuwrap/internal/task/present"
)

// relayIdleLimit ends a relay whose srun was killed or stopped. Slurm does not close a task's input then.
const relayIdleLimit = time.Minute

// Relay is what runs on each of a job's nodes, and sends the answers of the wrappers there through srun.
type Relay struct {
	Job string
	// Wait is how long the asker waits for all nodes.
	Wait time.Duration
	// Brief cuts the stacks down to what names each process's line.
	Brief bool
}

// Run answers once at its start, and again for each line of requests, until those or ctx end.
func (r Relay) Run(ctx context.Context, requests io.Reader, out io.Writer) error {
	// Requests that come during an answer count as one.
	asked := make(chan struct{}, 1)
	go func() {
		defer close(asked)
		for lines := bufio.NewScanner(requests); lines.Scan(); {
			select {
			case asked <- struct{}{}:
			default:
			}
		}
	}()
	sender := rand.Text()
	for isAsked := true; isAsked; {
		if err := peers.SendParcel(out, sender, r.ask(ctx)); err != nil {
			return err
		}
		select {
		case _, isAsked = <-asked:
		case <-time.After(relayIdleLimit + r.Wait):
			return nil
		case <-ctx.Done():
			return nil
		}
	}
	return nil
}

// ask gives this node's wrappers half of the time, so that a stopped one does not make the others' answers late.
func (r Relay) ask(ctx context.Context) []*present.Task {
	ctx, cancel := context.WithTimeout(ctx, r.Wait/2)
	defer cancel()
	tasks := peers.Look[present.Task](ctx, r.Job)
	if r.Brief {
		for _, task := range tasks {
			abridge(&task.Stacks)
		}
	}
	return tasks
}

// abridge keeps each process's main thread, and of that only its place.
func abridge(snapshot *stacks.Snapshot) {
	for i := range snapshot.Processes {
		process := &snapshot.Processes[i]
		main := process.MainThread()
		main.Frames = placeFrames(main.Frames)
		process.Threads = []stacks.Thread{main}
	}
}

// placeFrames returns the library's call and the user's line, or else the innermost frame.
// It returns the whole stack where the place cannot be told without it, as under python -c.
func placeFrames(frames []job.Frame) []job.Frame {
	place := code.Locate(frames)
	short := frames[:min(len(frames), 1)]
	switch {
	case place.Call != nil:
		short = []job.Frame{*place.Call, *place.Own}
	case place.Own != nil:
		short = []job.Frame{*place.Own}
	}
	if own := code.Locate(short).Own; (own == nil) != (place.Own == nil) || own != nil && *own != *place.Own {
		return frames
	}
	return slices.Clone(short)
}
