package cluster

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/gpuwrap/gpuwrap/internal/analysis/report"
	. "github.com/gpuwrap/gpuwrap/test/expect"
	. "github.com/gpuwrap/gpuwrap/test/testbed"
)

// meetOnlyOnAFabric joins the nodes by a second network, on ib0, and cuts the first between them.
func (u *user) meetOnlyOnAFabric() {
	root := u.as("root")
	root.run(`set -e; ip -netns n1 link add ib0 type veth peer ib0 netns n2
		for n in 1 2; do
			ip -netns n$n address add 10.88.0.1$n/24 dev ib0
			ip -netns n$n link set ib0 up
			ip -netns n$n route add unreachable 10.77.0.1$((3 - n))
		done`)
	u.t.Cleanup(func() {
		root.run("ip -netns n1 link delete ib0; ip -netns n1 route delete 10.77.0.12; ip -netns n2 route delete 10.77.0.11")
	})
}

func rayTasks(r *report.Report) string {
	var counts []string
	for _, node := range r.RayNodes {
		if node.Tasks != nil {
			counts = append(counts, fmt.Sprint(node.Node, "=", *node.Tasks))
		}
	}
	return strings.Join(counts, " ")
}

func TestRayNodesMeetOnTheUsersNetwork(t *testing.T) {
	Lengthy(t)
	u := logIn(t).withPython("3.13")
	u.meetOnlyOnAFabric()
	for _, flags := range []string{
		"--ray-interface='ib*' --ray-arg=--port=6379 --ray-arg=--max-worker-port=19999 --ray-arg=--include-dashboard=false",
		"--ray-arg=--node-ip-address=10.88.0.11",
	} {
		p := u.start("srun -N2 --mem=2000M gpuwrap --ray --ray-events " + flags + " -- python tasks.py 7").Exits(0)
		Contains(t, p.Err.String(), "RAY_ADDRESS=10.88.0.11:", "Ray task 1 on n2 (10.88.0.12)")
		Equal(t, "a traceback was printed", strings.Contains(p.Err.String(), "Traceback"), false)
		r := u.report("")
		Equal(t, "all tasks are counted, as "+rayTasks(r), *r.RayNodes[0].Tasks+*r.RayNodes[1].Tasks, 7)
		Equal(t, "each node ran its half, as "+rayTasks(r), min(*r.RayNodes[0].Tasks, *r.RayNodes[1].Tasks), 3)
	}
	Contains(t, u.start("srun -N2 gpuwrap --ray --ray-interface=hsn0 -- true").Exits(1).Err.String(), "fits no interface", "ib0 10.88.0.11/24")
	leavesNoRay(t)
}

func TestRayInitWithResourcesIsToldTheCure(t *testing.T) {
	Lengthy(t)
	u := logIn(t).withPython("3.10")
	p := u.start("srun --mem=2000M gpuwrap --ray -- python -c 'import ray; ray.init(num_cpus=1)'").Exits(1)
	Contains(t, p.Err.String(), "--ray-arg=--num-cpus=N")
}

func TestRayStartsThroughTheDriversLauncher(t *testing.T) {
	Lengthy(t)
	python := filepath.Join(Tools(), "python-3.13")
	for tool, c := range map[string]struct{ setUp, launcher string }{
		"uv": {
			`export UV_OFFLINE=1; printf '[project]\nname = "p"\nversion = "1"\n' >pyproject.toml
			uv venv -q --system-site-packages -p $PY/bin/python`,
			"uv run --no-dev",
		},
		"apptainer": {
			`mkdir -p image/{etc,tmp,proc,sys,dev,var/tmp,usr} image$PY; touch image/etc/{passwd,group}; ln -s usr/{bin,lib,lib64} image`,
			"apptainer -s exec --userns --cleanenv --contain -B /usr,$PY,$PWD:/work --pwd /work --env PREPEND_PATH=$PY/bin image python",
		},
	} {
		t.Run(tool, func(t *testing.T) {
			bin := filepath.Join(Tools(), tool, "bin")
			Want(t, len(Glob(bin, tool)) > 0, tool)
			u := logIn(t).withPython("3.13")
			// Ray is in the launcher's environment alone.
			u.env = append(u.env, "PY="+python, "PATH="+bin+":/usr/bin:/bin")
			// Slurm's warning signal reaches every process, and is meant for the driver alone.
			WriteFile(t, u.path("warned.py"), `import signal
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR1])
signal.signal(signal.SIGUSR1, lambda *_: None)
open("up", "w").close()
signal.sigwait([signal.SIGUSR1])
import tasks`)
			p := u.start(c.setUp + "\nsrun -N2 --mem=2000M gpuwrap --ray --ray-events -- " + c.launcher + " warned.py 6")
			Eventually(t, "the driver", func() bool { return len(Glob(u.path("up"))) > 0 })
			u.run("scancel --signal=USR1 $(squeue --noheader --format=%i)")
			p.Exits(0)
			Equal(t, "stdout", p.Out.String(), "ran 6\n")
			Equal(t, "tasks", rayTasks(u.report("")), "n1=3 n2=3")
			leavesNoRay(t)
		})
	}
}

