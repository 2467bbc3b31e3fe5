package archive

import (
	"time"

	"github.com/gpuwrap/gpuwrap/internal/system/proc"
)

// State is what has become of a run's wrapper.
type State string

// The states of a run.
const (
	Running  State = "running"
	Finished State = "finished"
	// Killed means that the wrapper ended without its last write.
	Killed State = "killed"
)

// missedHeartbeats is how many rewrites a run on another node may miss before it counts as killed.
const missedHeartbeats = 6

// State judges a run by the best evidence at hand.
func (c *Contents) State(run Run) State {
	if run.Finished {
		return Finished
	}
	for _, manifest := range c.Manifests {
		if manifest.Job == run.Manifest.Job && manifest.Node == run.Manifest.Node && manifest.EndedAt.After(run.StartedAt) {
			return Killed
		}
	}
	alive, known := proc.Host.Alive(run.Wrapper)
	if alive || !known && time.Since(run.UpdatedAt) < missedHeartbeats*run.HeartbeatInterval() {
		return Running
	}
	return Killed
}
