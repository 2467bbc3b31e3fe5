package limits

import (
	"golang.org/x/sys/unix"

	"github.com/gpuwrap/gpuwrap/internal/base/units"
)

// Ray's own default and bounds for its object store.
const (
	storePercent = 30
	minStore     = 75 * units.MiB
	maxStore     = 200e9
)

// RayMemory is how Ray should divide a task's memory. It is all 0 without a limit.
type RayMemory struct {
	// Total is heap and store together. The rest is for Ray's daemons and the driver.
	Total int64 `json:"total_bytes"`
	Store int64 `json:"object_store_bytes"`
}

// RayMemory gives Ray 90% of the task's memory, and fits the object store into the task's part of /dev/shm.
func (t Task) RayMemory() RayMemory {
	if t.Share.Memory.Value == 0 {
		return RayMemory{}
	}
	memory := RayMemory{Total: t.Share.Memory.Value / 10 * 9}
	memory.Store = memory.Total / 100 * storePercent
	// Store is only a cap, so this leaves the size to the user's proportion.
	if _, chosen := t.env.Lookup("RAY_DEFAULT_OBJECT_STORE_MEMORY_PROPORTION"); chosen {
		memory.Store = memory.Total
	}
	var shm unix.Statfs_t
	if unix.Statfs("/dev/shm", &shm) == nil && shm.Blocks > 0 {
		tasks := int64(max(t.Who.NodeTasks, 1))
		memory.Store = min(memory.Store, int64(shm.Bavail)*shm.Bsize/tasks/10*9)
	}
	memory.Store = min(max(memory.Store, minStore), maxStore)
	return memory
}
