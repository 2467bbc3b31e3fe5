package cluster

import (
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"testing"

	"github.com/gpuwrap/gpuwrap/internal/system/slurm"
	. "github.com/gpuwrap/gpuwrap/test/expect"
	. "github.com/gpuwrap/gpuwrap/test/testbed"
)

// withPython puts a Python with Ray on the user's PATH, and the workloads in the working directory.
func (u *user) withPython(version string) *user {
	bin := filepath.Join(Tools(), "python-"+version, "bin")
	Want(u.t, len(Glob(bin, "ray")) > 0, "Ray under Python "+version)
	for _, name := range []string{"sees.py", "driver.py", "tasks.py", "pins.py"} {
		WriteFile(u.t, u.path(name), Content(u.t, InCheckout("test/workloads/"+name)))
	}
	other := *u
	other.env = []string{"PATH=" + bin + ":/usr/bin:/bin", "RAY_USAGE_STATS_ENABLED=0", "GPUWRAP_PROFILE=off"}
	return &other
}

// seen waits for sees.py, and returns its figures.
func seen(t *testing.T, p *Process) map[string]int {
	t.Helper()
	_, line, _ := strings.Cut(p.Exits(0).Out.String(), "sees ")
	t.Log(p.Args[len(p.Args)-1], "\n", line)
	figures := map[string]int{}
	for field := range strings.FieldsSeq(line) {
		name, value, _ := strings.Cut(field, "=")
		figures[name], _ = strconv.Atoi(value)
	}
	return figures
}

func hasFigures(t *testing.T, what string, got, want map[string]int) {
	t.Helper()
	for name, wanted := range want {
		figure, isThere := got[name]
		Equal(t, what+": "+name+" was printed", isThere, true)
		Equal(t, what+": "+name, figure, wanted)
	}
}

// The table in docs/limits.md is this test's log.
func TestRuntimesSeeTheAllocation(t *testing.T) {
	u := logIn(t).withPython("3.12")
	Want(t, runtime.NumCPU() > 1, "two CPUs")
	const srun, sees = "srun -c1 --mem=2000M -w ", " python sees.py python numpy joblib dask torch ray"
	// Only task 0 looks. Its neighbour shares its cgroup, and with no binding its CPUs too.
	const unbound = "srun -n2 --cpu-bind=none --mem=4000M -w "
	first := func(command string) string { return ` sh -c '[ $SLURM_PROCID = 1 ] || exec ` + command + "'" }
	for _, pair := range [][2]string{
		{srun + "n1" + sees, srun + "n2 gpuwrap --" + sees},
		{unbound + "n1" + first(sees), unbound + "n2" + first("gpuwrap --"+sees)},
	} {
		without := u.start(pair[0])
		with := u.start(pair[1])
		bare := seen(t, without)
		wrapped := seen(t, with)
		Equal(t, "without gpuwrap, Ray sees the node's CPUs", bare["ray_cpus"] > 1, true)
		Equal(t, "without gpuwrap, Ray sees the node's memory", bare["ray_mib"] > 2000, true)
		hasFigures(t, "with gpuwrap", wrapped, map[string]int{
			"cpu_count": 1, "pool": 1, "blas": 1, "joblib": 1, "dask_threads": 1, "dask_mib": 2000, "torch": 1, "torchrun": 1,
			"ray_cpus": 1, "ray_gpus": 0, "ray_mib": 1800, "ray_store_mib": 540,
		})
	}
}

