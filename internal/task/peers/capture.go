package peers

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/base/environ"
	"github.com/gpuwrap/gpuwrap/internal/base/text"
	"github.com/gpuwrap/gpuwrap/internal/stored/job"
)

// Capturer asks the wrappers of a running job for one more trace window.
type Capturer struct {
	// Job is an id in any of Slurm's forms but a SLUID, and Step is "" for all of its steps.
	Job, Step string
	Duration  time.Duration
	// Env is for squeue and srun.
	Env environ.List
	Out io.Writer
}

// Here asks the wrappers on this node, and prints a line for each. A node
// without any is no error: a job need not be wrapped on all of its nodes.
func (c Capturer) Here() error { return c.askHere(c.print) }

// HereAsJSON is Here with each Reply as a line of JSON. It is what Everywhere runs on each node.
func (c Capturer) HereAsJSON() error {
	encoder := json.NewEncoder(c.Out)
	return c.askHere(func(reply Reply) error { return encoder.Encode(reply) })
}

// Everywhere asks on all of the job's nodes. It fails unless some task saved a window.
func (c Capturer) Everywhere(ctx context.Context) error {
	var answered, saved bool
	take := func(reply Reply) error {
		answered = true
		saved = saved || reply.Error == ""
		return c.print(reply)
	}
	var err error
	if strings.HasPrefix(c.Job, job.LocalCluster) {
		err = c.askHere(take)
	} else {
		err = c.askEachJob(ctx, take)
	}
	switch {
	case saved:
		fmt.Fprintln(c.Out, "see it with: gpuwrap report", text.ShellWord(StepName(c.Job, c.Step)))
		return err
	case err != nil:
		return err
	case answered:
		return errors.New("no window was saved")
	}
	return fmt.Errorf("job %s has no workload running under gpuwrap", StepName(c.Job, c.Step))
}

// askEachJob takes the elements of an array one after the other, and goes on after one that fails.
func (c Capturer) askEachJob(ctx context.Context, take func(Reply) error) error {
	jobs, err := FindRunningJobs(ctx, c.Job, c.Env)
	for _, running := range jobs {
		if len(jobs) > 1 {
			fmt.Fprintf(c.Out, "job %s:\n", text.Printable(running.Name))
		}
		err = errors.Join(err, c.askThroughSlurm(ctx, running, take))
	}
	return err
}

// askHere asks all at once, so that their windows cover the same time.
func (c Capturer) askHere(take func(Reply) error) error {
	wrappers := ownGroup(StepName(c.Job, c.Step))
	pids := wrappers.live()
	replies := make([]Reply, len(pids))
	var asking sync.WaitGroup
	for i, pid := range pids {
		asking.Go(func() {
			reply, err := wrappers.ask(pid, Request{Duration: c.Duration})
			if err != nil {
				reply = Reply{Task: fmt.Sprint("wrapper ", pid), Error: err.Error()}
			}
			replies[i] = reply
		})
	}
	asking.Wait()
	slices.SortFunc(replies, func(a, b Reply) int { return strings.Compare(a.sentence(), b.sentence()) })
	for _, reply := range replies {
		if err := take(reply); err != nil {
			return err
		}
	}
	return nil
}

func (c Capturer) print(reply Reply) error {
	_, err := fmt.Fprintln(c.Out, text.Printable(reply.sentence()))
	return err
}

func (r Reply) sentence() string {
	if r.Error != "" {
		return fmt.Sprintf("%s: no window: %s", r.Task, r.Error)
	}
	return fmt.Sprintf("%s: saved window %d", r.Task, r.Window)
}
