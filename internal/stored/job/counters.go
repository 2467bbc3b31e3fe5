package job

import (
	"cmp"
	"time"
)

// Obstacle says why a job does not get the GPU's hardware counters.
type Obstacle string

// The obstacles.
const (
	NoLease          Obstacle = "no-lease"
	LeaseRefused     Obstacle = "lease-refused"
	LeaseExpired     Obstacle = "lease-expired"
	PauseFailed      Obstacle = "pause-failed"
	EmbeddedExporter Obstacle = "embedded-exporter"
	OtherProfiler    Obstacle = "other-profiler"
	NoPermission     Obstacle = "no-permission"
	Unsupported      Obstacle = "unsupported"
)

// Counters is what the Prolog decided about a job's use of the counters.
type Counters struct {
	// Asked is set if the job asked for the lease, or the site gives it to every job.
	Asked bool `json:"asked"`
	// NeedsPause means that DCGM may hold the counters unless it is paused.
	NeedsPause bool `json:"needs_pause"`
	// LeaseUntil is zero without a lease.
	LeaseUntil time.Time `json:"lease_until,omitzero"`
	// Obstacle is the one that the Prolog could foresee.
	Obstacle Obstacle `json:"obstacle,omitempty"`
	Detail   string   `json:"detail,omitempty"`
}

// CounterUse says whether a task collected the counters, and if not, why.
type CounterUse struct {
	Collected bool `json:"collected"`
	// ByOtherTask means that another task on the same GPU collects them.
	ByOtherTask bool     `json:"by_other_task,omitempty"`
	Obstacle    Obstacle `json:"obstacle,omitempty"`
	Detail      string   `json:"detail,omitempty"`
}

var obstacleWords = map[Obstacle]struct{ what, cure string }{
	NoLease:      {"the job has no counter lease, and DCGM holds the counters", "Submit the job with --comment=gpuwrap:counters."},
	LeaseRefused: {"this site grants no counter leases", "Ask the admins about the counter_lease setting."},
	LeaseExpired: {"the job's counter lease ran out", "Take the window earlier in the job, or ask the admins to raise lease_limit."},
	PauseFailed:  {"DCGM could not be paused", "Ask the admins to run gpuwrap doctor on the node."},
	EmbeddedExporter: {
		"dcgm-exporter holds the counters with an engine of its own, which no pause reaches",
		"Ask the admins to start it with -r localhost:5555, so that it uses nv-hostengine.",
	},
	OtherProfiler: {"another profiler holds the counters", "Wait until it has finished, or take the whole node with --exclusive."},
	NoPermission: {
		"the driver keeps the counters from ordinary users",
		"Ask the admins to load the driver with NVreg_RestrictProfilingToAdminUsers=0.",
	},
	Unsupported: {"nsys cannot sample this GPU's counters", "They need a Turing or later GPU, and an nsys that knows it."},
}

// Explain gives the cause as a clause, and the cure as a sentence.
func (o Obstacle) Explain() (what, cure string) {
	words := obstacleWords[o]
	return cmp.Or(words.what, string(o)), words.cure
}
