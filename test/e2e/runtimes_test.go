package e2e

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	. "github.com/gpuwrap/gpuwrap/test/expect"
	. "github.com/gpuwrap/gpuwrap/test/testbed"
)

func TestShareOutlivesAPrependedSitecustomize(t *testing.T) {
	for _, version := range []string{"3.9", "3.14"} {
		u := unboundTask(t)
		WriteFile(t, u.path("module/sitecustomize.py"), "print('site')")
		WriteFile(t, u.path("own/usercustomize.py"), "print('user')")
		const script = `PYTHONPATH=module:$PYTHONPATH:own $0 -c 'import os, sys; print(os.cpu_count(), "gpuwrap_share" in sys.modules)'`
		p := u.gpuwrap("-- sh -c", script, toolPython(t, version)).Exits(0)
		Equal(t, "stdout under "+version, p.Out.String(), "site\nuser\n1 True\n")
		Equal(t, "stderr under "+version, p.Err.String(), "")
	}
}

// Extending an unset PYTHONPATH leaves an empty entry, which puts the working directory on Python's path.
func TestAScriptThatExtendsPythonPathImportsWhatItDoesBare(t *testing.T) {
	u := unboundTask(t)
	WriteFile(t, u.path("tools/show.py"), "import sys; print(sys.path)")
	for _, value := range []string{"/a:$PYTHONPATH", "$PYTHONPATH:/a", "/a${PYTHONPATH:+:$PYTHONPATH}"} {
		WriteFile(t, u.path("job.sh"), "export PYTHONPATH="+value+"\npython3 tools/show.py\ngpuwrap --quiet -- python3 tools/show.py\n")
		bare := u.shell("bash job.sh").Exits(0).Out.String()
		Equal(t, "the path after "+value, u.gpuwrap("-- bash job.sh").Exits(0).Out.String(), bare)
	}
}

func TestAPythonThatHasLostTheShareIsNamed(t *testing.T) {
	u := unboundTask(t)
	WriteFile(t, u.path("module/sitecustomize.py"), "")
	u.shell(toolPython(t, "3.12") + " -m venv --without-pip venv").Exits(0)
	const script = `. venv/bin/activate; PYTHONPATH=module:$PYTHONPATH python -c '
import os, time
while not os.path.exists("go"): time.sleep(0.02)'`
	p := u.gpuwrap("-- bash -c", script)
	Eventually(t, "the warning", func() bool { return strings.Contains(p.Err.String(), "export PYTHONPATH="+sitecustomizeDir()) })
	WriteFile(t, u.path("go"), "")
	Contains(t, p.Exits(0).Err.String(), "sees the whole node", "module/sitecustomize.py comes first")
	Equal(t, "lines of gpuwrap's", linesOfGpuwrap(p), 1)
}

func TestPsutilSeesTheShare(t *testing.T) {
	const script = `import psutil
before = psutil.virtual_memory()
held = b"x" * (100 << 20)
after = psutil.virtual_memory()
print(psutil.cpu_count(), psutil.cpu_count(logical=False), after.total >> 20)
assert after.available <= after.total - len(held) and after.percent > before.percent, (before, after)
assert psutil.Process().memory_percent() > 10
psutil.Process().cpu_affinity(list(range(psutil.cpu_count())))`
	p := unboundTask(t).gpuwrap("--", toolPython(t, "3.13"), "-c", script).Exits(0)
	Equal(t, "CPUs, cores and MiB", p.Out.String(), "1 1 1000\n")
	Equal(t, "stderr", p.Err.String(), "")
}

func TestPsutilsListsAreAsLongAsItsCount(t *testing.T) {
	for _, script := range []string{
		"count = psutil.cpu_count(); assert count == 1 == len(psutil.cpu_percent(0.01, percpu=True)) == len(psutil.cpu_times(True))",
		"loads = psutil.cpu_percent(percpu=True); assert len(loads) == psutil.cpu_count()",
		"ids = psutil.Process().cpu_affinity(); psutil.cpu_count(); loads = psutil.cpu_percent(percpu=True); [loads[i] for i in ids]",
	} {
		Equal(t, "stderr", unboundTask(t).gpuwrap("--quiet --", toolPython(t, "3.13"), "-c", "import psutil; "+script).Exits(0).Err.String(), "")
	}
}

