package live

import (
	"context"
	"fmt"
	"io"
	"os"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/gpuwrap/gpuwrap/internal/base/environ"
	"github.com/gpuwrap/gpuwrap/internal/base/text"
	"github.com/gpuwrap/gpuwrap/internal/base/units"
	"github.com/gpuwrap/gpuwrap/internal/task/peers"
	"github.com/gpuwrap/gpuwrap/internal/task/present"
)

const (
	// closeWait lets srun end its step in good order before it is killed.
	closeWait = 2 * time.Second
	// maxComplaint is how much of srun's messages is kept.
	maxComplaint = 1000
)

// step has a Relay on each of a job's nodes. It is one srun, or one for each component of a heterogeneous job.
type step struct {
	nodes int
	wait  time.Duration
	// requests has each srun's input. It is empty if the relays answer only once.
	requests []*os.File
	kill     context.CancelFunc
	// done is closed when every srun has ended, and failure then says why, if one failed.
	done    chan struct{}
	failure error
	// arrived is signalled after each answer.
	arrived chan struct{}
	// roundBegan is when the nodes were last asked, and expected is how many answered then.
	roundBegan time.Time
	expected   int

	mu        sync.Mutex
	answers   map[string]nodeAnswer
	complaint []byte
}

type nodeAnswer struct {
	tasks []*present.Task
	at    time.Time
}

// startStep starts the relays. If they are Brief, they stay for further rounds.
// A job's components each get an srun, since one that spans them gives its input to only one.
func startStep(relay Relay, nodes int, env environ.List, components ...peers.Part) (*step, error) {
	s := &step{
		nodes: nodes, wait: relay.Wait, expected: nodes,
		done: make(chan struct{}), arrived: make(chan struct{}, 1), answers: map[string]nodeAnswer{},
	}
	if len(components) == 0 {
		components = []peers.Part{{Nodes: nodes}}
	}
	ctx, kill := context.WithCancel(context.Background())
	s.kill = kill
	var sruns errgroup.Group
	var err error
	for _, part := range components {
		var input io.ReadCloser
		input, err = s.newInput(relay)
		if err != nil {
			break
		}
		sruns.Go(func() error { return s.run(ctx, relay, part, env, input) })
	}
	go func() {
		defer close(s.done)
		s.failure = sruns.Wait()
	}()
	if err != nil {
		s.close()
		return nil, err
	}
	return s, nil
}

// newInput returns nil if the relays answer only once.
func (s *step) newInput(relay Relay) (input io.ReadCloser, err error) {
	if !relay.Brief {
		return input, nil
	}
	input, requests, err := os.Pipe()
	if err == nil {
		s.requests = append(s.requests, requests)
	}
	return input, err
}

func (s *step) run(ctx context.Context, relay Relay, part peers.Part, env environ.List, input io.ReadCloser) error {
	command := "stacks"
	if input != nil {
		command = "watch"
		defer input.Close()
	}
	job := peers.RunningJob{ID: relay.Job, Parts: []peers.Part{part}}
	srun, err := peers.OnEachNode(job, env, input, command, "--relay", "--wait="+relay.Wait.String(), relay.Job)
	if err != nil {
		return err
	}
	srun.Stdout = &peers.ParcelReader[[]*present.Task]{Take: s.take}
	srun.Stderr = complaints{s}
	return srun.Run(ctx)
}

func (s *step) take(sender string, tasks []*present.Task) {
	s.mu.Lock()
	s.answers[sender] = nodeAnswer{tasks, time.Now()}
	s.mu.Unlock()
	select {
	case s.arrived <- struct{}{}:
	default:
	}
}

// complaints keeps the start of what srun says on stderr.
type complaints struct{ *step }

func (c complaints) Write(data []byte) (int, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.complaint = append(c.complaint, data[:min(len(data), maxComplaint-len(c.complaint))]...)
	return len(data), nil
}

// round asks the nodes. problem says why some did not answer, or is "".
func (s *step) round(ctx context.Context) (tasks []*present.Task, problem string) {
	// An answer that came too late for the round before counts in this one.
	previous := s.roundBegan
	if !previous.IsZero() {
		s.roundBegan = time.Now()
		for _, requests := range s.requests {
			_ = requests.SetWriteDeadline(s.roundBegan.Add(s.wait))
			_, _ = requests.WriteString("\n") // srun's end is noticed below
		}
	}
	s.await(ctx)
	if previous.IsZero() {
		s.roundBegan = time.Now()
	}
	tasks, answered := s.answersSince(previous)
	// A node that is down then holds up only one round.
	s.expected = max(answered, 1)
	if answered >= s.nodes {
		return tasks, ""
	}
	return tasks, s.explain(s.nodes - answered)
}

func (s *step) await(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, s.wait)
	defer cancel()
	for ctx.Err() == nil && !s.hasEnded() {
		if _, answered := s.answersSince(s.roundBegan); answered >= s.expected {
			return
		}
		select {
		case <-s.arrived:
		case <-s.done:
		case <-ctx.Done():
		}
	}
}

func (s *step) answersSince(moment time.Time) (tasks []*present.Task, nodes int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, answer := range s.answers {
		if answer.at.After(moment) {
			tasks = append(tasks, answer.tasks...)
			nodes++
		}
	}
	return tasks, nodes
}

func (s *step) explain(silentNodes int) string {
	s.mu.Lock()
	complaint, _, _ := strings.Cut(strings.TrimSpace(string(s.complaint)), "\n")
	s.mu.Unlock()
	switch {
	case complaint != "":
		return text.Clip(complaint, 120)
	case s.hasEnded() && s.failure != nil:
		return "srun: " + s.failure.Error()
	case s.hasEnded():
		return "srun brought nothing from " + units.Plural(silentNodes, "node")
	}
	return fmt.Sprintf("%s gave no answer in %v", units.Plural(silentNodes, "node"), s.wait)
}

func (s *step) hasEnded() bool {
	select {
	case <-s.done:
		return true
	default:
		return false
	}
}

// close ends the relays by closing their input.
func (s *step) close() {
	for _, requests := range s.requests {
		_ = requests.Close()
	}
	select {
	case <-s.done:
	case <-time.After(min(closeWait, s.wait)):
	}
	s.kill()
	<-s.done
}
