package limits

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/gpuwrap/gpuwrap/internal/base/environ"
	"github.com/gpuwrap/gpuwrap/internal/base/install"
	"github.com/gpuwrap/gpuwrap/internal/config"
	. "github.com/gpuwrap/gpuwrap/test/expect"
)

// installSitecustomize puts it beside the test, and returns its directory.
func installSitecustomize(t *testing.T) string {
	self, err := os.Executable()
	Must(t, err)
	file := WriteFile(t, filepath.Join(filepath.Dir(self), install.Sitecustomize), "")
	t.Cleanup(func() {
		_ = os.Remove(file)
		_ = os.Remove(filepath.Dir(file))
	})
	return filepath.Dir(file)
}

// wholeNode is a task that needs no adjusting.
func wholeNode(t *testing.T) Task {
	installSitecustomize(t)
	return FindTask(nil, Kernel{AffinityCPUs: 4, NodeCPUs: 4})
}

// planFor takes "A=1 B=2" for the environment of a task on a node with 64 CPUs and an empty slurm.conf.
func planFor(variables string, affinity int, options EnvOptions) EnvPlan {
	env := environ.List(strings.Fields("SLURM_CONF=" + os.DevNull + " " + variables))
	return FindTask(env, Kernel{AffinityCPUs: affinity, NodeCPUs: 64}).PlanEnv(env, options)
}

// unset stands for a variable that is not set, which differs from an empty one.
const unset = "(unset)"

func valueOf(env environ.List, name string) string {
	if value, isSet := env.Lookup(name); isSet {
		return value
	}
	return unset
}

func TestVariablesFollowTheShare(t *testing.T) {
	const eightCPUs = step + "SLURM_CPUS_ON_NODE=32 "
	for _, c := range []struct {
		name, variables string
		affinity        int
		off             string
		variable, want  string
	}{
		{"Python's count", eightCPUs, 8, "", "PYTHON_CPU_COUNT", "8"},
		{"the whole node", "", 64, "", "PYTHON_CPU_COUNT", unset},
		{"a bound task's threads", eightCPUs, 8, "", "OMP_NUM_THREADS", unset},
		{"an unbound task's threads", eightCPUs, 64, "", "OMP_NUM_THREADS", "8"},
		{"an unbound task's joblib", eightCPUs, 64, "", "LOKY_MAX_CPU_COUNT", "8"},
		{"the user's value", eightCPUs + "OMP_NUM_THREADS=3", 64, "", "OMP_NUM_THREADS", "3"},
		{"a runtime that is turned off", eightCPUs, 64, config.RuntimeThreads, "OMP_NUM_THREADS", unset},
		{"a task without a GPU", step, 64, "", "CUDA_VISIBLE_DEVICES", ""},
		{"a task with one", step + "SLURM_STEP_GPUS=2", 64, "", "CUDA_VISIBLE_DEVICES", unset},
		{"a malformed list of GPUs", step + "SLURM_STEP_GPUS=x", 64, "", "CUDA_VISIBLE_DEVICES", unset},
		{"GPUs outside Slurm", "", 64, "", "CUDA_VISIBLE_DEVICES", unset},
		{"Ray's smallest store", step + "SLURM_MEM_PER_NODE=400", 64, "", "RAY_DEFAULT_OBJECT_STORE_MAX_MEMORY_BYTES", "78643200"},
		{"Ray without a limit", step, 64, "", "RAY_DEFAULT_OBJECT_STORE_MAX_MEMORY_BYTES", unset},
	} {
		t.Run(c.name, func(t *testing.T) {
			plan := planFor(c.variables, c.affinity, EnvOptions{Off: []string{c.off}, VariablesOnly: true})
			Equal(t, c.variable, valueOf(plan.Env, c.variable), c.want)
		})
	}
}

func TestDistributedVariables(t *testing.T) {
	const task = "SLURM_JOB_ID=1502 SLURMD_NODENAME=n2 SLURM_STEP_ID=3 SLURM_STEP_NODELIST=n[1-2] SLURM_NODEID=1 " +
		"SLURM_STEP_NUM_TASKS=8 SLURM_STEP_TASKS_PER_NODE=4(x2) SLURM_PROCID=7 SLURM_LOCALID=3 "
	for _, c := range []struct{ name, variables, variable, want string }{
		{"the rank", task, "RANK", "7"},
		{"the world", task, "WORLD_SIZE", "8"},
		{"the node's tasks", task, "LOCAL_WORLD_SIZE", "4"},
		{"the master", task, "MASTER_ADDR", "n1"},
		{"the port of job 2 in its cycle, step 3", task, "MASTER_PORT", "20019"},
		{"a GPU for each task", task + "SLURM_STEP_GPUS=0-3", "LOCAL_RANK", "3"},
		{"fewer GPUs than tasks", task + "SLURM_STEP_GPUS=0-1", "LOCAL_RANK", "1"},
		{"a task that sees only its own GPU", task + "SLURM_STEP_GPUS=3 SLURM_GPUS_ON_NODE=4", "LOCAL_RANK", "0"},
		{"the world outside Slurm", "", "WORLD_SIZE", "1"},
		{"the master outside Slurm", "", "MASTER_ADDR", "localhost"},
	} {
		t.Run(c.name, func(t *testing.T) {
			Equal(t, c.variable, valueOf(planFor(c.variables, 64, EnvOptions{Distributed: true}).Env, c.variable), c.want)
		})
	}
}

