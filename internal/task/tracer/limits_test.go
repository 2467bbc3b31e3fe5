package tracer

import (
	"fmt"
	"testing"

	"github.com/gpuwrap/gpuwrap/internal/base/units"
	"github.com/gpuwrap/gpuwrap/internal/stored/job"
	"github.com/gpuwrap/gpuwrap/internal/system/cgroup"
	"github.com/gpuwrap/gpuwrap/internal/task/nsys"
	. "github.com/gpuwrap/gpuwrap/test/expect"
)

func TestTheRoomIsThatUnderTheLimitAsItIsNow(t *testing.T) {
	root := Tree(t, map[string]string{
		"job/memory.max": "9000", "job/memory.current": "1000", "job/memory.stat": "anon 1000\n", "job/memory.events": "oom 0\n",
	})
	host := Host{Memory: cgroup.Group{Mount: root, Path: "/job", Unified: true}.MemoryLimits()}
	WriteFile(t, root+"/job/memory.max", "1200")
	Equal(t, "the room", fmt.Sprint(host.Headroom()), "200 true")
	Equal(t, "the limit", host.MemoryLimit(), 1200)
}

func TestTracingsShareFollowsALoweredLimit(t *testing.T) {
	w := newWorld(t, nil)
	w.pass(second)
	Equal(t, "the processes allowed at first", w.allowed, 8)
	w.loweredLimit = 600 * units.MiB
	w.room = 500 * units.MiB
	w.pass(second)
	Equal(t, "the processes allowed", w.allowed, 4)
	bounds := w.tracer.setup.Bounds.under(w.tracer.memory.latest.Load().limit)
	Equal(t, "a window of 19 MiB", bounds.exceeded(nsys.Storage{Events: 19 * units.MiB}, units.TiB).Cause, job.CauseSizeLimit)
}

func TestNsysLeavesSoonerWhereAnyKillEndsTheJob(t *testing.T) {
	for _, c := range []struct {
		room            int64
		usual, reserved level
	}{{400, calm, calm}, {200, calm, low}, {100, calm, critical}, {50, low, critical}} {
		w := newWorld(t, nil)
		setup := w.tracer.setup
		Equal(t, fmt.Sprint("the usual level at ", c.room), newMemoryGuard(setup).judge(c.room*units.MiB, w.now), c.usual)
		setup.Bounds = setup.Bounds.WithReserve()
		Equal(t, fmt.Sprint("the level at ", c.room), newMemoryGuard(setup).judge(c.room*units.MiB, w.now), c.reserved)
		w.room = c.room * units.MiB
		Equal(t, fmt.Sprint("starting at ", c.room), setup.Bounds.TooTightToStart(w).Cause == "", c.reserved == calm)
	}
}
