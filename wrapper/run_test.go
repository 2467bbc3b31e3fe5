package wrapper

import (
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/stored/job"
	"github.com/gpuwrap/gpuwrap/internal/task/peers"
	. "github.com/gpuwrap/gpuwrap/test/expect"
)

func TestAnUntracedRunIsRecorded(t *testing.T) {
	t.Parallel()
	a := newAccount(t).with("GPUWRAP_PROFILE=off")
	w := a.shell(untilReleased + "echo out; exit 3")
	living := a.awaitRun("figures of the living run", func(run *job.Run) bool { return run.Usage.PeakMemory > 0 && run.Elapsed() > shortRun })
	Equal(t, "finished while it runs", living.Finished, false)

	var answer strings.Builder
	Must(t, peers.Capturer{Job: living.JobID(), Duration: time.Second, Out: &answer}.Here())
	Contains(t, answer.String(), "no window: it is not traced: --profile=off")

	a.release()
	w.ends("exit status 3")
	Equal(t, "stdout", w.stdout.String(), "out\n")
	Contains(t, w.stderr.String(), "for more: gpuwrap report "+living.JobID())
	run := a.onlyRun()
	Equal(t, "finished", run.Finished, true)
	Equal(t, "exit code", run.Exit.Code, 3)
	Equal(t, "program", run.Program, "sh")
	Equal(t, "heartbeat in seconds", run.HeartbeatSeconds, 15)
	Equal(t, "files left in TMPDIR", len(Glob(a.temp, "*")), 0)
}

func TestASignalEndsTheWorkloadAndThenTheWrapper(t *testing.T) {
	t.Parallel()
	a := newAccount(t)
	w := a.start("sleep", "600")
	a.awaitRun("a record", anyRun)
	Must(t, w.command.Process.Signal(syscall.SIGTERM))
	w.ends("terminated")
	exit := a.onlyRun().Exit
	Equal(t, "signal", exit.Signal, "SIGTERM")
	Equal(t, "exit code", exit.Code, 143)
}

func TestATaskOfALargeJobRecordsWhoItIs(t *testing.T) {
	t.Parallel()
	a := newAccount(t).with("GPUWRAP_PROFILE=off")
	a = a.inJob().with("SLURM_PROCID=7", "SLURM_NTASKS=4096", "SLURM_STEP_GPUS=0,1", "SLURM_GPUS_ON_NODE=2")
	w := a.shell("exit 0").ends("exit status 0")
	Equal(t, "it prints a gist", strings.Contains(w.stderr.String(), "for more"), false)
	run := a.onlyRun()
	Equal(t, "task", run.Task, 7)
	Equal(t, "user", run.Manifest.User, "someone")
	Equal(t, "GPUs", len(run.Limits.GPUs), 2)
	Equal(t, "heartbeat in seconds", run.HeartbeatSeconds, 205)
}

func TestWhatKeepsGpuwrapOrTheCommandFromRunning(t *testing.T) {
	t.Parallel()
	const ran = "exit status 3"
	const refused = "exit status 125"
	for name, c := range map[string]struct {
		env       []string
		command   string
		end, said string
	}{
		"a bug":                    {[]string{asWrapper + "=bug"}, "./job", ran, "running unwrapped: internal error: a bug"},
		"switched off by the site": {[]string{asWrapper + "=switched off"}, "./job", ran, "switched off here by the site"},
		"a wrong setting":          {[]string{"GPUWRAP_PROFILE=fast"}, "./job", refused, "fast"},
		"settings at odds":         {[]string{"GPUWRAP_RANGE=cuda", "GPUWRAP_DELAY=5s"}, "./job", refused, "choose one"},
		"no such command":          {nil, "no-such-command", "exit status 127", "no-such-command: command not found"},
		"not executable":           {nil, "./slurm.conf", "exit status 126", "permission denied"},
		"no such interpreter":      {nil, "./foreign", "exit status 127", "its interpreter or loader was not found"},
	} {
		t.Run(name, func(t *testing.T) {
			a := newAccount(t).with(c.env...)
			a.install("job", "#!/bin/sh\nexit 3\n")
			a.install("foreign", "#!/no/such/interpreter\n")
			Contains(t, a.start(c.command).ends(c.end).stderr.String(), c.said)
			Equal(t, "records", len(a.runDirs()), 0)
		})
	}
}

func TestARunThatCannotBeArchivedStaysOnTheNode(t *testing.T) {
	t.Parallel()
	a := newAccount(t)
	WriteFile(t, a.path("gpuwrap"), "a file where the archive should be")
	w := a.shell("exit 3").ends("exit status 3")
	Contains(t, w.stderr.String(), "this run's files stay in "+a.temp)
	Equal(t, "records on the node", len(Glob(a.temp, tempPrefix+"*", job.RunFile)), 1)
}

