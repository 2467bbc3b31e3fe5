package cluster

import (
	"fmt"
	"strings"
	"testing"

	"github.com/gpuwrap/gpuwrap/internal/analysis/report"
	. "github.com/gpuwrap/gpuwrap/test/expect"
	. "github.com/gpuwrap/gpuwrap/test/testbed"
)

const (
	pluginPath = "/usr/libexec/gpuwrap/spank_gpuwrap.so"
	pluginLine = "optional " + pluginPath
)

// withPlugstack replaces plugstack.conf until the end of the test. Slurm reads it at each launch.
func (u *user) withPlugstack(lines ...string) *user {
	root := u.as("root")
	Need(u.t, root.start("test -e "+pluginPath).Finish().ProcessState.Success(), "Slurm's headers")
	root.run("cat >/etc/slurm/plugstack.conf <<END\n" + strings.Join(lines, "\n") + "\nEND")
	u.t.Cleanup(func() { root.run("cp /usr/share/gpuwrap/plugstack.conf /etc/slurm") })
	return u
}

// lastJob is the newest one that has left an archive.
func (u *user) lastJob() string {
	return strings.TrimSpace(u.run("ls ~/gpuwrap/testbed | sort -n | tail -n 1"))
}

func steps(r *report.Report) string {
	return column(r, func(task report.Task) any { return task.Step })
}

func TestTheOptionDoesWhatTheWrapperWordDoes(t *testing.T) {
	u := logIn(t).withPlugstack(pluginLine).withSimGPU()
	u.start("srun -N2 --gres=gpu:1 --gpuwrap probe ranges 5 exit 3").Exits(3)
	r := u.report(u.lastJob())
	Equal(t, "the statuses", endings(r), "3 3")
	Equal(t, "the traces", Verdicts(r), "complete complete")
	Equal(t, "kernels", r.Totals.Kernels, 10)

	Equal(t, "the CPUs that a task of salloc's is told of", u.run("salloc -c1 --gpuwrap srun printenv PYTHON_CPU_COUNT"), "1\n")
	Contains(t, u.start("GPUWRAP_DELAY=soon srun --gpuwrap true").Exits(125).Err.String(), "GPUWRAP_DELAY")
	refusal := u.start("sbatch --gpuwrap=everything --wrap true").Finish()
	Equal(t, "a job with a wrong value", refusal.Out.String(), "")
	Contains(t, refusal.Err.String(), "takes off, usage, auto, trace or counters")

	u.run("srun --gpuwrap gpuwrap --profile=off --label own -- true")
	Equal(t, "the runs of the option and the word together", column(u.report(u.lastJob()), func(task report.Task) any { return task.Label }), "own")
}

func TestABatchScriptAndItsSrunAreOneRunWithTheLease(t *testing.T) {
	u := logIn(t).withPlugstack(pluginLine).withSimGPU()
	withScenario(t, func(usual string) string { return usual + "hostengine\n" })
	b := u.sbatch("-w n1 --gres=gpu:1 --mem=2G", "#SBATCH --gpuwrap=counters\nsrun probe ranges 5 say up idle go exit 3").await("up\n", 1)
	Equal(t, "DCGM is paused", dcgmIsPaused(), true)
	Eventually(t, "the step to take the GPU from the script", func() bool {
		for _, run := range u.runs(b.id) {
			if run.Step == "0" && len(run.GPUUsage) > 0 && len(run.GPUUsage[0].Stats) > 0 {
				return true
			}
		}
		return false
	})
	Equal(t, "the script is among the stacks", strings.Contains(u.run("gpuwrap stacks "+b.id), "srun"), false)
	u.touch("go")
	r := b.finish()
	Equal(t, "the steps", steps(r), "0")
	Equal(t, "the scripts", len(r.Scripts), 1)
	Equal(t, "the traces", Verdicts(r), "complete")
	Equal(t, "the GPUs", len(r.GPUs), 1)
	Equal(t, "their parts by run", len(r.GPUs[0].ByRun), 0)
	Equal(t, "the verdict", r.Verdict, "Task 0 failed on n1: exit status 3.")
	Equal(t, "the step left the counters to the script", r.Tasks[0].Counters.ByOtherTask, false)
	Contains(t, b.output(), "kernels", "for the whole job: gpuwrap report "+b.id)
	Equal(t, "a word of an empty trace", strings.Contains(b.output(), "empty"), false)
}

func TestAScriptsOwnWorkAndAWrapperWordInsideItAreEachTracedOnce(t *testing.T) {
	Lengthy(t)
	u := logIn(t).withPlugstack(pluginLine).withSimGPU()
	r := u.sbatch("--gpuwrap --gres=gpu:1 --mem=2G", "probe ranges 3; gpuwrap -- probe ranges 5 sleep 1500; srun probe ranges 7").finish()
	Equal(t, "the traces", Verdicts(r), "complete complete complete")
	Equal(t, "kernels", r.Totals.Kernels, 15)
	Equal(t, "the GPUs", len(r.GPUs), 1)
}

