package cluster

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/gpuwrap/gpuwrap/internal/analysis/report"
	"github.com/gpuwrap/gpuwrap/internal/stored/job"
	. "github.com/gpuwrap/gpuwrap/test/expect"
	. "github.com/gpuwrap/gpuwrap/test/testbed"
)

// pair runs a workload wrapped and bare side by side in one step, on both nodes,
// and so under both ways of tracking processes. Tasks 0 and 2 are wrapped.
const pair = `srun --label bash -c '((SLURM_PROCID %% 2)) || set -- gpuwrap --quiet -- "$@"; exec "$@"' - probe catch sleep 100 say up %s`

func startPair(u *user, flags, workload string) batch {
	return u.sbatch("-N2 -n4 --gres=gpu:1 "+flags, "exec "+fmt.Sprintf(pair, workload)).await(": up", 4)
}

// heard lists what one task printed. Slurm's SIGCONTs come in no fixed number.
func heard(output string, task int) string {
	var words []string
	for _, match := range regexp.MustCompile(fmt.Sprintf(`%d: (sig\d\d|done)`, task)).FindAllStringSubmatch(output, -1) {
		if match[1] != "sig18" {
			words = append(words, match[1])
		}
	}
	return strings.Join(words, " ")
}

// awaitPair checks that all four tasks, wrapped or bare, printed what the pattern says.
func awaitPair(b batch, want string) *report.Report {
	b.t.Helper()
	r := b.finish()
	for task := range 4 {
		got := heard(b.output(), task)
		if matched, _ := regexp.MatchString("^"+want+"$", got); !matched {
			b.t.Errorf("task %d (wrapped: %v) heard %q, want %q", task, task%2 == 0, got, want)
		}
	}
	return r
}

func TestScancelLeavesTheWholeGracePeriod(t *testing.T) {
	b := startPair(logIn(t).withSimGPU(), "", "signals 1 sleep 7500 say done exit 3")
	b.run("scancel " + b.id)
	r := awaitPair(b, "sig15 done")
	Equal(t, "endings", endings(r), "3 3")
	Equal(t, "traces", Verdicts(r), "complete complete")
}

func TestScancelOfAWorkloadThatIgnoresIt(t *testing.T) {
	b := startPair(logIn(t).withSimGPU(), "", "await never")
	b.run("scancel " + b.id)
	r := awaitPair(b, "sig15")
	Equal(t, "endings", endings(r), "killed killed")
	Equal(t, "traces", Verdicts(r), "complete complete")
}

// The cancel comes at once, while the ranges may still be on their way to the disk.
func TestScancelOfAWorkloadWithNoHandler(t *testing.T) {
	u := logIn(t).withSimGPU()
	for _, cuda := range []string{"", "1"} {
		b := u.sbatch("-N2 --gres=gpu:1", "PROBE_CUDA="+cuda+" srun gpuwrap -- probe ranges 5 say up idle never").await("up\n", 2)
		b.run("scancel " + b.id)
		r := b.finish()
		Equal(t, "endings", endings(r), "143 143")
		for _, trace := range r.Traces {
			isWhole := trace.NVTXRanges == 5 && (cuda == "" || trace.Kernels == 5)
			isExplained := trace.Cause != nil && slices.Contains([]job.Cause{job.CauseRecordsMissing, job.CauseUnflushed}, *trace.Cause)
			if !isExplained && (!isWhole || trace.Cause != nil) {
				t.Errorf("%s: the traces are %s, with %d ranges and %d kernels", trace.Node, Verdicts(r), trace.NVTXRanges, trace.Kernels)
			}
		}
	}
}

// Slurm sends two SIGTERMs here, so close together that any process may take them for one.
const terminated = "sig15( sig15)? done"

