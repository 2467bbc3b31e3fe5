package e2e

import (
	"path/filepath"
	"strings"
	"testing"

	. "github.com/gpuwrap/gpuwrap/test/expect"
	. "github.com/gpuwrap/gpuwrap/test/testbed"
)

// toolPython returns the path of one of the Pythons that test/setup.sh installs.
func toolPython(t *testing.T, version string) string {
	python := filepath.Join(Tools(), "python-"+version, "bin/python")
	Want(t, len(Glob(python)) > 0, "Python "+version)
	return python
}

// Each way is a function of test/workloads/pins.py. The task has one CPU.
func TestCountServesAsARangeOfIDs(t *testing.T) {
	cases := []struct{ way, bound, unbound string }{
		{"whole_range", "1", "0-1"},
		{"multiprocessing_count", "1", "0-1"},
		{"forked_workers", "1", "0-1"},
		{"spawned_workers", "1", "0-1"},
		{"pool_initializer", "1", "0-1"},
		{"child_of_pinned_parent", "1", "0-1"},
		{"through_psutil", "1", "0-1"},
		{"real_id", "1", "0"},
		{"real_id_through_psutil", "1", "0"},
		{"explicit_id", "0", "0"},
	}
	for _, version := range []string{"3.12", "3.13"} {
		for _, c := range cases {
			t.Run(version+"/"+c.way, func(t *testing.T) {
				t.Parallel()
				u := unboundTask(t)
				where := func(mask string) string {
					command := u.command("taskset", "--cpu-list", mask, prefix+"/bin/gpuwrap", "--",
						toolPython(t, version), InCheckout("test/workloads/pins.py"), c.way)
					p := Start(t, command).Exits(0)
					Equal(t, "stderr", p.Err.String(), "")
					return strings.TrimSpace(p.Out.String())
				}
				Equal(t, "the CPUs of a bound task", where("1"), c.bound)
				Equal(t, "the CPUs of an unbound task", where("0-1"), c.unbound)
			})
		}
	}
}

// The task is the second on its node, and has four CPUs. Each case gives the task's affinity,
// the process's own, and the CPUs that the kernel permits.
func TestPositionsOnAWideNode(t *testing.T) {
	const node = "0-15"
	const libraryReads = "eval('os.sched_getaffinity(0)', {'os': os, '__name__': 'library', '__file__': '/site-packages/library.py'}); "
	for _, c := range []struct{ name, task, process, permitted, code, want string }{
		{"the whole range", "8-11", "8-11", "8-11", "pin(range(os.cpu_count()))", "8 9 10 11"},
		{"one position", "8-11", "8-11", node, "pin({6 % os.cpu_count()})", "10"},
		{"a generator", "8-11", "8-11", node, "pin(i for i in range(os.cpu_count()) if i % 2)", "9 11"},
		{"an empty range", "8-11", "8-11", node, "pin(range(4, os.cpu_count()))", "8 9 10 11"},
		{"a position that is an own id too", "2-5", "2-5", node, "pin({2 % os.cpu_count()})", "2"},
		{"a position beside those", "2-5", "2-5", node, "pin({1 % os.cpu_count()})", "5"},
		{"scattered CPUs", "4-5,12-13", "4-5", node, "pin({3 % os.cpu_count()})", "13"},
		{"a pinned parent", "8-11", "9-9", node, "pin({3 % os.cpu_count()})", "11"},
		{"another task's variables", "8-11", "12-15", node, "pin({1 % os.cpu_count()})", "13"},
		{"unbound, the whole range", "0-7", "0-7", node, "pin(range(os.cpu_count()))", "0 1 2 3 4 5 6 7"},
		{"unbound, one position", "0-7", "0-7", node, "pin({1 % os.cpu_count()})", "5"},
		{"unbound, real ids", "0-7", "0-7", node, "os.cpu_count(); pin(sorted(os.sched_getaffinity(0))[:4])", "0 1 2 3"},
		{"unbound, after a library has read the ids", "0-7", "0-7", node, libraryReads + "pin({1 % os.cpu_count()})", "5"},
		{"unbound, a real id after the count", "0-7", "0-7", node, "ids = sorted(os.sched_getaffinity(0)); pin({ids[1 % os.cpu_count()]})", "1"},
		{"an id above the count", "8-11", "8-11", node, "os.cpu_count(); pin({0, 9})", "0 9"},
		{"explicit ids", "8-11", "8-11", node, "pin(range(4))", "0 1 2 3"},
		{"explicit ids that are refused", "8-11", "8-11", "8-11", "pin({0})", "refused"},
		{"a worker that never saw the count", "8-11", "8-11", "8-11", "import multiprocessing; pin({1})", "9"},
	} {
		t.Run(c.name, func(t *testing.T) {
			share := "affinity=" + c.task + " local_task=1 cpus=4 memory=0 ray_memory=0 gpus=0 adjust=python"
			u := newUser(t).with("PYTHON_CPU_COUNT=4", "GPUWRAP_SHARE="+share)
			script := InCheckout("test/workloads/wide_node.py")
			command := u.command(toolPython(t, "3.12"), "-B", "-S", script, sitecustomizeDir(), c.process, c.permitted, c.code)
			p := Start(t, command).Exits(0)
			Equal(t, "the CPUs", strings.TrimSpace(p.Out.String()), c.want)
			Equal(t, "stderr", p.Err.String(), "")
		})
	}
}

func TestAdjustedFunctionsOfOSFailAsTheOriginalsDo(t *testing.T) {
	const script = `import copy, os, psutil
class Holder:
    count = os.cpu_count
Holder().count()
copy.deepcopy(os.sched_setaffinity)
for call in ("os.cpu_count(1)", "os.sched_getaffinity()", "os.sched_setaffinity(0)", "os.sched_setaffinity(pid=0, mask={0})",
             "os.sched_setaffinity(0, 0)", "os.sched_setaffinity(0, ['0'])", "os.sched_setaffinity(0, [0.0])", "os.sched_setaffinity(0, [-1])",
             "os.sched_setaffinity(0, [99999])", "os.sched_setaffinity(2**30, [0])", "psutil.Process().cpu_affinity([0], 1)",
             "psutil.Process().cpu_affinity([])", "psutil.Process().cpu_affinity([99999])"):
    try:
        print(call, eval(call))
    except Exception as error:
        print(call, repr(error))`
	u := unboundTask(t)
	python := toolPython(t, "3.12")
	bare := Start(t, u.command(python, "-c", script)).Exits(0)
	wrapped := u.gpuwrap("--", python, "-c", script).Exits(0)
	Equal(t, "the outcomes", wrapped.Out.String(), bare.Out.String())
	Equal(t, "stderr", wrapped.Err.String(), "")
}
