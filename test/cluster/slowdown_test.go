package cluster

import (
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/stored/job"
	. "github.com/gpuwrap/gpuwrap/test/expect"
)

const slowingTraining = `import os, time, device, torch, torch.distributed as dist
class Data(torch.utils.data.IterableDataset):
    def __iter__(self):
        while True:
            if os.environ["RANK"] == "1" and os.path.exists("slow"): time.sleep(0.2)
            yield int(os.path.exists("done"))
dist.init_process_group("gloo")
device.init()
for is_done in torch.utils.data.DataLoader(Data(), num_workers=1):
    device.train_step(40)
    dist.all_reduce(is_done)
    device.synchronize()
    if is_done: break
`

func TestASlowdownIsTracedToOneRanksLoader(t *testing.T) {
	Lengthy(t)
	u := logIn(t).withPyTorchOnSimGPU()
	setLoad := func(percent string) {
		for _, node := range nodes {
			gpus := Content(t, filepath.Join(dir, node, "run/nvml-stub"))
			WriteFile(t, u.path(node+".nvml"), strings.ReplaceAll(gpus, "Stub GPU\n", "Stub GPU\nset load "+percent+"\n"))
		}
	}
	setLoad("95")
	WriteFile(t, u.path("train.py"), slowingTraining)
	const task = "NVML_STUB=$PWD/$SLURMD_NODENAME.nvml exec gpuwrap -- torchrun --nnodes=2 --node-rank=$SLURM_NODEID --master-addr=n1 train.py"
	b := u.sbatch("-N2 -c2 --mem=3G --gres=gpu:1", "GPUWRAP_START_WINDOW=1s GPUWRAP_STEADY_WINDOW=3s srun -c2 sh -c '"+task+"'")
	awaitWindows := func(count int) {
		Eventually(t, "both tasks' windows", func() bool {
			runs := u.runs(b.id)
			return len(runs) == 2 && !slices.ContainsFunc(runs, func(run *job.Run) bool {
				return run.Tracing == nil || len(run.Tracing.Windows) < count || run.Tracing.Windows[count-1].ClosedAt.IsZero()
			})
		})
	}
	awaitWindows(2)
	Eventually(t, "that speed to be the job's pace", func() bool { return time.Since(u.runs(b.id)[0].StartedAt) > 30*time.Second })
	u.touch("slow")
	setLoad("20")
	awaitWindows(3)
	u.touch("done")
	r := b.finish()
	t.Log(u.run("gpuwrap report " + b.id))
	first := r.Findings[0]
	Equal(t, "the first finding", first.ID, "slowdown")
	Equal(t, "its rank", first.Rank, 1)
	Equal(t, "its line", first.Where.String(), "train.py:5 in __iter__")
	Contains(t, first.Fix, "More workers would help")
	Equal(t, "the victim's wait being a finding of its own", strings.Contains(warningsOf(r), "exposed-communication"), false)
	Equal(t, "the windows being reported apart", len(r.Windows) > 1, true)
}
