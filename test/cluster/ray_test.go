package cluster

import (
	"cmp"
	"fmt"
	"os"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/analysis/report"
	. "github.com/gpuwrap/gpuwrap/test/expect"
	. "github.com/gpuwrap/gpuwrap/test/testbed"
)

const rayJob = "-N2 --mem=2000M --gres=gpu:1"

func rangeCount(r *report.Report, name string) int64 {
	for _, tally := range r.TopRanges {
		if tally.Name == name {
			return tally.Count
		}
	}
	return 0
}

func leavesNoRay(t *testing.T) {
	t.Helper()
	Equal(t, "Ray's directories", fmt.Sprint(Glob(dir, "n?/tmp/ray-gw*")), "[]")
}

func TestTwoRayJobsShareTheNodes(t *testing.T) {
	u := logIn(t).withPython("3.12")
	const script = "srun gpuwrap --profile=auto --ray -- python driver.py %s; echo status $?"
	staying := u.sbatch(rayJob, fmt.Sprintf(script, "wait"))
	passing := u.sbatch(rayJob, fmt.Sprintf(script, "7"))
	const visited = "driver: n1 n2 cpus 2 gpus 2\n"
	staying.await(visited, 1)
	head := u.report(staying.id).Tasks[0].Ray
	stranger := u.as("user2").on("n1")
	stranger.env = u.env
	Contains(t, stranger.start("timeout 60 ray status --address="+head.Address).Finish().Err.String(), "token")
	Contains(t, stranger.start("ls "+head.TempDir).Exits(2).Err.String(), "Permission denied")
	passed := passing.finish()
	u.touch("go")
	stayed := staying.finish()

	Contains(t, passing.output(), visited, "status 7\n", "Ray's logs of n2 are kept")
	Contains(t, staying.output(), "status 0\n", fmt.Sprint(" metrics=", head.Ports["metrics"]))
	Equal(t, "drivers", strings.Count(staying.output(), "driver:"), 1)
	Equal(t, "endings of the job that failed", endings(passed), "7 0")
	Equal(t, "endings of the job that stayed", endings(stayed), "0 0")
	Equal(t, "ranges of n1's killed actor", stayed.Traces[0].NVTXRanges, 1)
	Equal(t, "ranges of n2's killed actor", stayed.Traces[1].NVTXRanges, 1)
	Equal(t, "archived logs of the job that failed", len(u.archived(passing.id, "runs/*/ray-logs.tar.gz")), 2)
	Equal(t, "archived logs of the job that stayed", len(u.archived(staying.id, "runs/*/ray-logs.tar.gz")), 0)
	Equal(t, "invitations left", len(u.archived("*", ".ray*")), 0)
	leavesNoRay(t)
}

func TestRayNodeThatDiesIsNamed(t *testing.T) {
	u := logIn(t).withPython("3.13")
	const script = "srun gpuwrap --ray -- python driver.py wait; echo status $?"
	raylet := u.sbatch(rayJob, script)
	wrapper := u.sbatch(rayJob, script)
	raylet.await("driver:", 1)
	wrapper.await("driver:", 1)
	onN2 := func(b batch) string { return fmt.Sprint(u.runs(b.id)[1].Wrapper.PID) }
	u.run("pkill -KILL --exact raylet --parent $(pgrep -d, --parent " + onN2(raylet) + "); kill -KILL " + onN2(wrapper))

	Equal(t, "endings after a raylet was killed", endings(raylet.finish()), "1 1")
	Equal(t, "endings after a wrapper was killed", endings(wrapper.finish()), "1 killed")
	Contains(t, raylet.output(), "Ray failed: n2 (task 1): ray start ended", "raylet [exit code=-9", "status 1\n")
	Contains(t, wrapper.output(), "Ray failed: n2 (task 1): its task was killed")
	Contains(t, u.run("gpuwrap report "+raylet.id), "Ray failed: n2 (task 1)")
	// The Epilog keeps the logs of the task that could not.
	Contains(t, u.run("tar tf ~/gpuwrap/testbed/"+wrapper.id+"/runs/*task1*/ray-logs.tar.gz"), "logs/raylet.out")
	leavesNoRay(t)
}

