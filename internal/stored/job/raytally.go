package job

import (
	"path/filepath"
	"time"
)

// RayTallyFile names a RayTally in a run's directory. Each writer has an id of its own, and a reader adds up all; "*" gives their pattern.
func RayTallyFile(id string) string { return "ray-tasks-" + id + ".json" }

// IsRayTally recognises one by its name.
func IsRayTally(name string) bool {
	matches, _ := filepath.Match(RayTallyFile("*"), name)
	return matches
}

// RayTally counts the tasks in some of Ray's task events.
type RayTally struct {
	Format int `json:"format"`
	// Nodes has the work by the address of the node that did it.
	Nodes map[string]RayWork `json:"nodes"`
	// Bytes is the size of the events that were counted, and DroppedBytes that of those which were not kept.
	Bytes        int64 `json:"bytes"`
	DroppedBytes int64 `json:"dropped_bytes"`
}

// RayWork is the tasks and actors' methods that have run to their end, and the time that they took together.
type RayWork struct {
	Tasks int64         `json:"tasks"`
	Time  time.Duration `json:"time_ns"`
}

// Add adds other work to this.
func (w *RayWork) Add(other RayWork) {
	w.Tasks += other.Tasks
	w.Time += other.Time
}