func TestCountServesAsARangeOfIDs(t *testing.T) {
	u := logIn(t)
	Want(t, runtime.NumCPU() > 1, "two CPUs")
	ways := []string{"whole_range", "forked_workers", "spawned_workers", "child_of_pinned_parent", "through_psutil"}
	WriteFile(t, u.path("ways.sh"), `echo "$SLURM_PROCID start $(awk '/^Cpus_allowed_list/ {print $2}' /proc/self/status)"
		for way; do echo "$SLURM_PROCID $way $(python pins.py $way)"; done`)
	for _, c := range []struct{ name, python, flags string }{
		{"bound, before Python 3.13", "3.10", "--cpu-bind=threads"},
		{"bound", "3.13", "--cpu-bind=threads"},
		{"unbound", "3.12", "--cpu-bind=none"},
	} {
		output := u.withPython(c.python).run("srun -w n1 -n2 -c1 " + c.flags + " gpuwrap --quiet -- sh ways.sh " + strings.Join(ways, " "))
		cpus := map[string]string{}
		for line := range strings.Lines(output) {
			fields := strings.Fields(line)
			cpus[fields[0]+" "+fields[1]] = strings.Join(fields[2:], " ")
		}
		Equal(t, c.name+": lines of output", len(cpus), 2*(1+len(ways)))
		Equal(t, c.name+": the tasks start on the same CPUs", cpus["0 start"] == cpus["1 start"], c.name == "unbound")
		for _, task := range []string{"0", "1"} {
			for _, way := range ways {
				Equal(t, c.name+": the CPUs of task "+task+" after "+way, cpus[task+" "+way], cpus[task+" start"])
			}
		}
	}

	// Only a step of its own fences a task off from CPU 0.
	const steps = `for step in 1 2; do srun --exact -n1 -c1 --mem=300M gpuwrap --quiet -- sh -c \
		'python pins.py whole_range >>cpus; until [ $(wc -l <cpus) = 2 ]; do sleep 0.05; done' & done; wait; sort cpus`
	WriteFile(t, u.path("steps.sh"), steps)
	Equal(t, "the CPUs of two steps", u.withPython("3.12").run("salloc --quiet -w n1 -n2 -c1 sh steps.sh"), "0\n1\n")
}

func TestRayOnOtherPythons(t *testing.T) {
	u := logIn(t)
	const srun = "srun -c1 --mem=2000M --gres=gpu:2 "
	// The stub NVML has no MIG, so Ray must count these slices without it.
	older := u.withPython("3.10").start(srun + "-w n1 env CUDA_VISIBLE_DEVICES=MIG-a,MIG-b gpuwrap -- python sees.py python ray")
	newer := u.withPython("3.13").start(srun + "-w n2 gpuwrap -- python sees.py python ray")
	for _, p := range []*Process{older, newer} {
		hasFigures(t, p.Args[len(p.Args)-1], seen(t, p), map[string]int{
			"cpu_count": 1, "pool": 1, "ray_cpus": 1, "ray_gpus": 2, "ray_mib": 1800, "ray_store_mib": 540,
		})
	}
}

func TestWhatTheUserSaysWins(t *testing.T) {
	u := logIn(t).withPython("3.12")
	inCode := u.start("srun -c1 --mem=2000M --gres=gpu:1 -w n1 gpuwrap -- python sees.py ray_chosen")
	inEnvironment := u.start(`PYTHON_CPU_COUNT=5 RAY_OVERRIDE_RESOURCES='{"CPU": 3}' srun -c1 --mem=2000M -w n2 gpuwrap -- python sees.py python ray`)
	hasFigures(t, "in code", seen(t, inCode), map[string]int{"ray_cpus": 2, "ray_gpus": 0, "ray_store_mib": 2000})
	hasFigures(t, "in the environment", seen(t, inEnvironment), map[string]int{"cpu_count": 5, "ray_cpus": 3})
}

func TestNestedStepsWorkOutTheirOwnShare(t *testing.T) {
	u := logIn(t)
	WriteFile(t, u.path("show"), "#!/bin/sh\necho $1: ${PYTHON_CPU_COUNT-unset} ${OMP_NUM_THREADS-unset} [${CUDA_VISIBLE_DEVICES-unset}] $GPUWRAP_SHARE $PYTHONPATH")
	b := u.sbatch("-n2 -w n1 --mem=1000M --gres=gpu:1", `export GPUWRAP_PROFILE=off GPUWRAP_QUIET=1 PYTHONPATH=/mine
		srun -n1 --exact --gres=none --mem=500M gpuwrap -- bash -c './show outer; OMP_NUM_THREADS=7 srun --overlap -n2 --gres=gpu:1 --mem=800M gpuwrap -- ./show inner'`)
	b.finish()
	const tail = " adjust=python,dask,ray,torch /usr/libexec/gpuwrap/python:/mine\n"
	Contains(t, b.output(), "outer: 1 unset [", "cpus=1 memory=524288000 ", "inner: 1 7 [0] affinity=", " local_task=1 cpus=1 memory=419430400 ray_memory=377487360 gpus=1"+tail)
}