func TestTimeLimit(t *testing.T) {
	b := startPair(logIn(t).withSimGPU(), "--time=5", "signals 1 sleep 1000 say done exit 3")
	b.as("root").run("scontrol update EndTime=now+1 JobId=" + b.id)
	r := awaitPair(b, terminated)
	Contains(t, b.output(), "DUE TO TIME LIMIT")
	Equal(t, "endings", endings(r), "3 3")
	Equal(t, "traces", Verdicts(r), "complete complete")
}

func TestPreemption(t *testing.T) {
	b := startPair(logIn(t).withSimGPU(), "", "signals 1 sleep 1000 say done exit 3")
	b.as("user2").run("srun --partition=urgent -N2 --exclusive true")
	r := awaitPair(b, terminated)
	Contains(t, b.output(), "DUE TO PREEMPTION")
	Equal(t, "endings", endings(r), "3 3")
	Equal(t, "traces", Verdicts(r), "complete complete")
}

func TestWarningSignalBeforeTheTimeLimit(t *testing.T) {
	b := startPair(logIn(t).withSimGPU(), "--time=20 --signal=USR1@300", "signals 1 range checkpoint 200 say done exit 3")
	b.run("scontrol update TimeLimit=4 JobId=" + b.id)
	r := awaitPair(b, "sig10 done")
	Equal(t, "endings", endings(r), "3 3")
	Equal(t, "traces", Verdicts(r), "complete complete")
}

func TestCheckpointSignalsDoNotDisturbNsys(t *testing.T) {
	b := startPair(logIn(t).withSimGPU(), "", "signals 3 range after 10 say done exit 3")
	for _, signal := range [][2]string{{"USR1", "sig10"}, {"USR2", "sig12"}, {"INT", "sig02"}} {
		b.run("scancel --signal=" + signal[0] + " " + b.id)
		b.await(signal[1], 4)
	}
	r := awaitPair(b, "sig10 sig12 sig02 done")
	Equal(t, "endings", endings(r), "3 3")
	Equal(t, "traces", Verdicts(r), "complete complete")
	Equal(t, "ranges after the signals", rangeCount(r, "after"), 2)
}

func TestCtrlCAtSrun(t *testing.T) {
	u := logIn(t).withSimGPU()
	// This makes srun act on the first Ctrl-C, as it otherwise does on the second: SIGINT, and SIGKILL at once.
	p, keyboard := StartOnTerminal(t, u.command("SLURM_DISABLE_STATUS=1 exec "+
		strings.Replace(fmt.Sprintf(pair, "signals 1 sleep 300 say done exit 3"), "srun", "srun -N2 -n4 --gres=gpu:1", 1)))
	Eventually(t, "the tasks to start", func() bool { return strings.Count(p.Out.String(), ": up") == 4 })
	fmt.Fprint(keyboard, "\x03")
	p.Finish()
	r := batch{u, u.report("").Jobs[0].Job}.finish()
	Equal(t, "endings", endings(r), "killed killed")
	Equal(t, "traces", Verdicts(r), "missing:killed missing:killed")
	Contains(t, r.Traces[0].Remedy, "Ctrl-C at srun")
}

func TestCtrlCUnderPty(t *testing.T) {
	u := logIn(t).withSimGPU()
	for _, node := range nodes {
		p, keyboard := StartOnTerminal(t, u.command("exec srun --pty --gres=gpu:1 -w "+node+" gpuwrap -- probe catch sleep 100 say up signals 1 sleep 300 exit 3"))
		p.Await("up\r")
		fmt.Fprint(keyboard, "\x03")
		Equal(t, "SIGINTs on "+node, strings.Count(p.Exits(3).Out.String(), "sig02"), 1)
		Equal(t, "trace on "+node, Verdicts(u.report("")), "complete")
	}
}