// Ray takes the node's use of memory from psutil's total, and would be left with less than none.
func TestRayThatIsNotAdjustedSeesTheNodeThroughPsutil(t *testing.T) {
	const script = "from ray._common.utils import get_system_memory; print(get_system_memory() > 1000 << 20)"
	p := unboundTask(t).gpuwrap("--no-adjust=ray --", toolPython(t, "3.13"), "-c", script).Exits(0)
	Equal(t, "Ray sees more than the share", p.Out.String(), "True\n")
}

func TestRaysDirectoryIsShortAndStaysInTMPDIR(t *testing.T) {
	u := unboundTask(t)
	long := u.path(strings.Repeat("long", 10))
	u.writeModule("ray._common.utils", "import os\ndef get_ray_temp_dir(): return os.environ['TMPDIR'] + '/ray'")
	const script = "from ray._common.utils import get_ray_temp_dir; print(get_ray_temp_dir(), end='')"
	link := u.with("PYTHONPATH=own").gpuwrap("-- env TMPDIR="+long, toolPython(t, "3.9"), "-c", script).Exits(0).Out.String()
	Equal(t, link+" leaves room for Ray's sockets", len(link) <= 41, true)
	target, err := os.Readlink(link)
	Must(t, err)
	Must(t, os.Remove(link))
	_ = os.Remove(filepath.Dir(link)) // unless a real job has links there too
	Equal(t, "where the files go", target, long+"/ray")
}

func TestLightningDividesTheShareAndNotTheNode(t *testing.T) {
	Lengthy(t)
	python := filepath.Join(Tools(), "recipes/bin/python")
	Want(t, len(Glob(python)) > 0, "Lightning")
	const script = `import os, torch
from lightning.fabric.utilities import distributed
distributed._set_num_threads_if_needed(num_processes=1)
print(torch.get_num_threads(), os.environ["OMP_NUM_THREADS"])
distributed._num_cpus_available = lambda: 64
import gpuwrap_share
gpuwrap_share.share.cpus = 8
print(distributed._suggested_max_num_threads(4))
gpuwrap_share.share.fields["node_tasks"] = "4"
print(distributed._suggested_max_num_threads(4))`
	lines := strings.Split(unboundTask(t).gpuwrap("--", python, "-c", script).Exits(0).Out.String(), "\n")
	Equal(t, "the threads of PyTorch and its children", lines[0], "1 1")
	Equal(t, "those of four processes in a task with eight CPUs", lines[1], "2")
	Equal(t, "those of four such tasks", lines[2], "8")
}

func TestDeepSpeedKeepsOurCountFromOtherNodes(t *testing.T) {
	u := unboundTask(t).with("PYTHONPATH=own")
	// The launcher exports each variable that starts with PYTHON, and runs the command in the environment that it passes.
	u.writeModule("deepspeed.launcher.multinode_runner", `import os
class MultiNodeRunner:
    exports = {name: value for name, value in os.environ.items() if name.startswith("PYTHON")}
class PDSHRunner(MultiNodeRunner):
    def get_cmd(self, environment, active_resources):
        return self.exports.get("PYTHON_CPU_COUNT"), environment.get("PYTHON_CPU_COUNT"), "PYTHONPATH" in self.exports, active_resources`)
	const script = "import os, deepspeed.launcher.multinode_runner as m; print(*m.PDSHRunner().get_cmd(os.environ.copy(), 'nodes'))"
	sent := func(u *user) string {
		return u.gpuwrap("--", toolPython(t, "3.12"), "-c", script).Exits(0).Out.String()
	}
	Equal(t, "gpuwrap's count", sent(u), "None None True nodes\n")
	Equal(t, "the user's", sent(u.with("PYTHON_CPU_COUNT=1")), "1 1 True nodes\n")
}