func TestTaskProlog(t *testing.T) {
	u := logIn(t)
	Want(t, runtime.NumCPU() > 1, "two CPUs")
	const srun = "srun --quiet --task-prolog=/usr/libexec/gpuwrap/task-prolog "
	const show = ` sh -c 'echo $PYTHON_CPU_COUNT ${OMP_NUM_THREADS-unset} [${CUDA_VISIBLE_DEVICES-unset}] ${PYTHONPATH-unset}'`
	Equal(t, "a bound task", u.run(srun+"-c1"+show), "1 unset [] unset\n")
	Equal(t, "unbound tasks", u.run(srun+"-N1 -n2 --cpu-bind=none --gres=gpu:1"+show), strings.Repeat("1 1 [0] unset\n", 2))
	Equal(t, "then the wrapper, told not to", u.run(srun+"-c1 gpuwrap --quiet --no-adjust=all --"+show), "unset [unset] unset\n")
}

func TestTorchDistributed(t *testing.T) {
	u := logIn(t).withPython("3.12")
	const show = ` gpuwrap --quiet --torch-distributed -- sh -c 'echo $RANK/$WORLD_SIZE:$LOCAL_RANK@$MASTER_ADDR' | sort | xargs`
	Equal(t, "a GPU for each task", u.run("srun -N2 -n4 --gpus-per-task=1"+show), "0/4:0@n1 1/4:0@n1 2/4:0@n1 3/4:0@n1\n")
	Equal(t, "shared GPUs", u.run("srun -N2 -n4 --gres=gpu:2"+show), "0/4:0@n1 1/4:1@n1 2/4:0@n1 3/4:1@n1\n")
	Equal(t, "a sum over two nodes", u.run(`srun -N2 gpuwrap --torch-distributed -- python -c 'import torch, torch.distributed as d
d.init_process_group("gloo"); x = torch.tensor([d.get_rank() + 1]); d.all_reduce(x); print("sum", x.item()); d.destroy_process_group()' | grep ^sum`), "sum 3\nsum 3\n")
	const port = "srun gpuwrap --torch-distributed -- printenv MASTER_PORT"
	first := u.run(port)
	Equal(t, "two jobs share a port", u.run(port) == first, false)
}

func TestHostlistsAgreeWithScontrol(t *testing.T) {
	u := logIn(t)
	random := rand.New(rand.NewPCG(1, 1))
	var script, want string
	for range 150 {
		var names []string
		for range 1 + random.IntN(3) {
			var name string
			for range 1 + random.IntN(2) {
				low := random.IntN(120)
				width := random.IntN(5)
				form := []string{"%s%0*d-%0*d", "%s[%0*d-%0*d]", "%s[7,%0*d-%0*d]"}[random.IntN(3)]
				stem := []string{"n", "gpu-", "r2x"}[random.IntN(3)]
				name += fmt.Sprintf(form, stem, width, low, width, low+random.IntN(12))
			}
			// Slurm before 23.11 takes no text after the last bracket.
			if strings.Contains(name, "[") && !strings.HasSuffix(name, "]") {
				name += "[1]"
			}
			names = append(names, name)
		}
		list := strings.Join(names, ",")
		expanded, err := slurm.ExpandList(list)
		Must(t, err)
		script += " '" + list + "'"
		want += strings.Join(expanded, "\n") + "\n"
	}
	Equal(t, "names", u.run("for list in"+script+"; do scontrol show hostnames $list; done"), want)

	// Slurm's own compression of counts, against what each task sees.
	for _, flags := range []string{"-n3", "-n4"} {
		output := strings.Fields(u.run("srun -N2 " + flags + ` sh -c 'echo $SLURM_STEP_TASKS_PER_NODE $SLURMD_NODENAME'`))
		counts, err := slurm.ExpandCounts(output[0])
		Must(t, err)
		joined := strings.Join(output, " ")
		Equal(t, "nodes in "+output[0], len(counts), len(nodes))
		for i, count := range counts {
			Equal(t, "tasks of "+nodes[i]+" in "+output[0], count, strings.Count(joined, nodes[i]))
		}
	}
}
