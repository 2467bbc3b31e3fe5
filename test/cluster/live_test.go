package cluster

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/gpuwrap/gpuwrap/internal/analysis/liveview"
	. "github.com/gpuwrap/gpuwrap/test/expect"
	. "github.com/gpuwrap/gpuwrap/test/testbed"
)

// liveTasks has task 2 stand at line 3, and the others at line 4.
const liveTasks = `import os, signal
if os.environ["SLURM_PROCID"] == "2":
    print("up", flush=True); signal.pause()
print("up", flush=True); signal.pause()
`

// liveTorch has rank 3 wait at line 10 for a worker at line 6, and the others for rank 3 at line 11.
const liveTorch = `import signal, torch, torch.distributed as dist
class Data(torch.utils.data.Dataset):
    def __len__(self):
        return 1
    def __getitem__(self, i):
        print("up", flush=True); signal.pause()
dist.init_process_group("gloo")
print("up", flush=True)
if dist.get_rank() == 3:
    next(iter(torch.utils.data.DataLoader(Data(), num_workers=1)))
dist.all_reduce(torch.ones(1))
`

// liveGroups lists a job's groups as in "[2]:3 [0 1 3]:4", which are their ranks and their own line.
func liveGroups(b batch, flags string) string {
	var view liveview.Stacks
	Must(b.t, json.Unmarshal([]byte(b.run("gpuwrap stacks --json "+flags+" "+b.id)), &view))
	var groups []string
	for _, group := range view.Groups {
		if group.Where != nil {
			groups = append(groups, fmt.Sprintf("%v:%d", group.Ranks, group.Where.Line))
		}
	}
	return strings.Join(groups, " ")
}

func TestStacksAndWatchReachEveryNode(t *testing.T) {
	u := logIn(t)
	WriteFile(t, u.path("tasks.py"), liveTasks)
	b := u.sbatch("-N2 -n4 --gres=gpu:1", "srun gpuwrap --profile=off -- python3 tasks.py").await("up", 4)
	Eventually(t, "every task's line", func() bool { return liveGroups(b, "--wait=1m") == "[2]:3 [0 1 3]:4" })
	Contains(t, u.run("gpuwrap stacks --wait=1m"), "Live stacks of 4 ranks on n1, n2, in step 0", "rank 2 on n2: ", "ranks 0-1,3 on n1, n2: ")

	pending := u.sbatch("--hold", "true")
	Contains(t, u.run("gpuwrap watch "+pending.id), "is pending", "JobHeldUser")
	Contains(t, u.start("gpuwrap watch 99999").Exits(1).Err.String(), "job 99999 is not in")

	watching, _ := StartOnTerminal(t, u.command("gpuwrap watch --wait=1m "+b.id))
	watching.Await("GPU-n1-").Await("GPU-n2-").Await("rank 2-3").Await("tasks.py:3")
	Eventually(t, "three screens", func() bool { return strings.Count(watching.Out.String(), "LAST MINUTE") >= 3 })
	Equal(t, "the watch's steps", strings.Count(u.run("squeue --steps --format=%j"), "gpuwrap-watch"), 1)
	b.run("scancel " + b.id)
	watching.Await("has ended").Exits(0)
	b.finish()
	Equal(t, "the last stacks", liveGroups(b, ""), "[2]:3 [0 1 3]:4")
}

func TestANodeThatDoesNotAnswerIsShownFromTheArchive(t *testing.T) {
	Lengthy(t)
	u := logIn(t)
	WriteFile(t, u.path("tasks.py"), liveTasks)
	b := u.sbatch("-N2 -n4", "srun gpuwrap --profile=off -- python3 tasks.py").await("up", 4)
	Eventually(t, "the archive to have the lines", func() bool { return liveGroups(b, "--wait=0") == "[2]:3 [0 1 3]:4" })
	root := u.as("root")
	slurmd := strings.TrimSpace(Content(t, dir+"/n2/slurmd.pid"))
	root.run("kill -STOP " + slurmd)
	defer root.run("kill -CONT " + slurmd)
	screen := u.run("gpuwrap stacks --wait=5s " + b.id)
	t.Log("\n" + screen)
	Contains(t, screen, "Not live: tasks ", "n2, shown from the archive", "Not every node could be asked", "tasks.py:3")
}

func TestStacksGroupTorchrunsRanks(t *testing.T) {
	Lengthy(t)
	u := logIn(t).withPython("3.12")
	WriteFile(t, u.path("train.py"), liveTorch)
	b := u.sbatch("-N2 --ntasks-per-node=1 -c2 --mem=3G", `export GLOO_SOCKET_IFNAME=eth0
		srun bash -c 'exec gpuwrap --profile=off -- python -m torch.distributed.run --nnodes=2 --nproc-per-node=2 \
			--node-rank=$SLURM_PROCID --master-addr=n1 train.py'`).await("up", 5)
	Eventually(t, "every rank's line", func() bool { return liveGroups(b, "--wait=1m") == "[3]:10 [0 1 2]:11" })
	screen := u.run("gpuwrap stacks --wait=1m " + b.id)
	t.Log("\n" + screen + u.run("gpuwrap watch "+b.id))
	Contains(t, screen, "rank 3 in task 1 on n2", "at train.py:6 in __getitem__", "in all_reduce")
}