func TestAnInnerGpuwrapUndoesTheOuterOne(t *testing.T) {
	installSitecustomize(t)
	const unbound = step + "SLURM_CPUS_ON_NODE=32 "
	for _, c := range []struct{ name, before, between, variable, want string }{
		{"a value of gpuwrap's", "", "", "OMP_NUM_THREADS", unset},
		{"a value of the user's", "OMP_NUM_THREADS=8", "", "OMP_NUM_THREADS", "8"},
		{"a value that the user has changed since", "", "OMP_NUM_THREADS=2", "OMP_NUM_THREADS", "2"},
		{"gpuwrap's PYTHONPATH", "", "", pathVar, unset},
		{"the user's PYTHONPATH", "PYTHONPATH=/a:/b", "", pathVar, "/a:/b"},
		{"a PYTHONPATH that the user has emptied since", "", "PYTHONPATH=", pathVar, ""},
		{"the rank, in the same task", "", "", "RANK", "0"},
		{"the rank, in another step", "", "SLURM_STEP_ID=1", "RANK", unset},
	} {
		t.Run(c.name, func(t *testing.T) {
			env := planFor(unbound+c.before, 64, EnvOptions{Distributed: true}).Env.With(strings.Fields(c.between)...)
			inner := FindTask(env, Kernel{}).PlanEnv(env, EnvOptions{Off: config.Runtimes()})
			Equal(t, c.variable, valueOf(inner.Env, c.variable), c.want)
		})
	}
}

func TestSitecustomizeIsToldTheShare(t *testing.T) {
	dir := installSitecustomize(t)
	const task = step + "SLURM_CPUS_ON_NODE=32 SLURM_MEM_PER_NODE=4000 SLURM_STEP_GPUS=0-1 SLURM_LOCALID=2 PYTHONPATH=/own "
	plan := planFor(task, 64, EnvOptions{})
	Must(t, plan.NotAdjusted)
	Equal(t, "its directory", plan.SitecustomizeDir(), dir)
	Equal(t, "PYTHONPATH", plan.Env.Get(pathVar), dir+":/own")
	field := Getenv(plan.Env.Get(shareVar))
	Equal(t, "local_task", field("local_task"), "2")
	Equal(t, "cpus", field("cpus"), "8")
	Equal(t, "memory", field("memory"), "1048576000")
	Equal(t, "ray_memory", field("ray_memory"), "943718400")
	Equal(t, "gpus", field("gpus"), "2")
	Equal(t, "adjust", field("adjust"), "python,threads,dask,ray,torch")

	field = Getenv(planFor(task+"OMP_NUM_THREADS=8", 64, EnvOptions{}).Env.Get(shareVar))
	Equal(t, "adjust, beside the user's thread count", field("adjust"), "python,dask,ray,torch")
}

func TestAMissingSitecustomizeIsReported(t *testing.T) {
	plan := planFor("", 8, EnvOptions{})
	Fails(t, plan.NotAdjusted, "the whole node stays visible", "is not installed")
	Equal(t, "its directory", plan.SitecustomizeDir(), "")
	Fails(t, planFor("", 64, EnvOptions{Traced: true}).NotAdjusted, "torch.profiler")
}

func TestTracingAloneLoadsSitecustomize(t *testing.T) {
	for _, c := range []struct {
		name     string
		options  EnvOptions
		adjusted string
	}{
		{"untraced", EnvOptions{}, ""},
		{"traced", EnvOptions{Traced: true}, "torch"},
		{"without Ray", EnvOptions{Traced: true, Off: []string{config.RuntimeRay}}, "torch"},
		{"without PyTorch", EnvOptions{Traced: true, Off: []string{config.RuntimeTorch}}, ""},
		{"without any", EnvOptions{Traced: true, Off: config.Runtimes()}, ""},
		{"variables only", EnvOptions{Traced: true, VariablesOnly: true}, ""},
	} {
		t.Run(c.name, func(t *testing.T) {
			plan := wholeNode(t).PlanEnv(nil, c.options)
			_, adjusted, _ := strings.Cut(plan.Env.Get(shareVar), "adjust=")
			Equal(t, "the runtimes adjusted", adjusted, c.adjusted)
			Equal(t, "PYTHONPATH is set", plan.Env.Get(pathVar) != "", c.adjusted != "")
		})
	}
}

func TestShareIsUndoneAfterPythonHasAddedToIt(t *testing.T) {
	task := wholeNode(t)
	outer := task.PlanEnv(nil, EnvOptions{Traced: true}).Env
	changed := outer.Without(shareVar).With(shareVar + "=" + outer.Get(shareVar) + " asked=count:__main__")
	Equal(t, "the inner share", task.PlanEnv(changed, EnvOptions{}).Env.Get(shareVar), "")
}
