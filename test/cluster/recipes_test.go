package cluster

import (
	"fmt"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/gpuwrap/gpuwrap/internal/analysis/report"
	. "github.com/gpuwrap/gpuwrap/test/expect"
	. "github.com/gpuwrap/gpuwrap/test/testbed"
)

// withFrameworks gives the user a train.py in which each rank tells what it has heard of the others.
func (u *user) withFrameworks(framework string) *user {
	bin := filepath.Join(Tools(), "recipes/bin")
	Want(u.t, len(Glob(bin, "accelerate")) > 0, "Lightning, Accelerate and submitit")
	WriteFile(u.t, u.path("train.py"), Content(u.t, InCheckout("test/workloads/ranks.py")))
	other := *u
	other.env = []string{"PATH=" + bin + ":" + Tools() + "/openmpi/bin:/usr/bin:/bin", "FRAMEWORK=" + framework}
	return &other
}

func areOneJob(t *testing.T, output string, ranks int) {
	t.Helper()
	for rank := range ranks {
		Contains(t, output, fmt.Sprintf("rank %d of %d: sum %d, threads 1\n", rank, ranks, ranks*(ranks-1)/2))
	}
}

// Only the sizes differ from what contrib has.
func TestRecipesRunAsOneDistributedJob(t *testing.T) {
	Lengthy(t)
	const (
		taskPerNode = "--gres=gpu:2 --cpus-per-task=2"
		taskPerGPU  = "--gres=gpu:2 --ntasks-per-node=2 --cpus-per-task=1"
	)
	for _, c := range []struct{ recipe, sizes, tasks string }{
		{"pytorch", "--ntasks-per-node=2 --cpus-per-task=1", "0 1 2 3"},
		{"torchrun", taskPerNode, "0 1"},
		{"lightning", taskPerGPU, "0 1 2 3"},
		{"accelerate", taskPerNode, "0 1"},
		{"mpirun", taskPerGPU, "0 1 2 3"},
	} {
		t.Run(c.recipe, func(t *testing.T) {
			u := logIn(t).withFrameworks(c.recipe)
			b := u.sbatch(c.sizes+" --mem=4G", Content(t, InCheckout("contrib/"+c.recipe+".sbatch")))
			r := b.finish()
			areOneJob(t, b.output(), 4)
			Equal(t, "tasks", column(r, func(task report.Task) any { return task.Task }), c.tasks)
			Equal(t, "state", r.Jobs[0].State, "completed")
			Equal(t, "GPUs", r.Jobs[0].GPUs, 4)
		})
	}
}

func TestTheMPIRecipeLeavesARankItsCPUs(t *testing.T) {
	Lengthy(t)
	u := logIn(t).withFrameworks("")
	WriteFile(t, u.path("train.py"), "import os; print('CPUs', len(os.sched_getaffinity(0)))")
	b := u.sbatch("--gres=gpu:1 --ntasks-per-node=1 --cpus-per-task=2 --mem=1G", Content(t, InCheckout("contrib/mpirun.sbatch")))
	b.finish()
	Equal(t, "ranks with both", strings.Count(b.output(), "CPUs 2"), 2)
}

func TestSubmititRecipe(t *testing.T) {
	Lengthy(t)
	u := logIn(t).withFrameworks("")
	WriteFile(t, u.path("submit.py"), Content(t, InCheckout("contrib/submit.py")))
	r := batch{u, strings.TrimSpace(u.run("python submit.py 2 2 1 4"))}.finish()
	areOneJob(t, u.run("cat submitit-logs/*.out"), 4)
	Equal(t, "statuses", endings(r), "0 0 0 0")
}

func TestTheReadmesLineIsADistributedJob(t *testing.T) {
	Lengthy(t)
	u := logIn(t).withFrameworks("")
	line := regexp.MustCompile(`(?m)^srun .*train\.py`).FindString(Content(t, InCheckout("README.md")))
	areOneJob(t, u.run(line), 2)
}
