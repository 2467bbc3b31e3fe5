package cluster

import (
	"fmt"
	"strings"
	"testing"

	. "github.com/gpuwrap/gpuwrap/test/expect"
	. "github.com/gpuwrap/gpuwrap/test/testbed"
)

// lowerMemory has Slurm shrink a job on n1. Before 26.05 it cannot, and root writes the job's limit as that release does.
func (b batch) lowerMemory(mebibytes int) {
	b.as("root").on("n1").run(fmt.Sprintf(`scontrol update jobid=%s MinMemoryNode=%d 2>/dev/null ||
		echo %[2]dM >$(echo /sys/fs/cgroup/memory/slurm*/uid_*/job_%[1]s)/memory.limit_in_bytes`, b.id, mebibytes))
}

func TestTracingMakesWayUnderALoweredLimit(t *testing.T) {
	Lengthy(t)
	b := memoryJob(t, "--mem=2G", `srun gpuwrap --profile=trace --duration=10m -- sh -c '
probe ranges 4
echo up
probe await lowered
python3 -c "
import time
held = []
for _ in range(50):
    held.append(b\"x\" * (10 << 20))
    time.sleep(0.1)
print(\"held it all\")"'`).await("up", 1)
	b.lowerMemory(600)
	b.await("the memory limit on n1 was lowered from 2.00 GiB to 600 MiB", 1)
	b.touch("lowered")
	r := b.finish()
	t.Log(b.output(), b.run("gpuwrap report "+b.id))
	Contains(t, b.output(), "held it all")
	Equal(t, "the limit in the report", *r.Tasks[0].MemoryLimitBytes>>20, 600)
	Contains(t, r.Traces[0].Explanation, "was left under the memory limit")
}

func TestAKillUnderALoweredLimitNamesTheLowering(t *testing.T) {
	Lengthy(t)
	b := memoryJob(t, "--mem=2G", "srun gpuwrap --profile=off -- sh -c 'echo up; probe await lowered; probe hold 3000'").await("up", 1)
	b.lowerMemory(300)
	b.await("was lowered", 1)
	b.touch("lowered")
	r := b.finish()
	Contains(t, b.output(), "the limit is 300 MiB")
	Equal(t, "findings", Findings(r), "out-of-memory")
	Contains(t, r.Findings[0].Evidence, "lowered from 2.00 GiB to 300 MiB")
}

func TestAPMISocketLeavesReclaimingOn(t *testing.T) {
	u := logIn(t)
	b := u.sbatch("-w n1", "srun --mpi=pmi2 sh -c 'echo up; exec probe await checked'").await("up", 1)
	Equal(t, "PMI sockets", len(Glob(dir, "n1/spool/slurmd/sock.pmi2.*")), 1)
	Contains(t, strings.Join(strings.Fields(u.as("root").on("n1").start("gpuwrap doctor").Finish().Out.String()), " "), "ok prolog-flags")
	b.touch("checked")
}