func TestImmediateSIGKILLKeepsClosedWindows(t *testing.T) {
	u := logIn(t).withSimGPU()
	b := u.sbatch("-N2 --gres=gpu:1", "srun gpuwrap -- probe say up await never").await("up\n", 2)
	u.start("gpuwrap capture --duration=1h " + b.id)
	Eventually(t, "the second windows", func() bool {
		runs := u.runs(b.id)
		return len(runs) == 2 && len(runs[0].Tracing.Windows) == 2 && len(runs[1].Tracing.Windows) == 2
	})
	b.run("scancel " + b.id + ".0")
	r := b.finish()
	Equal(t, "endings", endings(r), "killed killed")
	Equal(t, "traces", Verdicts(r), "complete missing:killed complete missing:killed")
	Contains(t, u.run("gpuwrap report "+b.id), "SIGKILL while this window was open", "scancel JOB.STEP")
}

func TestLeftoverDaemonDoesNotHoldTheJob(t *testing.T) {
	b := logIn(t).withSimGPU().sbatch("-w n1 --gres=gpu:1", "srun gpuwrap -- sh -c 'probe ranges 2; setsid probe await never >/dev/null 2>&1 &'")
	r := b.finish()
	Equal(t, "endings", endings(r), "0")
	Equal(t, "traces", Verdicts(r), "complete")
}

func TestOOMKillIsRecorded(t *testing.T) {
	u := logIn(t).withSimGPU()
	needCgroups(t)
	b := u.sbatch("-w n1 --mem=400M --gres=gpu:1", "srun gpuwrap -- probe ranges 5 hold 600")
	r := b.finish()
	Equal(t, "endings", endings(r), "137")
	Equal(t, "traces", Verdicts(r), "partial:memory-limit")
	Equal(t, "OOM kills", *r.Tasks[0].OOMKills, 1)
	Equal(t, "ranges", r.Totals.NVTXRanges, 5)
	Contains(t, u.run("gpuwrap report "+b.id), "SIGKILL, 1 OOM kill", "of 400 MiB")
}

// Each workload here fits its limit unwrapped, and would not beside a plain nsys.
func TestJobNearItsMemoryLimitSurvives(t *testing.T) {
	u := logIn(t).withSimGPU()
	needCgroups(t)
	// A window that closes while memory fills opens again afterwards. The flood then reaches
	// the bound on memory, or that on size, at which a default window is complete.
	const closedByEitherBound = "(partial:memory-limit )*(partial:memory-limit|complete)"
	for _, c := range []struct {
		workload, traces string
		hasFlood         bool
	}{
		{"ranges 5 hold 560 flood 1500", "partial:memory-limit", false},
		{"ranges 5 hold 400 flood-until closed-$SLURM_JOB_ID", closedByEitherBound, true},
		{"cuda ranges 5 hold 530 flood 1500", "partial:memory-limit", false},
		{"cuda ranges 5 hold 300 flood-until closed-$SLURM_JOB_ID", closedByEitherBound, true},
	} {
		b := u.sbatch("-w n1 --mem=600M --gres=gpu:1", "PROBE_CUDA= srun gpuwrap -- probe "+c.workload+" exit 3")
		if c.hasFlood {
			Eventually(t, "the flood to close a window", func() bool {
				runs := u.runs(b.id)
				return len(runs) > 0 && slices.ContainsFunc(runs[0].Tracing.Windows, func(w job.Window) bool {
					return !w.ClosedAt.IsZero() && (w.Filled || w.Index > 0)
				})
			})
			b.touch("closed-" + b.id)
		}
		r := b.finish()
		Equal(t, "ending of "+c.workload, endings(r), "3")
		Equal(t, "its OOM kills", *r.Tasks[0].OOMKills, 0)
		if !regexp.MustCompile("^" + c.traces + "$").MatchString(Verdicts(r)) {
			t.Errorf("%s: the traces are %s, want %s", c.workload, Verdicts(r), c.traces)
		}
		Equal(t, "they hold some of the flood", r.Totals.NVTXRanges > 5, c.hasFlood)
		Equal(t, "Slurm saw an OOM kill", strings.Contains(b.output(), "oom"), false)
	}
}