// sameInEveryJob prints the environment without the values that differ from one job or step to the next.
const sameInEveryJob = `sed -E 's/^(SLURM_[A-Z_]*(ID|PORT|SLUID|TIME))=.*/\1/'`

func TestAStepThatOptsOutInheritsNothing(t *testing.T) {
	u := logIn(t).withPlugstack(pluginLine + " default=usage")
	u.env = []string{"PYTHONPATH=/own", "LD_PRELOAD=libm.so.6"}
	show := func(flags string) (env string, b batch) {
		b = u.sbatch("-w n1 --gres=gpu:1 "+flags, "srun --gpuwrap=off env | "+sameInEveryJob+" | sort >env")
		Eventually(t, "the job to end", func() bool { return u.run("squeue --noheader") == "" })
		return Content(t, u.path("env")), b
	}
	bare, optedOut := show("--gpuwrap=off")
	inherited, traced := show("--gpuwrap")
	Contains(t, traced.output(), "tracing with nsys")
	Equal(t, "the step's environment", inherited, bare)
	Equal(t, "the runs of the traced script", len(u.runs(traced.id)), 1)
	Equal(t, "the runs of a job that opts out", len(u.runs(optedOut.id)), 0)
}

func TestAScriptsExtendedPythonPathReachesItsStepsAsItDoesBare(t *testing.T) {
	Lengthy(t)
	u := logIn(t).withPlugstack(pluginLine)
	WriteFile(t, u.path("mylib.py"), "print('found')")
	WriteFile(t, u.path("tools/train.py"), "import mylib")
	b := u.sbatch("--gpuwrap", ". /dev/null\nexport PYTHONPATH=/extra:$PYTHONPATH\nsrun python3 tools/train.py\nsrun --gpuwrap=off sh -c 'echo [$PYTHONPATH]'")
	b.finish()
	Contains(t, b.output(), "found\n", "[/extra:]\n")
}

func TestTuningOfGoDoesNotCostAJobItsMemoryOrItsRecord(t *testing.T) {
	u := logIn(t).withPlugstack(pluginLine + " default=usage")
	const show = "sh -c 'sleep 1; echo $GOMAXPROCS $GOMEMLIMIT $(cat /proc/$PPID/comm)'"
	Equal(t, "its output", u.run("GOMAXPROCS=9999 GOMEMLIMIT=plenty srun --quiet --gres=gpu:1 --mem=60M "+show), "9999 plenty gpuwrap\n")
}

func TestTheSitesDefaultMeasuresGPUStepsInSilence(t *testing.T) {
	u := logIn(t).withPlugstack(pluginLine + " default=usage")
	WriteFile(t, u.path("config/gpuwrap/gpuwrap.toml"), "profil = 'trace'\non_hang = 'end'\nhang_after = '1s'\nray = true\nray_events = true\n")
	WriteFile(t, u.path("stuck.py"), "import os, threading\nlock = threading.Lock()\nlock.acquire()\nlock.acquire()\n")
	u.env = []string{"XDG_CONFIG_HOME=" + u.work + "/config", "GPUWRAP_DELAY=soon", "GPUWRAP_TORCH_DISTRIBUTED=1", "GODEBUG=inittrace=1"}
	b := u.sbatch("-w n1 --gres=gpu:1", "srun --gres=none true; srun --quiet python3 stuck.py 2>errors")
	u.env = nil
	Eventually(t, "the hang to be recorded", func() bool {
		for _, run := range u.runs(b.id) {
			if run.Hang != nil && run.Hang.Verdict != nil {
				Equal(t, "the hang is ended", run.Hang.Ended, false)
				return true
			}
		}
		return false
	})
	Equal(t, "the output", b.output()+Content(t, u.path("errors")), "")
	u.run("scancel " + b.id)
	r := b.finish()
	Equal(t, "the steps", steps(r), "1")
	Equal(t, "traces", len(r.Traces), 0)
	Equal(t, "the first finding", r.Findings[0].ID, "hang")
	Equal(t, "its line", r.Findings[0].Where.Line, 4)
	Equal(t, "a word from gpuwrap", strings.Contains(b.output()+Content(t, u.path("errors")), "gpuwrap"), false)
}

func TestUnderTheSitesDefaultTheWrapperWordStillTraces(t *testing.T) {
	u := logIn(t).withPlugstack(pluginLine + " default=usage").withSimGPU()
	for _, script := range []string{"srun gpuwrap -- probe ranges 5", "gpuwrap -- probe ranges 5"} {
		r := u.sbatch("--gres=gpu:1", script).finish()
		Equal(t, "the tasks of "+script, column(r, func(task report.Task) any { return task.Program }), "probe")
		Equal(t, "the traces of "+script, Verdicts(r), "complete")
	}
}

