package usage

import (
	"fmt"
	"testing"

	"github.com/gpuwrap/gpuwrap/internal/system/cgroup"
	"github.com/gpuwrap/gpuwrap/internal/system/proc"
	. "github.com/gpuwrap/gpuwrap/test/expect"
)

// limitNotes keeps the sizes in MiB that the limit has changed to.
type limitNotes struct {
	*world
	sizes []int64
}

func (n *limitNotes) MemoryLimitChanged(limit cgroup.MemoryLimit) {
	n.sizes = append(n.sizes, limit.Bytes/mib)
}

func TestALoweredLimitIsFollowed(t *testing.T) {
	w := newWorld(t, true)
	notes := &limitNotes{world: w}
	w.meter.setup.Observer = notes
	w.meter.setup.CurrentLimits = w.meter.setup.Group.MemoryLimits
	w.run(proc.Stat{PID: first}, 700, 0)
	w.hold(700, 50)
	w.sample()
	Equal(t, "the changes while the limit cannot be read", len(notes.sizes), 0)

	w.living = nil
	w.run(proc.Stat{PID: first}, 200, 0)
	w.hold(200, 50)
	w.sample()
	w.write("cgroup/job_7/memory.max", "%d\n", 300*mib)
	Equal(t, "being at the limit", w.sample().AtLimit != nil, false)
	w.hold(245, 50)
	used := w.sample()
	Equal(t, "the changes", fmt.Sprint(notes.sizes), "[300]")
	Equal(t, "warnings", w.warnings, 1)
	Equal(t, "being at the new limit", used.AtLimit != nil, true)
	Equal(t, "the earlier peak", used.PeakMemory/mib, 700)
}
