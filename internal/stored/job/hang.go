package job

import "time"

// Hang is a time in which none of the task's ranks made progress.
type Hang struct {
	Since time.Time `json:"since"`
	// Ended means that gpuwrap ended the workload for it, under --on-hang=end.
	Ended bool `json:"ended,omitempty"`
}