// launches must end the same, and print the same, with the plugin as without it.
var launches = []string{
	"srun env | " + sameInEveryJob,
	"srun --export=NONE /usr/bin/env | " + sameInEveryJob,
	"srun --task-prolog=$PWD/prolog.sh tool",
	"srun inherited",
	"srun missing",
	"srun ./unexecutable",
	"srun /usr",
	"srun ./no-interpreter",
	"srun ./bad-interpreter",
	"srun bin/tool '' -- --help",
	"srun prolog.sh",
	"srun cat /proc/self/cmdline",
	"echo typed | srun cat",
	"srun probe raise 15",
	`srun bash -c 'trap "echo cleanup" TERM; kill -- -$$'`,
	"srun --multi-prog programs | " + sameInEveryJob,
	"srun --bcast=/tmp/ /bin/echo sent",
	"srun --bcast=/tmp/sent /bin/echo sent",
	"ulimit -n 31; srun sh -c 'ulimit -n; env | grep -c PLUGIN'",
}

func TestATaskCannotTellThatTheSitesDefaultIsOn(t *testing.T) {
	u := logIn(t)
	WriteFile(t, u.path("bin/tool"), "#!/bin/sh\necho \"$0\" $# \"$@\"\n")
	WriteFile(t, u.path("prolog.sh"), "#!/bin/sh\necho export PATH=$PWD/bin\n")
	WriteFile(t, u.path("bad-interpreter"), "#!/no/such/shell\n")
	u.run("echo 'echo ran' >no-interpreter; chmod +x no-interpreter; touch unexecutable; echo '0 env' >programs")
	var script string
	for i, launch := range launches {
		script += fmt.Sprintf("(set -o pipefail; %s; echo status $?) >%d.$1.out 2>%[2]d.$1.err\n", launch, i)
	}
	WriteFile(t, u.path("launches.sh"), script)
	u.withPlugstack().run("salloc -w n1 --gres=gpu:1 bash launches.sh bare")
	u.as("root").on("n1").run("rm -f /tmp/sent /tmp/slurm_bcast*")
	u.withPlugstack(pluginLine + " default=usage").run("salloc -w n1 --gres=gpu:1 bash launches.sh wrapped")
	for i, launch := range launches {
		seen := func(how string) string {
			// srun's own lines and the task's come in either order, and releases differ in how they begin them.
			return u.run(fmt.Sprintf("cat %d.%s.out; sed 's/^.*error: //; s/StepId=.*//' %[1]d.%[2]s.err | sort", i, how))
		}
		Equal(t, launch, seen("wrapped"), seen("bare"))
	}
	programs := column(u.report(u.lastJob()), func(task report.Task) any { return task.Program })
	Contains(t, programs, "env env tool inherited tool prolog.sh cat cat probe")
}

func TestAnInteractiveShellKeepsItsTerminalUnderTheSitesDefault(t *testing.T) {
	Lengthy(t)
	u := logIn(t).withPlugstack(pluginLine + " default=usage")
	for _, launch := range []string{"srun --gres=gpu:1 --pty bash", "salloc --gres=gpu:1 srun --interactive --preserve-env --pty bash"} {
		shell, keyboard := StartOnTerminal(t, u.command(launch))
		fmt.Fprintln(keyboard, "probe say answer-$((6 * 7)) await never")
		shell.Await("answer-42")
		fmt.Fprint(keyboard, "\x03")
		shell.Await("^C")
		fmt.Fprintln(keyboard, "exit $((5 + 2))")
		shell.Exits(7)
		Equal(t, "the record of "+launch, endings(u.report(u.lastJob())), "7")
	}
}

func TestABrokenInstallationStopsNoJob(t *testing.T) {
	u := logIn(t).withPlugstack("required " + pluginPath + " default=usage default=everything colour")
	root := u.as("root")
	Contains(t, root.start("gpuwrap doctor").Exits(1).Out.String(), `"required" to "optional"`, "default=everything")

	root.run("mkdir -p /var/lib/other/bin /var/lib/other/libexec/gpuwrap; cp " + pluginPath + " /var/lib/other/libexec/gpuwrap")
	u.withPlugstack("required /var/lib/other/libexec/gpuwrap/spank_gpuwrap.so default=usage default=everything colour")
	damages := []string{"rm -f gpuwrap", "install -m 644 /usr/bin/gpuwrap .", "head -c 100000 /usr/bin/gpuwrap >gpuwrap; chmod 755 gpuwrap", "cp /bin/true gpuwrap"}
	for _, damage := range damages {
		root.run("cd /var/lib/other/bin; " + damage)
		Equal(t, "what is said after "+damage, u.run("srun --quiet --gres=gpu:1 echo ran 2>&1"), "ran\n")
	}
	Contains(t, u.start("srun --gpuwrap probe exit 3").Exits(3).Err.String(), "running unwrapped: gpuwrap is missing or cannot run")

	u.withPlugstack(pluginLine + " default=usage")
	Equal(t, "what is said without an archive", u.run("GPUWRAP_OUTPUT=/proc/none GPUWRAP_STATE_DIR=/none srun --quiet --gres=gpu:1 echo ran 2>&1"), "ran\n")
}

