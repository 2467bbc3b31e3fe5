package cluster

import (
	"strings"
	"testing"

	. "github.com/gpuwrap/gpuwrap/test/expect"
	. "github.com/gpuwrap/gpuwrap/test/testbed"
)

// memoryJob submits a script to n1. It may use $SHM, a file name in /dev/shm.
func memoryJob(t *testing.T, flags, script string) batch {
	u := logIn(t)
	needCgroups(t)
	t.Cleanup(func() { u.on("n1").run("rm -f /dev/shm/memory-*") })
	return u.sbatch("-w n1 "+flags, "export SHM=/dev/shm/memory-$SLURM_JOB_ID\n"+script)
}

func TestSharedMemoryCountsOnceAndTheCacheNotAtAll(t *testing.T) {
	b := memoryJob(t, "-n2 --mem=400M", `head -c 30M /dev/zero >$SHM-before
srun gpuwrap -- sh -c 'head -c 40M /dev/zero >file$SLURM_PROCID; [ $SLURM_PROCID = 1 ] || head -c 100M /dev/zero >$SHM'`)
	r := b.finish()
	for task, least := range []int64{95, 0} {
		var peak int64
		if bytes := r.Tasks[task].PeakMemoryBytes; bytes != nil {
			peak = *bytes >> 20
		}
		if peak < least || peak > least+20 {
			t.Errorf("task %d peaked at %d MiB, want a little over %d", task, peak, least)
		}
	}
	Equal(t, "all writes of task 1, in MiB", r.Tasks[1].Disk.AllWritten>>20, 40)
}

// The wrapper is the largest process here, and so the kernel's choice. The job fills its
// memory in steps, and waits for gpuwrap at each, so that no race decides what is seen.
func TestOOMKillOfTheWrapperIsNamed(t *testing.T) {
	b := memoryJob(t, "--mem=200M", `exec 2>>$SLURM_JOB_ID.out
cat >fill.sh <<'END'
until pgrep -x oom-witness >/dev/null && [ -e ~/gpuwrap/testbed/$SLURM_JOB_ID/runs/*/run.json ]; do sleep 0.05; done
head -c 150M /dev/zero >$SHM
exec head -c 100M /dev/zero >>$SHM
END
gpuwrap -- bash fill.sh &
exec probe await told`)
	b.await("the kernel killed gpuwrap itself", 1)
	Eventually(t, "the witness's mark", func() bool { return len(b.archived(b.id, "runs/*/oom-killed")) == 1 })
	b.touch("told")
	r := b.finish()
	Equal(t, "findings", Findings(r), "out-of-memory")
	Equal(t, "what ended it", *r.Jobs[0].EndedBy, "out-of-memory")
	Equal(t, "the remedy", r.Findings[0].Fix, "Next time use --mem=400M.")
}

func TestOOMKillIsBlamedOnItsOwnTask(t *testing.T) {
	Lengthy(t)
	b := memoryJob(t, "-n2 --mem=300M", `srun gpuwrap --quiet -- sh -c '
[ $SLURM_PROCID = 0 ] && exec probe await killed
probe hold 600
status=$?
touch killed
exit $status'`)
	r := b.finish()
	Equal(t, "endings", endings(r), "0 137")
	Equal(t, "the survivor's kills", *r.Tasks[0].OOMKills, 0)
	Equal(t, "findings", Findings(r), "out-of-memory")
	Equal(t, "the rank", r.Findings[0].Rank, 1)
	Equal(t, "lines on the kill", strings.Count(b.output(), "task 1 ran out of memory"), 1)
}

const leakingTraining = `import time, torch
kept = []
for batch in torch.utils.data.DataLoader(range(10**6), num_workers=1):
    kept.append(torch.ones(1 << 20).share_memory_())
    time.sleep(0.05)
`

func TestSharedTensorsThatPileUpAreCalledALeak(t *testing.T) {
	Lengthy(t)
	program := WriteFile(t, logIn(t).path("leak.py"), leakingTraining)
	b := memoryJob(t, "--mem=1200M", "srun gpuwrap --profile=off -- "+Tools()+"/python-3.12/bin/python "+strings.TrimPrefix(program, dir))
	r := b.finish()
	t.Log(b.output(), b.run("gpuwrap report "+b.id))
	verdictHasEnding(t, r, "out-of-memory", "out-of-memory")
	Contains(t, b.output(), "ran out of memory")
	Contains(t, r.Findings[0].Fix, "leak")
	Equal(t, "the peak being within the limit", *r.Tasks[0].PeakMemoryBytes <= 1200<<20, true)
}

func TestAnOOMKillIsNamedThoughTheScriptEndsWell(t *testing.T) {
	b := memoryJob(t, "--mem=200M", "srun gpuwrap --quiet -- sh -c 'probe hold 600; echo done'")
	Equal(t, "findings", Findings(b.finish()), "out-of-memory")
	Contains(t, b.output(), "ran out of memory")
}
