package cluster

import (
	"strings"
	"testing"

	"github.com/gpuwrap/gpuwrap/internal/analysis/report"
	. "github.com/gpuwrap/gpuwrap/test/expect"
	. "github.com/gpuwrap/gpuwrap/test/testbed"
)

// verdictWaiter runs until it is ended.
const verdictWaiter = "gpuwrap --profile=off --label=waiter -- probe say up await never"

func verdictHasEnding(t *testing.T, r *report.Report, ending, finding string) {
	t.Helper()
	Equal(t, "the ending", r.Jobs[0].Ending(), ending)
	Equal(t, "the warnings", warningsOf(r), finding)
}

func warningsOf(r *report.Report) string {
	var ids []string
	for _, warning := range r.Warnings() {
		ids = append(ids, warning.ID)
	}
	return strings.Join(ids, " ")
}

func TestAJobIsCalledPendingRunningAndCancelled(t *testing.T) {
	u := logIn(t)
	b := u.sbatch("-N2 --hold", "probe say begun await go; srun "+verdictWaiter)
	Contains(t, u.start("gpuwrap report "+b.id).Exits(1).Err.String(), "is pending", "JobHeldUser")
	u.run("scontrol release " + b.id)
	b.await("begun", 1)
	Contains(t, u.start("gpuwrap report "+b.id).Exits(1).Err.String(), "is running, but has no record yet")
	u.touch("go")
	b.await("up\n", 2)
	u.run("scancel " + b.id)
	verdictHasEnding(t, b.finish(), "cancel", "")
	// Slurm's answer has been kept.
	Contains(t, u.run("PATH=/nowhere /usr/bin/gpuwrap ls | grep '^"+b.id+" '"), "cancel", "waiter")
}

// In a batch script under proctrack/cgroup, the wrapper gets SIGKILL and no SIGTERM.
func TestSlurmsRecordTellsHowAJobWasEnded(t *testing.T) {
	Lengthy(t)
	for _, c := range []struct{ ending, finding, user, command string }{
		{"time-limit", "time-limit", "root", "scontrol update EndTime=now+1 JobId="},
		{"cancel", "", "user1", "scancel "},
		{"preemption", "", "user2", "srun --partition=urgent -N2 --exclusive true "},
	} {
		for name, script := range map[string]string{"in a step": "srun " + verdictWaiter, "in the script": verdictWaiter + "; true"} {
			t.Run(c.ending+" "+name, func(t *testing.T) {
				u := logIn(t)
				b := u.sbatch("-w n1 --time=5", script).await("up\n", 1)
				Eventually(t, "a record", func() bool { return len(u.runs(b.id)) > 0 })
				u.as(c.user).run(c.command + b.id)
				verdictHasEnding(t, b.finish(), c.ending, c.finding)
			})
		}
	}
}

const verdictTraining = `import ctypes, os, sys, time
import torch, torch.distributed as dist
class Data(torch.utils.data.Dataset):
    def __len__(self): return 1000
    def __getitem__(self, i):
        if sys.argv[1] == "loader" and is_doomed and i == 9: raise KeyError("no such sample")
        return i
is_doomed = os.environ["RANK"] == "3"
dist.init_process_group("gloo")
for step, batch in enumerate(torch.utils.data.DataLoader(Data(), num_workers=1)):
    if sys.argv[1] == "raise" and is_doomed and step == 9: raise ValueError("bad batch")
    if sys.argv[1] == "crash" and is_doomed and step == 9: ctypes.string_at(0)
    dist.all_reduce(batch)
`

func TestTheRankThatFailedFirstIsNamedUnderTorchrun(t *testing.T) {
	Lengthy(t)
	const torchrun = "/python-3.12/bin/python -m torch.distributed.run --nnodes=2 --nproc-per-node=2 --master-addr=n1 --node-rank=$SLURM_NODEID"
	for _, c := range []struct{ how, flags, verdict string }{
		{"raise", "", "at train.py:11 in <module>: ValueError: bad batch"},
		{"loader", "--kill-on-bad-exit", "at train.py:6 in __getitem__: KeyError: 'no such sample'"},
		{"crash", "", "killed by SIGSEGV"},
	} {
		t.Run(c.how, func(t *testing.T) {
			u := logIn(t)
			WriteFile(t, u.path("train.py"), verdictTraining)
			task := "exec gpuwrap --profile=off -- " + Tools() + torchrun + " train.py " + c.how
			r := u.sbatch("-N2 --mem=3G", "ulimit -c 0; GLOO_SOCKET_IFNAME=eth0 srun "+c.flags+" bash -c '"+task+"'").finish()
			verdictHasEnding(t, r, "failure", "failed")
			Contains(t, r.Verdict, "Rank 3 failed first on n2", c.verdict)
			t.Log(r.Verdict, r.Findings[0].Evidence)
		})
	}
}