func TestRayNodeThatNeverJoinsIsNamed(t *testing.T) {
	Lengthy(t)
	u := logIn(t).withPython("3.13")
	const srun = `srun sh -c '[ $SLURM_PROCID != %s; exec gpuwrap --ray --ray-timeout=%s -- probe say ran'; echo status $?`
	for script, want := range map[string]string{
		fmt.Sprintf(srun, "1 ] || exit 0", "12s"):       "Ray failed: n2 (task 1) did not join: gave up waiting for Ray after 12s",
		fmt.Sprintf(srun, "0 ] || exit 0", "1s"):        "no word from the head, n1 (task 0)",
		fmt.Sprintf(srun, "1 ] || PATH=/usr/bin", "5m"): "Ray failed: n2 (task 1): the command ray is neither",
	} {
		b := u.sbatch(rayJob, script)
		defer func() {
			b.finish()
			Contains(t, b.output(), want, "status 1\n")
			Equal(t, "the driver ran", strings.Contains(b.output(), "ran\n"), false)
		}()
	}
}

func TestCancelledRayDriverKeepsItsGracePeriod(t *testing.T) {
	Lengthy(t)
	u := logIn(t).withPython("3.13")
	b := u.sbatch(rayJob, "srun gpuwrap --ray -- probe catch say up signals 2 sleep 3000 touch saved exit 3").await("up\n", 1)
	b.run("scancel --signal=USR1 " + b.id)
	b.await("sig10", 1).run("sleep 2; scancel " + b.id)
	Equal(t, "endings", endings(b.finish()), "3 0")
	Equal(t, "the driver saved its work", len(Glob(b.path("saved"))), 1)
	Equal(t, "a failure was reported", strings.Contains(b.output(), "Ray failed"), false)
	leavesNoRay(t)
}

func TestOwnRayScriptAndRaysNsightPlugin(t *testing.T) {
	u := logIn(t).withPython("3.12")
	b := u.sbatch("-w n1 -c1 --mem=3000M --gres=gpu:1", `export RAY_ADDRESS=10.77.0.11:6379
		srun --overlap gpuwrap --profile=auto -- ray start --head --block --node-ip-address=10.77.0.11 >head.log &
		until grep -q 'runtime started' head.log; do sleep 0.2; done
		python driver.py plugin; scancel --signal=TERM $SLURM_JOB_ID.0; wait`)
	r := b.finish()
	Contains(t, b.output(), "driver: n1 cpus 1 gpus 1\n")
	Equal(t, "ranges of our actor", rangeCount(r, "actor"), 1)
	Equal(t, "ranges of the plugin's actor", rangeCount(r, "plugin"), 0)
	Equal(t, "trace", Verdicts(r), "partial:other-profiler")
}

// The benchmark runs this with GPUWRAP_TEST_RAY_TASKS above Ray's own cap of 100,000.
func TestEveryRayTaskReachesTheTimeline(t *testing.T) {
	u := logIn(t).withPython("3.13")
	tasks, _ := strconv.Atoi(cmp.Or(os.Getenv("GPUWRAP_TEST_RAY_TASKS"), "300"))
	for _, c := range []struct {
		flags        string
		tasks, nodes int
	}{{"-N2 gpuwrap --ray", tasks, 2}, {"-N1 gpuwrap", 50, 1}} {
		p := u.start(fmt.Sprint("srun --mem=3000M ", c.flags, " --ray-events -- python tasks.py ", c.tasks))
		p.Timeout += time.Duration(c.tasks) * 10 * time.Millisecond
		p.Exits(0)
		t.Log(u.run("gpuwrap timeline -o timeline --max-size 50MiB 2>&1"))
		executed := map[any]int{}
		nodes := map[string]bool{}
		processes := map[int]string{}
		Must(t, EachEvent(u.path("timeline"), func(_ string, event TimelineEvent) {
			if event.Name == "process_name" {
				processes[event.Pid] = fmt.Sprint(event.Args["name"])
			} else if event.Cat == "task:execute" {
				executed[event.Args["task_id"]]++
				nodes[processes[event.Pid][:2]] = true
			}
		}))
		t.Logf("%d of %d tasks are in the timeline, from %d nodes", len(executed), c.tasks, len(nodes))
		Equal(t, "tasks", len(executed), c.tasks)
		Equal(t, "nodes", len(nodes), c.nodes)
		for id, count := range executed {
			Equal(t, fmt.Sprint("executions of task ", id), count, 1)
		}
	}
	leavesNoRay(t)
}
