package e2e

import (
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	. "github.com/gpuwrap/gpuwrap/test/expect"
	. "github.com/gpuwrap/gpuwrap/test/testbed"
)

func sitecustomizeDir() string { return prefix + "/libexec/gpuwrap/python" }

// adjustedUser has the variables of a traced task with one CPU, two GPUs, and 1000 bytes for Ray.
// Packages in its directory "own" hide the installed ones.
func adjustedUser(t *testing.T) *user {
	u := newUser(t)
	return u.with("PYTHONPATH="+sitecustomizeDir()+":"+u.path("own"), "PYTHON_CPU_COUNT=1", "GPUWRAP_SESSION="+u.temp,
		"GPUWRAP_SHARE=cpus=1 memory=2000 ray_memory=1000 gpus=2 adjust=python,dask,ray,torch", "RAY_enable_export_api_write_config=EXPORT_TASK")
}

func (u *user) python(script string) *Process {
	u.t.Helper()
	return Start(u.t, u.command(toolPython(u.t, "3.12"), "-c", script)).Exits(0)
}

// writeModule puts a made-up module in the place of a library's.
func (u *user) writeModule(name, source string) {
	path := "own"
	for part := range strings.SplitSeq(name, ".") {
		path = filepath.Join(path, part)
		WriteFile(u.t, u.path(path+"/__init__.py"), "")
	}
	WriteFile(u.t, u.path(path+"/__init__.py"), source)
}

func linesOfGpuwrap(p *Process) int { return strings.Count("\n"+p.Err.String(), "\ngpuwrap: ") }

func TestPatchesSurviveChangedSignatures(t *testing.T) {
	// Each function gains arguments, and its class loses the attributes that the patch reads.
	for _, c := range []struct{ module, class, function string }{
		{"ray._private.utils", "", "get_num_cpus"},
		{"ray._private.utils", "", "estimate_available_memory"},
		{"ray._private.worker", "", "disconnect"},
		{"ray._private.resource_and_label_spec", "ResourceAndLabelSpec", "_resolve_memory_resources"},
		{"ray._private.accelerators.nvidia_gpu", "NvidiaGPUAcceleratorManager", "get_current_node_num_accelerators"},
		{"torch.profiler.profiler", "profile", "prepare_trace"},
		{"torch.autograd.profiler", "profile", "_prepare_trace"},
		{"psutil", "Process", "cpu_affinity"},
	} {
		forms := map[string]string{"function": "def NAME(first, *, second): return print(first, second) or 'result'"}
		call := "module.NAME(7, second=8)"
		if c.class != "" {
			forms = map[string]string{
				"method":        "class CLASS:\n def NAME(self, first, *, second): return print(first, second) or 'result'",
				"static method": "class CLASS:\n @staticmethod\n def NAME(first, *, second): return print(first, second) or 'result'",
				"class method":  "class CLASS:\n @classmethod\n def NAME(cls, first, *, second): return print(first, second) or 'result'",
				"property":      "class CLASS:\n NAME = property(lambda self: lambda first, *, second: print(first, second) or 'result')",
			}
			call = "module.CLASS().NAME(7, second=8)"
		}
		names := strings.NewReplacer("CLASS", c.class, "NAME", c.function)
		for form, source := range forms {
			t.Run(c.function+"/"+form, func(t *testing.T) {
				t.Parallel()
				u := adjustedUser(t)
				u.writeModule(c.module, names.Replace(source))
				p := u.python("import " + c.module + " as module; print(" + names.Replace(call) + ")")
				Equal(t, "the original's arguments and result", p.Out.String(), "7 8\nresult\n")
			})
		}
	}
}

func TestErrorWhilePatchingCostsOneLine(t *testing.T) {
	for _, c := range []struct{ name, module, source string }{
		{"a class that is gone", "ray._private.resource_and_label_spec", ""},
		{"a limit that is no number", "distributed.system", "MEMORY_LIMIT = 'auto'"},
		{"a count that is no number", "dask.system", "CPU_COUNT = None"},
		{"a new argument", "torch", "def get_num_threads(pool): pass"},
		{"a function that raises", "torch", "def get_num_threads(): raise RuntimeError('too late')"},
	} {
		t.Run(c.name, func(t *testing.T) {
			u := adjustedUser(t)
			u.writeModule(c.module, c.source)
			p := u.python("import " + c.module)
			Contains(t, p.Err.String(), "gpuwrap: "+c.module+" is not fully adjusted")
			Equal(t, "lines on stderr", strings.Count(p.Err.String(), "\n"), 1)
			u.python("import sys; sys.stderr.close(); import " + c.module)
		})
	}
}

