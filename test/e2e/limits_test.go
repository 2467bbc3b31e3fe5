package e2e

import (
	"encoding/json"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	. "github.com/gpuwrap/gpuwrap/test/expect"
	. "github.com/gpuwrap/gpuwrap/test/testbed"
)

// unboundTask is on a site with neither cgroups nor binding.
func unboundTask(t *testing.T) *user {
	Want(t, runtime.NumCPU() > 1, "two CPUs")
	return newUser(t).with("SLURM_JOB_ID=5", "SLURM_STEP_ID=0", "SLURMD_NODENAME=n1", "SLURM_CPUS_ON_NODE=1", "SLURM_MEM_PER_NODE=1000",
		"SLURM_CONF=/dev/null", "GPUWRAP_QUIET=1")
}

func TestEnvInEachForm(t *testing.T) {
	u := unboundTask(t).with("LOKY_MAX_CPU_COUNT=9", "PYTHONPATH=a b'c")
	Contains(t, u.gpuwrap("env").Exits(0).Out.String(), "1000 MiB  SLURM_MEM_PER_NODE", "OMP_NUM_THREADS", "9 (yours, kept)")
	var listing struct {
		CPUs, GPUs struct {
			Value  int
			Source string
		}
	}
	Must(t, json.Unmarshal([]byte(u.gpuwrap("env --json").Exits(0).Out.String()), &listing))
	Equal(t, "the CPUs", listing.CPUs.Value, 1)
	Equal(t, "their source", listing.CPUs.Source, "SLURM_CPUS_ON_NODE")
	Equal(t, "the GPUs", listing.GPUs.Value, 0)
	Equal(t, "their source", listing.GPUs.Source, "Slurm")

	environmentAfter := func(start string) string {
		// GPUWRAP_FAILURES names a socket of the wrapper's, so only a wrapper sets it.
		const withoutInbox = `sed -e /^GPUWRAP_FAILURES=/d -e 's/&GPUWRAP_FAILURES=[^&]*//'`
		return u.shell(start + " env | grep -v -e ^_= -e ^SHLVL= | " + withoutInbox + " | sort").Exits(0).Out.String()
	}
	const eval = `eval "$(gpuwrap env --eval)";`
	Equal(t, "after eval, twice", environmentAfter(eval+eval), environmentAfter("gpuwrap --"))
	Equal(t, "undone by an inner gpuwrap", environmentAfter("gpuwrap -- gpuwrap --no-adjust=all --"), environmentAfter(""))
	Equal(t, "the inbox, undone", u.gpuwrap("-- gpuwrap --no-adjust=all -- printenv GPUWRAP_FAILURES").Exits(1).Out.String(), "")

	Equal(t, "a runtime that is left out", u.gpuwrap("--no-adjust=threads -- printenv OMP_NUM_THREADS").Exits(1).Out.String(), "")
	Equal(t, "one that is not", u.gpuwrap("--no-adjust=threads -- printenv PYTHON_CPU_COUNT").Exits(0).Out.String(), "1\n")
	Contains(t, u.gpuwrap("--no-adjust=dsak -- true").Exits(125).Err.String(), "did you mean dask?")
	Equal(t, "the report's limit", *u.report("5").Tasks[0].MemoryLimitBytes, 1000<<20)
}

func TestWrongSlurmVariablesCostAWarning(t *testing.T) {
	p := unboundTask(t).with("SLURM_CPUS_ON_NODE=many", "SLURM_STEP_GPUS=x").gpuwrap("-- printenv OMP_NUM_THREADS CUDA_VISIBLE_DEVICES").Exits(1)
	Contains(t, p.Err.String(), `SLURM_CPUS_ON_NODE is "many"`, "SLURM_STEP_GPUS", "the kernel's figures")
	Equal(t, "variables", p.Out.String(), "")
}

func TestSiteWithoutGRESKeepsItsGPUs(t *testing.T) {
	u := unboundTask(t)
	for conf, want := range map[string]string{"ClusterName=a": "", "GresTypes=nic,gpu": "\n"} {
		p := u.with("SLURM_CONF=" + WriteFile(t, u.path("slurm.conf"), conf)).gpuwrap("-- printenv CUDA_VISIBLE_DEVICES").Finish()
		Equal(t, "CUDA_VISIBLE_DEVICES with "+conf, p.Out.String(), want)
	}
}

func TestSitecustomizeLoadsTheUsersOwn(t *testing.T) {
	python, err := exec.LookPath("python3")
	Need(t, err == nil, "Python")
	if debians := "/usr/bin/python3"; len(Glob(debians)) > 0 {
		python = debians
	}
	u := unboundTask(t).with("PYTHONPATH=own")
	const script = `import os, pickle, sys, sitecustomize
assert pickle.loads(pickle.dumps(os.cpu_count))() == 1, "the count, through pickle"
assert not [p for p in sys.path if "libexec" in p], "gpuwrap's directory is still on sys.path"
print(getattr(sitecustomize, "mine", None))`
	p := u.gpuwrap("--", python, "-c", script).Exits(0)
	Equal(t, "with none of the user's", p.Out.String(), "None\n")
	Equal(t, "stderr", p.Err.String(), "")
	WriteFile(t, u.path("own/sitecustomize.py"), "import os; mine = os.cpu_count()")
	Equal(t, "the count that the user's saw", u.gpuwrap("--", python, "-c", script).Exits(0).Out.String(), "1\n")
	WriteFile(t, u.path("own/sitecustomize.py"), "import absent_module")
	Contains(t, u.gpuwrap("--", python, "-c", "pass").Exits(0).Err.String(), "absent_module")
}

// With OMP_NUM_THREADS in plain view, each launcher would give every worker all of the task's threads.
func TestWorkersDivideTheThreads(t *testing.T) {
	bin := filepath.Join(Tools(), "python-3.12/bin")
	Want(t, len(Glob(bin, "torchrun")) > 0, "PyTorch")
	// As gpuwrap sets them for an unbound task with eight CPUs, which this machine may not have.
	u := newUser(t).with("PATH="+bin+":/usr/bin:/bin", "PYTHONPATH="+sitecustomizeDir(), "PYTHON_CPU_COUNT=8", "OMP_NUM_THREADS=8",
		"GPUWRAP_SHARE=cpus=8 memory=0 ray_memory=0 gpus=0 adjust=python,threads")
	WriteFile(t, u.path("threads.py"), `import ctypes
def threads():
    getenv = ctypes.CDLL(None).getenv
    getenv.restype = ctypes.c_char_p
    return int(getenv(b"OMP_NUM_THREADS"))`)
	parent := u.shell(`python -c 'import joblib, threads; print(threads.threads())'`).Exits(0)
	Equal(t, "the parent's threads", parent.Out.String(), "8\n")
	joblib := u.shell(`python -c 'import joblib, threads
print(set(joblib.Parallel(8)(joblib.delayed(threads.threads)() for _ in range(2))))'`).Exits(0)
	Equal(t, "the threads of joblib's workers", joblib.Out.String(), "{1}\n")
	torchrun := u.shell("torchrun --nproc-per-node=2 --rdzv-backend=c10d --rdzv-endpoint=127.0.0.1:0 --local-addr=127.0.0.1 " +
		"--no-python printenv OMP_NUM_THREADS").Exits(0)
	Equal(t, "the threads of torchrun's workers", torchrun.Out.String(), strings.Repeat("1\n", 2))
}
