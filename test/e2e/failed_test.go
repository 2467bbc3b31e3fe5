package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/analysis/report"
	"github.com/gpuwrap/gpuwrap/internal/stored/job"
	. "github.com/gpuwrap/gpuwrap/test/expect"
	. "github.com/gpuwrap/gpuwrap/test/testbed"
)

// failingProgram has "# here" on the line that the report must name.
type failingProgram struct{ name, source, summary string }

const failingChild = `import multiprocessing, sys
def work(*_):
    return {}["key"]  # here
if __name__ == "__main__":
    context = multiprocessing.get_context("%s")
    %s
`

const failingJoin = "child = context.Process(target=work); child.start(); child.join(); sys.exit(child.exitcode)"

var failingPrograms = []failingProgram{
	{"an exception", "import json\njson.loads('x')  # here", "json.decoder.JSONDecodeError: Expecting value"},
	{"a hook of its own", "import sys\nsys.excepthook = lambda *_: print('mine')\n1 / 0  # here", "ZeroDivisionError"},
	{"a look at the hook", "import sys\nprint(sys.excepthook is sys.__excepthook__)\n1 / 0  # here", "ZeroDivisionError"},
	{"a __str__ that raises", "class Odd(Exception):\n    def __str__(self): raise KeyError\nraise Odd  # here", ": Odd."},
	{"a syntax error", "x = 1\nx = = 2  # here", "SyntaxError: invalid syntax"},
	{"Ctrl-C", "\nraise KeyboardInterrupt  # here", "KeyboardInterrupt"},
	{"sys.exit", "import sys, traceback\ntry:\n    sys.exit(3)  # here\nfinally:\n    traceback.print_exc()", "exit status 3"},
	{"sys.exit in a handler", "import sys\ntry:\n    1 / 0  # here\nexcept Exception:\n    sys.exit(2)", "ZeroDivisionError"},
	{"a forked child", fmt.Sprintf(failingChild, "fork", failingJoin), "KeyError: 'key'"},
	{"a spawned child", fmt.Sprintf(failingChild, "spawn", failingJoin), "KeyError: 'key'"},
	{"a fork server's child", fmt.Sprintf(failingChild, "forkserver", failingJoin), "KeyError: 'key'"},
	{"a pool's worker", fmt.Sprintf(failingChild, "fork", "with context.Pool(1) as pool: pool.map(work, [1])"), "KeyError: 'key'"},
}

func failedEndedBy(r *report.Report) string { return r.Jobs[0].Ending() }

// isNamedIn checks the report on a run of the program.
func (p failingProgram) isNamedIn(t *testing.T, r *report.Report) report.Finding {
	t.Helper()
	Equal(t, "ended by", failedEndedBy(r), "failure")
	Contains(t, r.Verdict, p.summary)
	if len(r.Findings) == 0 || r.Findings[0].Where == nil {
		t.Fatalf("no line is named: %+v", r.Findings)
	}
	before, _, _ := strings.Cut(p.source, "# here")
	Equal(t, "the finding", r.Findings[0].ID, "failed")
	Equal(t, "the file", filepath.Base(r.Findings[0].Where.File), "program.py")
	Equal(t, "the line", r.Findings[0].Where.Line, 1+strings.Count(before, "\n"))
	return r.Findings[0]
}

func failsAsItDoesBare(t *testing.T, python string) {
	for _, program := range failingPrograms {
		t.Run(program.name, func(t *testing.T) {
			u := newUser(t)
			WriteFile(t, u.path("program.py"), program.source+"\n")
			bare := Start(t, u.command(python, "program.py")).Finish()
			wrapped := u.gpuwrap("--quiet --", python, "program.py").Finish()
			Equal(t, "the status", wrapped.Status, bare.Status)
			Equal(t, "stdout", wrapped.Out.String(), bare.Out.String())
			Equal(t, "stderr", wrapped.Err.String(), bare.Err.String())
			program.isNamedIn(t, u.report())
		})
	}
}

// failingPython returns one of the test's Pythons.
func failingPython(t *testing.T, version string) string {
	path, err := exec.LookPath(filepath.Join(Tools(), "python-"+version, "bin/python"))
	Need(t, err == nil, "Python "+version)
	return path
}

func TestAFailureIsNamedAndLooksAsItDoesBare(t *testing.T) {
	failsAsItDoesBare(t, failingPython(t, "3.12"))
}

func TestAFailureIsNamedOnEachPython(t *testing.T) {
	Lengthy(t)
	for _, version := range []string{"3.9", "3.10", "3.11", "3.13", "3.14"} {
		t.Run(version, func(t *testing.T) { failsAsItDoesBare(t, failingPython(t, version)) })
	}
}

func TestOnlyTheFirstLineOfAMessageIsKept(t *testing.T) {
	u := newUser(t)
	u.gpuwrap("--", failingPython(t, "3.12"), "-c", `raise ValueError("first\n" + "hunter" + "2")`).Exits(1)
	record, err := os.ReadFile(u.archived(job.RunFile)[0])
	Must(t, err)
	Contains(t, string(record), `"first"`)
	Equal(t, "the second line's being kept", strings.Contains(string(record), "hunter2"), false)
}

func TestFailuresThatAJobSurvivesAreNone(t *testing.T) {
	u := newUser(t)
	u.gpuwrap("--", failingPython(t, "3.12"), "-c", `import subprocess, sys
subprocess.run([sys.executable, "-c", "1 / 0"])
try:
    sys.exit(3)
except SystemExit:
    pass`).Exits(0)
	r := u.report()
	Equal(t, "ended by", failedEndedBy(r), "exit")
	Equal(t, "findings", Findings(r), "")
	Equal(t, "failures on record", len(u.awaitRun("the record", func(*job.Run) bool { return true }).Failures), 0)
}