func TestErrorOfTheOriginalReachesTheProgram(t *testing.T) {
	u := adjustedUser(t)
	u.writeModule("ray._private.resource_and_label_spec", `class ResourceAndLabelSpec:
    memory = object_store_memory = None
    def _resolve_memory_resources(self):
        print("called")
        raise ValueError("Ray's own")`)
	p := u.python(`from ray._private.resource_and_label_spec import ResourceAndLabelSpec
try:
    ResourceAndLabelSpec()._resolve_memory_resources()
except ValueError as error:
    print(error)`)
	Equal(t, "one call, and its error", p.Out.String(), "called\nRay's own\n")
}

func TestFunctionsOfOSFallBackOnTheOriginals(t *testing.T) {
	const script = `import os
os.cpu_count()
os.sched_setaffinity(0, iter([0]))
print(os.sched_getaffinity(0))`
	for _, c := range []struct{ name, variable, damage string }{
		{"a malformed share", "GPUWRAP_SHARE=cpus", ""},
		{"a malformed affinity", "GPUWRAP_SHARE=affinity=x cpus=1 memory=0 ray_memory=0 gpus=0 adjust=python", ""},
		{"files that are out of reach", "PYTHON_CPU_COUNT=1", "import gpuwrap_share; gpuwrap_share.HERE = '/absent'\n"},
	} {
		t.Run(c.name, func(t *testing.T) {
			Want(t, runtime.NumCPU() > 1, "two CPUs")
			p := adjustedUser(t).with(c.variable).python(c.damage + script)
			Equal(t, "the affinity", p.Out.String(), "{0}\n")
			Equal(t, "lines of gpuwrap's", linesOfGpuwrap(p), 1)
		})
	}
}

// Later releases of Ray pass resource_isolation_config. This gives the installed one that signature, and starts no Ray.
func TestHeapPatchOnRayWithASecondArgument(t *testing.T) {
	const module = "ray/_private/resource_and_label_spec.py"
	installed, err := os.ReadFile(filepath.Join(Tools(), "python-3.12/lib/python3.12/site-packages", module))
	Want(t, err == nil, "Ray")
	changed := strings.NewReplacer(
		"def _resolve_memory_resources(self):", "def _resolve_memory_resources(self, isolation):\n        print(isolation)",
		"self._resolve_memory_resources()", "self._resolve_memory_resources('passed on')",
	).Replace(string(installed))
	u := adjustedUser(t)
	WriteFile(t, u.path("changed/resource_and_label_spec.py"), changed)
	p := u.python(`import importlib, sys, ray._private
name = "ray._private.resource_and_label_spec"
sys.modules.pop(name, None)
ray._private.__path__.insert(0, "changed")
spec = importlib.import_module(name).ResourceAndLabelSpec(object_store_memory=2 << 30)
spec.resolve(is_head=True, node_ip_address="127.0.0.1")
print(spec.memory >> 20, "MiB of heap")`)
	Equal(t, "output", p.Out.String(), "passed on\n100 MiB of heap\n")
	Equal(t, "lines of gpuwrap's", linesOfGpuwrap(p), 0)
}

func TestTorchProfilerIsWarnedOfWhenItStarts(t *testing.T) {
	const start = `import sys, torch
from torch.profiler import ProfilerActivity, profile
def run(profiler):
    with profiler:
        torch.ones(2).sum()
    assert "aten::sum" in [event.key for event in profiler.key_averages()]
on_gpu = profile(activities=[ProfilerActivity.CPU, ProfilerActivity.CUDA])
`
	t.Run("traced", func(t *testing.T) {
		t.Parallel()
		p := adjustedUser(t).python(start + `run(profile(activities=[ProfilerActivity.CPU]))
run(torch.autograd.profiler.profile())
print("now the GPU", file=sys.stderr)
run(on_gpu)
run(profile(activities=[ProfilerActivity.CPU, ProfilerActivity.CUDA]))`)
		_, afterwards, _ := strings.Cut(p.Err.String(), "now the GPU")
		Contains(t, afterwards, "gpuwrap: torch.profiler will see no kernels", "nsys", "--profile=off")
		Equal(t, "lines of gpuwrap's", linesOfGpuwrap(p), 1)
	})
	t.Run("autograd's profiler", func(t *testing.T) {
		t.Parallel()
		// A build without CUDA would clear this choice in the constructor.
		p := adjustedUser(t).python(start + `older = torch.autograd.profiler.profile()
older.use_device = "cuda"
older._prepare_trace()`)
		Equal(t, "lines of gpuwrap's", linesOfGpuwrap(p), 1)
	})
	t.Run("untraced", func(t *testing.T) {
		t.Parallel()
		p := adjustedUser(t).with("GPUWRAP_SESSION=").python(start + "run(on_gpu)")
		Equal(t, "lines of gpuwrap's", linesOfGpuwrap(p), 0)
	})
}