// fakeNsys hands the placeholder one variable, and notes its command lines. It
// refuses the GPU counters, and writes a capture file when it is told to stop.
const fakeNsys = `#!/bin/bash
echo "$*" >>"$HOME/nsys-commands"
case "$*" in
*--help) printf '\t%s=\n' --session-new --session --kill --wait --output --trace --gpu-metrics-devices ;;
*--gpu-metrics*) echo "Insufficient privilege, see ERR_NVGPUCTRPERM" >&2; exit 1 ;;
profile*) CUDA_INJECTION64_PATH=/fake/injection.so exec "${@: -2}" ;;
stop*) echo capture >"$TMPDIR/../window-0.nsys-rep" ;;
esac
`

func TestATracedRunIsInjectedAndArchived(t *testing.T) {
	t.Parallel()
	a := newAccount(t).inJob().with("GPUWRAP_PROFILE=counters", "SLURM_STEP_GPUS=0", "SLURM_GPUS_ON_NODE=1")
	nsys := a.install("bin/nsys", fakeNsys)
	w := a.shell("echo $CUDA_INJECTION64_PATH; exit 3").ends("exit status 3")
	Equal(t, "the injection library", w.stdout.String(), "/fake/injection.so\n")
	Contains(t, w.stderr.String(), "tracing with nsys", "tracing without GPU counters", "libgpuwrap-guard.so is not installed")

	tracing := a.onlyRun().Tracing
	Equal(t, "nsys", tracing.Nsys, nsys)
	Equal(t, "why there are no counters", tracing.Counters.Obstacle, job.NoPermission)
	Equal(t, "archived captures", len(Glob(a.runDirs()[0], "*"+job.ReportExt)), 1)
	Contains(t, Content(t, a.path("summarize-arguments")), "--nsys "+nsys)
	Equal(t, "files left in TMPDIR", len(Glob(a.temp, "*")), 0)
}

func TestAFailingNsysCostsOnlyTheTrace(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		nsys string
		want job.Cause
	}{
		"not a program": {"text", job.CauseNoNsys},
		"it crashes":    {"#!/bin/sh\nkill -KILL $$\n", job.CauseNsysFailed},
	} {
		t.Run(name, func(t *testing.T) {
			a := newAccount(t).with("GPUWRAP_PROFILE=trace")
			a.install("bin/nsys", c.nsys)
			w := a.shell("echo ran; exit 3").ends("exit status 3")
			Equal(t, "stdout", w.stdout.String(), "ran\n")
			Contains(t, w.stderr.String(), "running without a trace")
			Equal(t, "cause", a.onlyRun().Tracing.Windows[0].Cause, c.want)
		})
	}
}

const fakeRay = "#!/bin/sh\necho Ray runtime started; exec sleep 600\n"

func TestUnderRayOnlyTheHeadRunsTheDriver(t *testing.T) {
	t.Parallel()
	a := newAccount(t).inJob().with("GPUWRAP_RAY=1", "SLURM_NTASKS=2", "SLURM_STEP_NODELIST=localhost", "SLURM_STEP_TASKS_PER_NODE=2")
	a.install("bin/ray", fakeRay)
	const driver = "echo $RAY_ADDRESS; exit 3"
	worker := a.with("SLURM_PROCID=1").shell(driver)
	head := a.shell(driver).ends("exit status 3")
	worker.ends("exit status 0")

	run := a.awaitRun("the head's record", func(run *job.Run) bool { return run.Task == 0 })
	Equal(t, "the driver's RAY_ADDRESS", head.stdout.String(), run.Ray.Address+"\n")
	Equal(t, "the worker's stdout", worker.stdout.String(), "")
	Contains(t, head.stderr.String(), "Ray is up with 2 nodes")
	Equal(t, "Ray's directories left", len(Glob(run.Ray.TempDir)), 0)
}

func TestARayThatDoesNotStartFailsTheTask(t *testing.T) {
	t.Parallel()
	a := newAccount(t).inJob().with("GPUWRAP_RAY=1")
	a.install("bin/ray", "#!/bin/sh\necho out of luck; exit 9\n")
	w := a.shell("echo ran").ends("exit status 1")
	Equal(t, "the driver's stdout", w.stdout.String(), "")
	Contains(t, w.stderr.String(), "Ray failed", "Ray's logs of localhost are kept")
	Contains(t, a.onlyRun().Ray.Failure, "out of luck")
}

func TestRayEventsGetADirectoryThatIsRemovedAfterwards(t *testing.T) {
	t.Parallel()
	a := newAccount(t).with("GPUWRAP_RAY_EVENTS=1")
	w := a.shell(`test -d "$RAY_TMPDIR" && echo $RAY_TMPDIR`).ends("exit status 0")
	dir := a.onlyRun().Ray.TempDir
	Equal(t, "RAY_TMPDIR", w.stdout.String(), dir+"\n")
	Equal(t, "Ray's directories left", len(Glob(dir)), 0)
}