func TestACrashThatAScriptHidesIsNamed(t *testing.T) {
	for script, want := range map[string]string{
		"$PYTHON crash.py | tee log":                            "failed",
		"$PYTHON crash.py; echo finished":                       "failed",
		"$PYTHON crash.py || $PYTHON second.py":                 "",
		"$PYTHON second.py; $PYTHON -c 'import absent' || true": "",
	} {
		u := newUser(t).with("PYTHON=" + failingPython(t, "3.12"))
		WriteFile(t, u.path("crash.py"), "import time\ntime.sleep(0.2)\n1 / 0\n")
		WriteFile(t, u.path("second.py"), "import time\ntime.sleep(0.3)\n")
		u.gpuwrap("-- bash -c", script).Exits(0)
		r := u.report()
		Equal(t, "findings of "+script, Findings(r), want)
		Equal(t, "its ending", failedEndedBy(r), "exit")
		if want != "" {
			Contains(t, r.Verdict, "crash.py:3 in <module>: ZeroDivisionError", "ended with status 0")
		}
	}
}

func TestSysExitCanStillBeMocked(t *testing.T) {
	const program = "import sys\nfrom unittest import mock\nwith mock.patch('sys.exit', autospec=True) as m: sys.exit(3)\nm.assert_called_with(3)"
	for _, version := range []string{"3.9", "3.13", "3.14"} {
		newUser(t).gpuwrap("--", failingPython(t, version), "-W", "error", "-c", program).Exits(0)
	}
}

func TestAFailureIsSavedBeforeSIGKILLCanCome(t *testing.T) {
	u := newUser(t)
	program := failingProgram{source: "import threading\nthreading.Thread(target=threading.Event().wait).start()\n1 / 0  # here", summary: "ZeroDivision"}
	WriteFile(t, u.path("program.py"), program.source)
	p := u.gpuwrap("--", failingPython(t, "3.12"), "program.py")
	u.awaitRun("the failure", func(run *job.Run) bool { return len(run.Failures) > 0 })
	Must(t, p.Process.Kill())
	p.Finish()
	program.isNamedIn(t, u.report())
}

// awaitSampleOf waits until the archive's last stacks have a function in them.
func (u *user) awaitSampleOf(function string) {
	u.t.Helper()
	Eventually(u.t, "a sample in "+function, func() bool {
		for _, file := range u.archived(job.LastStacksFile) {
			content, _ := os.ReadFile(file)
			return strings.Contains(string(content), `"`+function+`"`)
		}
		return false
	})
}

func TestAGrandchildsCrashIsNamedWhereItWasLastSeen(t *testing.T) {
	u := newUser(t)
	program := failingProgram{
		source:  "import os, time\ndef doomed():\n    time.sleep(600)  # here\nprint(os.getpid(), 'up', flush=True)\ndoomed()",
		summary: "last seen at program.py:3 in doomed: killed by SIGSEGV",
	}
	WriteFile(t, u.path("program.py"), program.source)
	p := u.gpuwrap("-- sh -c", "ulimit -c 0; RANK=5 "+failingPython(t, "3.12")+" program.py; exit $?").Await("up")
	var pid int
	_, err := fmt.Sscan(p.Out.String(), &pid)
	Must(t, err)
	u.awaitSampleOf("doomed")
	Must(t, syscall.Kill(pid, syscall.SIGSEGV))
	p.Exits(139)
	Equal(t, "the rank", program.isNamedIn(t, u.report()).Rank, 5)
}

func TestSIGTERMIsTheTimeLimitOnlyAtTheEndTime(t *testing.T) {
	for want, left := range map[string]time.Duration{"time-limit": 10 * time.Second, "SIGTERM": time.Hour} {
		t.Run(want, func(t *testing.T) {
			u := newUser(t)
			// No Slurm serves this cluster.
			u = u.with("SLURM_CONF=" + WriteFile(t, u.path("slurm.conf"), "ClusterName=here\n"))
			inJob := u.with("SLURM_JOB_ID=7", "SLURM_CLUSTER_NAME=elsewhere", fmt.Sprint("SLURM_JOB_END_TIME=", time.Now().Add(left).Unix()))
			p := inJob.gpuwrap("-- probe say up await never").Await("up")
			Must(t, p.Process.Signal(syscall.SIGTERM))
			p.Finish()
			r := u.report()
			Equal(t, "the ending", failedEndedBy(r), want)
			Equal(t, "findings", Findings(r), strings.TrimSuffix(want, "SIGTERM"))
			Contains(t, u.gpuwrap("ls").Exits(0).Out.String(), want)
		})
	}
}

func TestALostGPUIsAnError(t *testing.T) {
	t.Run("from the start", func(t *testing.T) {
		u := newUser(t).withGPU("set lost 1")
		u.gpuwrap("-- true").Exits(0)
		Contains(t, u.report().Verdict, "was lost")
	})
	t.Run("in mid-run", func(t *testing.T) {
		Lengthy(t)
		u := newUser(t).withGPU("load 90")
		p := u.gpuwrap("-- probe await go")
		u.awaitRun("a sample", func(run *job.Run) bool { return len(run.GPUUsage) > 0 && len(run.GPUUsage[0].Stats) > 0 })
		u.withGPU("load 90", "set lost 1")
		u.awaitRun("the loss", func(run *job.Run) bool { return run.GPUUsage[0].Lost })
		u.touch("go")
		p.Exits(0)
		r := u.report()
		Equal(t, "findings", Findings(r), "gpu-errors")
		Contains(t, r.Verdict, "GPU-stub", "was lost")
	})
}
