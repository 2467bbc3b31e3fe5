package live

import (
	"cmp"
	"context"
	"os"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/base/environ"
	"github.com/gpuwrap/gpuwrap/internal/system/slurm"
	"github.com/gpuwrap/gpuwrap/internal/task/peers"
	"github.com/gpuwrap/gpuwrap/internal/task/present"
)

// These spare Slurm's controller, and the job's count of steps.
const (
	queryEvery      = 10 * time.Second
	firstRetryAfter = time.Minute
)

// queued is where a job stands in Slurm's queue. Its state is "" if that is unknown.
type queued struct {
	state  State
	reason string
	// isOthers means that the id is that of another user's job.
	isOthers bool
	// job has no nodes unless it runs.
	job peers.RunningJob
}

func queuedOf(record slurm.Record) queued {
	switch {
	case record.State == "":
		return queued{}
	case record.UID >= 0 && record.UID != os.Getuid():
		return queued{isOthers: true}
	case record.State == slurm.Running:
		return queued{state: Running, job: peers.RunningJob{ID: record.ID, Parts: []peers.Part{{Nodes: record.Nodes}}}}
	case record.State == "SUSPENDED" || record.State == "STOPPED":
		return queued{state: Suspended}
	case record.State == slurm.Requeued:
		return queued{state: Pending, reason: "Requeued"}
	case record.HasEnded() || record.State == slurm.Completing || record.State == "BOOT_FAIL":
		return queued{state: Ended}
	case record.State == slurm.Pending:
		return queued{state: Pending, reason: cmp.Or(record.Reason, "None")}
	}
	// The others, such as CONFIGURING, come before a start.
	return queued{state: Pending, reason: record.State}
}

// nodes reaches the wrappers of a job under Slurm.
type nodes struct {
	relay Relay
	env   environ.List
	// queued is what Slurm last said, and problem is why some nodes did not answer in the last round.
	queued  queued
	problem string
	// seemsRunning means that the archive has tasks that run.
	seemsRunning bool

	step                *step
	nextQuery, nextStep time.Time
	// retryAfter doubles with each step that is started.
	retryAfter time.Duration
}

// ask may return a task twice, since this node is asked directly too. That works where srun does not.
func (n *nodes) ask(ctx context.Context) []*present.Task {
	here := make(chan []*present.Task, 1)
	go func() { here <- n.relay.ask(ctx) }()
	return append(n.askThroughSlurm(ctx, time.Now()), <-here...)
}

func (n *nodes) askThroughSlurm(ctx context.Context, now time.Time) []*present.Task {
	if n.step != nil && n.step.hasEnded() {
		n.close()
		n.nextQuery = now // the job has probably ended
	}
	if (n.step == nil || n.problem != "") && !now.Before(n.nextQuery) {
		n.query(ctx)
		n.nextQuery = now.Add(queryEvery)
	}
	if n.queued.state != Running {
		n.close()
		return nil
	}
	if n.step == nil && n.queued.job.Nodes() > 0 && !now.Before(n.nextStep) {
		n.start(now)
	}
	if n.step == nil {
		return nil
	}
	var tasks []*present.Task
	tasks, n.problem = n.step.round(ctx)
	return tasks
}

func (n *nodes) query(ctx context.Context) {
	standing, known := slurm.Client{Env: n.env}.Standing(ctx, n.relay.Job)
	n.queued = queuedOf(standing.Record)
	if n.step != nil && !known {
		n.queued.state = Running // the controller is slow, and the step still lives
	}
	// A busy controller gets more time, if there is reason to think that the job runs.
	isSlow := !known && n.seemsRunning
	hasComponents := n.queued.state == Running && standing.Leader != ""
	if n.step != nil || !isSlow && !hasComponents {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, n.relay.Wait)
	defer cancel()
	jobs, err := peers.FindRunningJobs(ctx, cmp.Or(standing.Leader, n.relay.Job), n.env)
	if err != nil {
		n.queued.job = peers.RunningJob{}
		n.problem = err.Error()
		return
	}
	n.queued.state = Running
	n.queued.job = jobs[0]
}

func (n *nodes) start(now time.Time) {
	n.retryAfter = max(2*n.retryAfter, firstRetryAfter)
	n.nextStep = now.Add(n.retryAfter)
	relay := n.relay
	relay.Job = n.queued.job.ID
	var err error
	n.step, err = startStep(relay, n.queued.job.Nodes(), n.env, n.queued.job.Parts...)
	if err != nil {
		n.problem = err.Error()
	}
}

func (n *nodes) close() {
	if n.step != nil {
		n.step.close()
		n.step = nil
	}
}
