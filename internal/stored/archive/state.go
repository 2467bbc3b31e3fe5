package archive

import (
	"time"

	"github.com/gpuwrap/gpuwrap/internal/stored/job"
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

// State judges a run by the best evidence at hand: its own last write, the Epilog's
// manifest, its process if that is on this node, Slurm's record, and else the age of its own.
func (c *Contents) State(run Run) State {
	if run.Finished {
		return Finished
	}
	if c.lastEnd(run).After(run.StartedAt) {
		return Killed
	}
	alive, known := proc.Host.Alive(run.Wrapper)
	if !known && isOverBySlurm(run) {
		return Killed
	}
	isRecent := time.Since(run.UpdatedAt) < missedHeartbeats*run.HeartbeatInterval()
	if alive || !known && isRecent {
		return Running
	}
	return Killed
}

// isOverBySlurm reports whether the run's job has ended, its grace period has passed, and the record has stood still since.
func isOverBySlurm(run Run) bool {
	const usualKillWait = 30 * time.Second
	outcome := run.Manifest.Outcome
	return outcome != nil && !outcome.EndedAt.IsZero() && time.Since(outcome.EndedAt) > usualKillWait &&
		time.Since(run.UpdatedAt) > run.HeartbeatInterval()
}

// isUnsure reports whether a run that seems to be running has missed a rewrite.
func isUnsure(run Run) bool {
	return time.Since(run.UpdatedAt) > 2*run.HeartbeatInterval()
}

// lastEnd is when an Epilog last ran for the run's job on the run's node.
func (c *Contents) lastEnd(run Run) time.Time {
	ends := c.ends
	if ends.manifests != len(c.Manifests) {
		// The caller filled in Manifests itself.
		ends = endIndex{}
		for _, manifest := range c.Manifests {
			ends.add(manifest)
		}
	}
	return ends.latest[jobOnNode{run.Manifest.Job, run.Manifest.Node}]
}

type jobOnNode struct{ job, node string }

// endIndex spares each run of a large job array a search through all the manifests.
type endIndex struct {
	manifests int
	latest    map[jobOnNode]time.Time
}

func (e *endIndex) add(manifest job.Manifest) {
	if e.latest == nil {
		e.latest = map[jobOnNode]time.Time{}
	}
	e.manifests++
	key := jobOnNode{manifest.Job, manifest.Node}
	if manifest.EndedAt.After(e.latest[key]) {
		e.latest[key] = manifest.EndedAt
	}
}
