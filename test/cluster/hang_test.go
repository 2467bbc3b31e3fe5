package cluster

import (
	"fmt"
	"strings"
	"testing"

	. "github.com/gpuwrap/gpuwrap/test/expect"
	. "github.com/gpuwrap/gpuwrap/test/testbed"
)

const hangingTraining = `import datetime, os, sys, threading, time
import torch, torch.distributed as dist
class Data(torch.utils.data.Dataset):
    def __len__(self): return 20
    def __getitem__(self, i):
        if sys.argv[1] == "loader" and is_odd and i == 9: threading.Event().wait()
        return i
is_odd = os.environ["RANK"] == "2"
dist.init_process_group("gloo", timeout=datetime.timedelta(seconds=int(os.environ.get("TIMEOUT", 600))))
for step, batch in enumerate(torch.utils.data.DataLoader(Data(), num_workers=2)):
    if sys.argv[1] == "branch" and is_odd and step == 9: dist.recv(batch, 0)
    if sys.argv[1] == "evaluate" and is_odd and step == 9: [time.sleep(0.1) for _ in range(120)]
    dist.all_reduce(batch)
`

const endingHangs = "--hang-after=6s --on-hang=end"

func (u *user) trainWithAnOddRank(flags, how string) batch {
	const torchrun = "/python-3.12/bin/python -m torch.distributed.run --nnodes=2 --nproc-per-node=2 --master-addr=n1 --node-rank=$SLURM_NODEID"
	WriteFile(u.t, u.path("train.py"), hangingTraining)
	task := "exec gpuwrap --profile=off " + flags + " -- " + Tools() + torchrun + " train.py " + how
	return u.sbatch("-N2 --mem=3G", "GLOO_SOCKET_IFNAME=eth0 srun bash -c '"+task+"'")
}

func TestTheRankThatHangsIsNamedAcrossNodes(t *testing.T) {
	for how, line := range map[string]int{"loader": 6, "branch": 11} {
		t.Run(how, func(t *testing.T) {
			if how != "loader" {
				Lengthy(t)
			}
			u := logIn(t)
			b := u.trainWithAnOddRank(endingHangs, how)
			r := b.finish()
			verdictHasEnding(t, r, "failure", "hang")
			Equal(t, "lines about it", strings.Count(b.output(), "gpuwrap: hang:"), 1)
			Contains(t, r.Verdict, "rank 2 on n2", "3 ranks wait at train.py:13")
			Equal(t, "the line", r.Findings[0].Where.Line, line)
			last := u.run("gpuwrap stacks " + b.id)
			Contains(t, last, "stood still", "train.py:13")
			t.Log(r.Verdict, "\n", r.Findings[0].Evidence, "\n", last)
		})
	}
}

func TestACollectivesTimeoutDoesNotGetItsVictimBlamed(t *testing.T) {
	Lengthy(t)
	u := logIn(t)
	u.env = []string{"TIMEOUT=12"}
	r := u.trainWithAnOddRank("--hang-after=13s", "loader").finish()
	t.Log(r.Verdict, r.Findings)
	verdictHasEnding(t, r, "failure", "hang failed")
	Equal(t, "the rank", r.Findings[0].Rank, 2)
	Equal(t, "the line", r.Findings[0].Where.Line, 6)
}

func TestRanksThatWaitForOneAtWorkAreNotHung(t *testing.T) {
	Lengthy(t)
	b := logIn(t).trainWithAnOddRank(endingHangs, "evaluate")
	Equal(t, "the ending", b.finish().Jobs[0].Ending(), "exit")
	Equal(t, "lines about a hang", strings.Count(b.output(), "gpuwrap: hang:"), 0)
}

const hangingActors = `import ray, threading, time
@ray.remote(num_cpus=1)
class Trainer:
    def step(self, is_odd):
        time.sleep(3)
        if is_odd: threading.Event().wait()
ray.init()
trainers = [Trainer.remote() for _ in range(2)]
ray.get([trainer.step.remote(i == 1) for i, trainer in enumerate(trainers)])
`

func TestARayActorThatHangsIsNamed(t *testing.T) {
	Lengthy(t)
	u := logIn(t).withPython("3.12")
	WriteFile(t, u.path("actors.py"), hangingActors)
	b := u.sbatch(rayJob, "srun gpuwrap --profile=off --ray --hang-after=6s --on-hang=end -- python actors.py")
	r := b.finish()
	t.Log(b.output(), u.run("gpuwrap report "+b.id))
	verdictHasEnding(t, r, "failure", "hang")
	Equal(t, "the line", r.Findings[0].Where.String(), "actors.py:6 in step")
	Contains(t, fmt.Sprint(r.Hotspots), "actors.py:5 in step", "actors.py:6 in step")
	leavesNoRay(t)
}
