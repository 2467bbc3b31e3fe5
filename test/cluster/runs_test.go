package cluster

import (
	"fmt"
	"strings"
	"testing"
	"time"

	. "github.com/gpuwrap/gpuwrap/test/expect"
)

// steppingProgram takes steps of 20 ms on the GPU, and as many more on the host as its argument says. It fails if that is no number.
const steppingProgram = `import sys, time, torch, simgpu
pause = int(sys.argv[1]) / 1000
simgpu.init()
for batch in torch.utils.data.DataLoader(range(60), num_workers=1):
    time.sleep(pause)
    simgpu.copy(1 << 20)
    for _ in range(20):
        simgpu.launch(seconds=0.001)
    if pause:
        simgpu.synchronize()
simgpu.synchronize()
`

func TestASweepsElementsHaveTheirOutcomeAndStepTime(t *testing.T) {
	Lengthy(t)
	u := logIn(t).withPyTorchOnSimGPU()
	WriteFile(t, u.path("steps.py"), steppingProgram)
	b := u.sbatch("--array=0-2 --mem=3G --gres=gpu:1", `set -- 10 60 oops; shift $SLURM_ARRAY_TASK_ID; srun gpuwrap --label "pause=$1" -- python steps.py $1`)
	r := b.finish()
	t.Log(u.run("gpuwrap report " + b.id))
	var rows []string
	for _, row := range r.Sweep {
		rows = append(rows, row.Label+" "+row.Outcome())
	}
	Equal(t, "the rows", strings.Join(rows, ", "), "pause=10 completed, pause=60 completed, pause=oops failed")
	for i, least := range []time.Duration{30 * time.Millisecond, 80 * time.Millisecond} {
		step := time.Duration(*r.Sweep[i].StepNS)
		Equal(t, fmt.Sprint("a step of ", step, " being one of ", least), step >= least && step < 2*least, true)
	}
}

func TestRunsInOneSallocAreReportedAndComparedApart(t *testing.T) {
	Lengthy(t)
	u := logIn(t).withPyTorchOnSimGPU()
	WriteFile(t, u.path("steps.py"), steppingProgram)
	const session = "srun gpuwrap --label slow -- python steps.py 60; srun gpuwrap --label fast -- python steps.py 0"
	said := u.run("salloc --mem=3G --gres=gpu:1 bash -c '" + session + "' 2>&1")
	slow := u.report("slow")
	Contains(t, said, "gpuwrap report "+slow.Jobs[0].Job+".0\n", "gpuwrap report "+slow.Jobs[0].Job+".1\n")
	Equal(t, "the slow run's line", slow.Findings[0].Where.Line, 5)
	Equal(t, "the fast run's tasks", len(u.report("fast").Tasks), 1)
	compared := u.run("gpuwrap diff slow fast")
	t.Log(compared, u.run("gpuwrap report "+slow.Jobs[0].Job))
	Contains(t, compared, "A step takes", "Only in slow", "[input-starved]")
}
