package wrapper

import (
	"slices"
	"sync"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/stored/job"
)

// record is the run's record, which the sampling and the tracing both change.
type record struct {
	mu  sync.Mutex
	run job.Run
}

func (r *record) change(edit func(*job.Run)) {
	r.mu.Lock()
	defer r.mu.Unlock()
	edit(&r.run)
}

// snapshot returns a copy that later changes do not reach.
func (r *record) snapshot() *job.Run {
	r.mu.Lock()
	defer r.mu.Unlock()
	run := r.run
	run.UpdatedAt = time.Now().UTC()
	run.Failures = slices.Clone(run.Failures)
	if run.Tracing != nil {
		run.Tracing = run.Tracing.Clone()
	}
	return &run
}

func (r *record) startedAt() time.Time {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.run.StartedAt
}
