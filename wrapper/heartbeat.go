package wrapper

import (
	"time"

	"github.com/gpuwrap/gpuwrap/internal/stored/job"
)

// archiveWritesPerSecond is how often a step's tasks, all together, rewrite a record on shared storage.
const archiveWritesPerSecond = 20

// heartbeatSeconds is how long each of a step's tasks waits between writes to the archive.
func heartbeatSeconds(tasks int) int {
	spread := time.Duration((tasks+archiveWritesPerSecond-1)/archiveWritesPerSecond) * time.Second
	return int(min(max(spread, job.DefaultHeartbeat), job.MaxHeartbeat) / time.Second)
}

// saveSchedule says when a record is saved: once in each heartbeat, and more often
// at first, so that a run that is killed young leaves its figures.
type saveSchedule struct {
	heartbeat time.Duration
	saved     bool
	// lastSave is the run's age at that time.
	lastSave time.Duration
}

// isDue reports whether to save now. It takes for granted that the caller then does.
func (s *saveSchedule) isDue(age time.Duration) bool {
	shortest := s.heartbeat / 15 // a second, in a small job
	interval := min(max(age/2, shortest), s.heartbeat)
	if s.saved && age-s.lastSave < interval {
		return false
	}
	s.saved = true
	s.lastSave = age
	return true
}