func TestTheOptionReachesIntoAContainer(t *testing.T) {
	u := logIn(t).withContainer().withPlugstack()
	Must(t, Compile("stubs/pyxis.c", u.path("spank_pyxis.so"), "-shared", "-fPIC"))
	pyxisLine := "required " + u.work + "/spank_pyxis.so"
	u.withPlugstack(pyxisLine, pluginLine)
	const show = " sh -c 'echo ${PYTHONPATH:-none} $LD_PRELOAD'"
	Equal(t, "where gpuwrap is mounted", u.run("srun --gpuwrap --container-image=mounted"+show), "/opt/gpuwrap/libexec/gpuwrap/python\n")
	b := u.sbatch("--gpuwrap=trace", "srun --container-image=bare"+show).await("none\n", 1).await("running unwrapped", 1)
	Equal(t, "a complaint of the loader", strings.Contains(b.output(), "ld.so"), false)

	u.withPlugstack(pluginLine, pyxisLine)
	Contains(t, u.run("srun --gpuwrap --container-image=mounted"+show+" 2>&1"), "none\n", "before pyxis")
}

func TestThePluginClaimsOnlyTheReleasesThatItKnows(t *testing.T) {
	u := logIn(t).withPlugstack(pluginLine)
	Must(t, Compile("stubs/plugin_loader.c", u.path("loader"), "-rdynamic"))
	claim := func(number int) string { return u.run(fmt.Sprint("./loader ", pluginPath, " ", number)) }
	for i, release := range strings.Fields("22.05 23.02 23.11 24.05 24.11 25.05 25.11 26.05") {
		Equal(t, "the claim under "+release, claim(38+i), release)
	}
	// Slurm refuses a claim that is not its own release.
	ofHeaders := strings.TrimSpace(u.run(`sinfo --version | grep -o '[0-9][0-9]\.[0-9][0-9]' | head -n 1`))
	for _, number := range []int{0, 37, 46, 255} {
		Equal(t, fmt.Sprint("the claim under interface ", number), claim(number), ofHeaders)
	}
}

func TestTheSitesDefaultStaysOutOfOtherPartitionsAndOfTinyJobs(t *testing.T) {
	u := logIn(t).withPlugstack(pluginLine + " default=usage")
	needCgroups(t)
	root := u.as("root")
	root.run(`mkdir -p /etc/gpuwrap; echo 'partitions = ["main"]' >/etc/gpuwrap/gpuwrap.toml`)
	t.Cleanup(func() { root.run("rm -r /etc/gpuwrap") })
	for flags, parent := range map[string]string{"--partition=main": "gpuwrap\n", "--partition=urgent": "slurmstepd\n", "--mem=31M": "slurmstepd\n"} {
		Equal(t, "the task's parent under "+flags, u.run("srun --quiet --gres=gpu:1 "+flags+" sh -c 'cat /proc/$PPID/comm' 2>&1"), parent)
	}
}

func TestAnSrunThatOptsOutSpeaksForItsJob(t *testing.T) {
	u := logIn(t).withPlugstack(pluginLine + " default=usage")
	WriteFile(t, u.path("inner.sh"), "#!/bin/sh\nsrun --quiet --overlap sh -c 'cat /proc/$PPID/comm'\n")
	Equal(t, "the inner task's parent", u.run("srun --quiet --gres=gpu:1 --gpuwrap=off sh inner.sh"), "slurmstepd\n")
}

func TestAScriptIsBlamedOnlyForItsOwnFailure(t *testing.T) {
	Lengthy(t)
	u := logIn(t).withPlugstack(pluginLine + " default=usage").withSimGPU()
	words := u.sbatch("-w n1 --gres=gpu:1 --mem=2G", "sleep 2; gpuwrap -- probe ranges 5 sleep 1000; gpuwrap -- probe sleep 1000 raise 11; echo done")
	own := u.sbatch("-w n2 --gres=gpu:1", "srun sh -c 'exit 1'; srun true; exit 7")
	verdict := words.finish().Verdict
	Contains(t, verdict, "SIGSEGV")
	Equal(t, "a helper's SIGKILL is in "+verdict, strings.Contains(verdict, "SIGKILL"), false)
	Contains(t, endings(own.finish()), "7")
}