func TestALongRayTmpdirHoldsTheCluster(t *testing.T) {
	Lengthy(t)
	u := logIn(t).withPython("3.13")
	// One is each node's own, and the nodes share the other.
	for _, root := range []string{"/tmp/scratch/user1/job12345", u.work + "/" + strings.Repeat("long", 10)} {
		p := u.start("RAY_TMPDIR=" + root + " srun -N2 --mem=2000M gpuwrap --ray --ray-events -- python tasks.py 6").Exits(0)
		r := u.report("")
		Contains(t, r.Tasks[0].Ray.TempDir, root)
		Equal(t, "tasks, after: "+p.Err.String(), rayTasks(r), "n1=3 n2=3")
		left := slices.Concat(Glob(dir, "n?", root, "ray-gw*"), Glob(dir, root, "ray-gw*"), Glob(dir, "n?/tmp/ray-gw*"))
		Equal(t, "what is left", strings.Join(left, " "), "")
	}
}

func TestPlainRayStartsWhereItsDirectoryIsUnusable(t *testing.T) {
	Lengthy(t)
	u := logIn(t).withPython("3.10")
	root := u.as("root").on("n1")
	root.run("rm -rf /tmp/ray; install -d -o user2 -m 755 /tmp/ray")
	t.Cleanup(func() { root.run("rm -rf /tmp/ray /tmp/ray-7001") })
	const srun = " srun -w n1 --mem=2000M gpuwrap -- python tasks.py 2"
	Equal(t, "beside another user's /tmp/ray", u.run(srun), "ran 2\n")
	long := strings.Repeat("long", 10)
	Equal(t, "with a long TMPDIR", u.run("mkdir "+long+"; TMPDIR=$PWD/"+long+srun), "ran 2\n")
	Equal(t, "sessions in that TMPDIR", len(Glob(u.path(long), "ray/session_2*")), 1)
}

// The job mounts a /tmp of its own, as job_container/tmpfs does, which the Epilog cannot see.
func TestRaysFilesOutliveAKillInAPrivateTmp(t *testing.T) {
	Lengthy(t)
	u := logIn(t).withPython("3.13")
	WriteFile(t, u.path("stays.py"), "import tasks, time; time.sleep(600)")
	b := u.sbatch("-w n1 --mem=2000M", `srun unshare --user --map-current-user --keep-caps --mount sh -c \
		'mount -t tmpfs tmpfs /tmp && exec gpuwrap --ray --ray-events -- python -u stays.py 20'`).await("ran 20", 1)
	spooled := func(pattern string) []string { return Glob(dir, "n1/spool/gpuwrap", b.id+".*/runs/*", pattern) }
	Eventually(t, "the tasks to be counted in the spool", func() bool {
		tallies := spooled("ray-tasks-*.json")
		return len(tallies) == 1 && strings.Contains(Content(t, tallies[0]), `"tasks": 20`)
	})
	Eventually(t, "the raylet's log to be in the spool", func() bool {
		listing, _ := exec.Command("tar", append([]string{"tf"}, spooled("ray-logs.tar.gz")...)...).Output()
		return strings.Contains(string(listing), "logs/raylet.out")
	})
	leavesNoRay(t)
	u.run(fmt.Sprint("kill -KILL ", u.runs(b.id)[0].Wrapper.PID))
	r := b.finish()
	Equal(t, "endings", endings(r), "killed")
	Equal(t, "tasks", rayTasks(r), "n1=20")
	Equal(t, "archived logs", len(u.archived(b.id, "runs/*/ray-logs.tar.gz")), 1)
	Contains(t, u.run("zcat ~/gpuwrap/testbed/"+b.id+"/runs/*/event_EXPORT_TASK*.gz"), "task:execute")
}
