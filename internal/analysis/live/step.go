package live

import (
	"context"
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"
	"sync"
	"time"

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

// step is one srun, with a Relay on each of a job's nodes.
type step struct {
	nodes int
	wait  time.Duration
	// requests is srun's input. It is nil if the relays answer only once.
	requests *os.File
	kill     context.CancelFunc
	// done is closed when srun has ended, and failure then says why, if it failed.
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
func startStep(relay Relay, nodes int, env environ.List) (*step, error) {
	s := &step{
		nodes: nodes, wait: relay.Wait, expected: nodes,
		done: make(chan struct{}), arrived: make(chan struct{}, 1), answers: map[string]nodeAnswer{},
	}
	args := []string{"stacks", "--relay", "--wait=" + relay.Wait.String(), relay.Job}
	var input io.ReadCloser
	if relay.Brief {
		args[0] = "watch"
		var err error
		input, s.requests, err = os.Pipe()
		if err != nil {
			return nil, err
		}
	}
	srun, err := peers.OnEachNode(relay.Job, strconv.Itoa(nodes), env, input, args...)
	srun.Stdout = &peers.ParcelReader[[]*present.Task]{Take: s.take}
	srun.Stderr = complaints{s}
	ctx, kill := context.WithCancel(context.Background())
	s.kill = kill
	go func() {
		defer close(s.done)
		if input != nil {
			defer input.Close()
		}
		s.failure = err
		if err == nil {
			s.failure = srun.Run(ctx)
		}
	}()
	return s, nil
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
		_ = s.requests.SetWriteDeadline(time.Now().Add(s.wait))
		_, _ = s.requests.WriteString("\n") // srun's end is noticed below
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
	if s.requests != nil {
		_ = s.requests.Close()
	}
	select {
	case <-s.done:
	case <-time.After(min(closeWait, s.wait)):
	}
	s.kill()
	<-s.done
}
