package e2e

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/stored/job"
	. "github.com/gpuwrap/gpuwrap/test/expect"
	. "github.com/gpuwrap/gpuwrap/test/testbed"
)

const slowingProgram = `import os, time, simgpu
def log_everything():
    time.sleep(0.16)
simgpu.init()
while not os.path.exists("done"):
    for _ in range(4):
        simgpu.launch(seconds=0.01)
    simgpu.synchronize()
    if os.path.exists("slow"):
        log_everything()`

func TestASlowdownGetsAWindowAndItsLine(t *testing.T) {
	Lengthy(t)
	onSimGPU(t, func(t *testing.T, u *user) {
		u = u.withGPU("load 95").with("GPUWRAP_START_WINDOW=1s", "GPUWRAP_STEADY_WINDOW=3s")
		p := u.gpuwrap("-- python3", WriteFile(t, u.path("slowing.py"), slowingProgram))
		u.awaitRun("a steady window at full speed", closed(1))
		u.awaitRun("that speed to be the job's pace", func(run *job.Run) bool { return time.Since(run.StartedAt) > 15*time.Second })
		u.touch("slow")
		u.withGPU("load 20")
		u.awaitRun("a window of the slow time", closed(2))
		u.touch("done")
		p.Exits(0)
		r := u.report()
		text := u.gpuwrap("report").Exits(0).Out.String()
		t.Log(text)
		Equal(t, "kinds", kinds(r), "start steady steady")
		first := r.Findings[0]
		Equal(t, "the first finding", first.ID, "slowdown")
		Equal(t, "its line", fmt.Sprint(filepath.Base(first.Where.File), ":", first.Where.Line), "slowing.py:3")
		Equal(t, "the slow window's cause is found", strings.Contains(Findings(r), "input-starved"), true)
		last := r.Windows[len(r.Windows)-1].Steady
		Equal(t, "the slow window is reported apart", 2*last.Busy() < last.Sum(), true)
		Contains(t, text, "The windows differ")
	})
}
