package findings_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/analysis/findings"
	"github.com/gpuwrap/gpuwrap/internal/stored/job"
	"github.com/gpuwrap/gpuwrap/internal/stored/series"
	"github.com/gpuwrap/gpuwrap/internal/stored/stacks"
	. "github.com/gpuwrap/gpuwrap/test/expect"
)

// intoJob is a moment of the job, which began at 0.
func intoJob(seconds float64) time.Time {
	return time.Date(2030, 1, 2, 3, 0, 0, 0, time.UTC).Add(time.Duration(seconds * float64(time.Second)))
}

// endedTask is a task on a node of its own. Its command has the id 1.
type endedTask struct{ *job.Run }

func taskEnding(task, code int, seconds float64, failures ...job.Failure) endedTask {
	return endedTask{&job.Run{
		Manifest: job.Manifest{Job: "7", Node: fmt.Sprint("n", task)}, Step: "0", Task: task, StartedAt: intoJob(0),
		Exit: &job.Exit{Code: code, At: intoJob(seconds)}, Finished: true, Failures: failures,
	}}
}

func vanishedTask(task int, seconds float64) endedTask {
	t := taskEnding(task, 0, 0)
	t.Exit = nil
	t.Finished = false
	t.UpdatedAt = intoJob(seconds)
	return t
}

func (t endedTask) with(change func(*job.Run)) endedTask {
	change(t.Run)
	return t
}

func (t endedTask) terminatedAt(seconds float64) endedTask {
	t.Termination = &job.Termination{At: intoJob(seconds)}
	return t
}

func (t endedTask) limitedTo(seconds float64) endedTask {
	t.Manifest.LimitAt = intoJob(seconds)
	return t
}

func (t endedTask) bySlurm(state string, seconds float64) endedTask {
	t.Manifest.Outcome = &job.Outcome{State: state, EndedAt: intoJob(seconds)}
	return t
}

// raisedBy takes "Type: message". Any process but the command is its child, and has its id as its line.
func raisedBy(pid int, seconds float64, said string) job.Failure {
	f := job.Failure{PID: pid, Parent: min(pid-1, 1), Command: pid == 1, At: intoJob(seconds), Code: 1}
	f.Exception, f.Message, _ = strings.Cut(said, ": ")
	f.Frames = []job.Frame{{File: "/home/me/train.py", Line: pid, Function: "step"}}
	return f
}

func killedBy(pid int, seconds float64, signal string, code int) job.Failure {
	f := raisedBy(pid, seconds, "")
	f.Signal = signal
	f.Code = code
	f.SeenAt = intoJob(seconds - 1)
	return f
}

func asRank(rank int, f job.Failure) job.Failure {
	f.Rank = &rank
	return f
}

func asHelper(f job.Failure) job.Failure {
	f.Helper = true
	return f
}

func judged(tasks ...endedTask) findings.Ending {
	var members []findings.Member
	for _, task := range tasks {
		members = append(members, findings.Member{Run: task.Run, Group: task.Step})
	}
	return findings.JudgeEnding(members)
}

// endingsSay joins the ids, summaries and evidence of the findings on some jobs' ends.
func endingsSay(endings ...findings.Ending) (said string) {
	for _, f := range findings.Find(findings.Evidence{Endings: endings, Files: ranksAtLine40{}}) {
		if f.ID == "failed" || f.ID == "time-limit" {
			said += fmt.Sprintf("%s %d: %s %s", f.ID, f.Rank, f.Summary, f.Evidence)
		}
	}
	return said
}

type ranksAtLine40 struct{}

func (ranksAtLine40) Stacks(*job.Run) *stacks.Recording { return nil }
func (ranksAtLine40) Usage(*job.Run) series.Set         { return nil }
func (ranksAtLine40) LastStacks(*job.Run) *stacks.Snapshot {
	main := stacks.Thread{Frames: []job.Frame{{File: "/home/me/train.py", Line: 40, Function: "loop"}}}
	return &stacks.Snapshot{Processes: []stacks.Process{{Role: stacks.RoleRank, SeenAt: intoJob(1), Threads: []stacks.Thread{main}}}}
}

const (
	peerClosed  = "RuntimeError: [gloo/transport/tcp/pair.cc:534] Connection closed by peer"
	childFailed = "torch.distributed.elastic.multiprocessing.errors.ChildFailedError"
)

func TestWhoIsBlamedForAFailure(t *testing.T) {
	restarted := asRank(1, raisedBy(3, 99, "KeyError"))
	restarted.StartedAt = intoJob(60)
	for _, c := range []struct {
		name  string
		tasks []endedTask
		want  []string
	}{
		{"a record with only a status", []endedTask{taskEnding(0, 127, 9)}, []string{"failed 0: Task 0 failed on n0: exit status 127", "not found"}},
		{"a victim whose clock is behind", []endedTask{
			taskEnding(0, 1, 70, raisedBy(1, 70, peerClosed)), taskEnding(1, 1, 100, raisedBy(1, 100, "ValueError: bad")),
		}, []string{"failed 1: Task 1 failed first on n1, at train.py:1 in step: ValueError: bad.", "took 1 other rank"}},
		{"torchrun's worker that crashes", []endedTask{taskEnding(0, 1, 101,
			asRank(0, raisedBy(2, 99.9, peerClosed)), asRank(3, killedBy(3, 100, "SIGSEGV", 139)),
			asRank(2, killedBy(4, 100.1, "SIGTERM", 143)), raisedBy(1, 101, childFailed)),
		}, []string{"failed 3: Rank 3 failed first on n0, last seen at train.py:3 in step: killed by SIGSEGV.", "took 2 other ranks"}},
		{"an abort on a node whose clock is a little behind", []endedTask{
			taskEnding(0, 134, 99, killedBy(1, 99, "SIGABRT", 134)), taskEnding(1, 1, 100, raisedBy(1, 100, "ValueError")),
		}, []string{"failed 1:"}},
		{"an abort long before another error", []endedTask{
			taskEnding(0, 134, 50, killedBy(1, 50, "SIGABRT", 134)), taskEnding(1, 1, 100, raisedBy(1, 100, "ValueError")),
		}, []string{"failed 0:"}},
		{"a node that dies", []endedTask{taskEnding(0, 1, 100, raisedBy(1, 100, peerClosed)), vanishedTask(1, 90)},
			[]string{"failed 1:", "last seen at train.py:40", "killed without a word"}},
		{"a download that fails, and srun kills the rest", []endedTask{vanishedTask(0, 90), taskEnding(1, 1, 100, raisedBy(1, 100, "ConnectionError"))},
			[]string{"failed 1:"}},
		{"mpirun ends the rest at once", []endedTask{
			taskEnding(0, 143, 99).terminatedAt(99), taskEnding(1, 1, 100, raisedBy(1, 100, "ValueError")),
		}, []string{"failed 1:"}},
		{"all ranks make one mistake", []endedTask{
			taskEnding(0, 1, 100, raisedBy(1, 100, "KeyError")), taskEnding(1, 1, 101, raisedBy(1, 101, "KeyError")),
		}, []string{"failed 0:", "1 other rank ended in the same way"}},
		{"only a victim", []endedTask{taskEnding(0, 0, 99), taskEnding(1, 1, 100, raisedBy(1, 100, peerClosed))},
			[]string{"failed 1:", "another rank had gone"}},
		{"a helper whose failure was survived", []endedTask{taskEnding(0, 1, 100, asHelper(raisedBy(2, 99, "OSError")), raisedBy(1, 100, "KeyError"))},
			[]string{"Task 0 failed on n0, at train.py:1 in step: KeyError.", "process 2 of that task had failed"}},
		{"a loader's worker that crashes", []endedTask{taskEnding(0, 1, 100,
			asHelper(killedBy(2, 99, "SIGBUS", 135)), raisedBy(1, 100, "RuntimeError: DataLoader worker (pid 2) is killed by signal")),
		}, []string{"A worker of task 0 failed on n0, last seen at train.py:2 in step: killed by SIGBUS."}},
		{"a shell's Python", []endedTask{taskEnding(0, 1, 100, raisedBy(2, 99, "KeyError"))}, []string{"train.py:2 in step: KeyError"}},
		{"a shell that went on", []endedTask{taskEnding(0, 1, 900, raisedBy(2, 99, "KeyError"))}, []string{"n0: exit status 1."}},
		{"a rank that torchrun restarted", []endedTask{taskEnding(0, 1, 100, asRank(1, raisedBy(2, 50, "OSError")), restarted, raisedBy(1, 100, childFailed))},
			[]string{"train.py:3 in step: KeyError"}},
		{"a full GPU", []endedTask{taskEnding(0, 1, 100, raisedBy(1, 100, "torch.OutOfMemoryError: CUDA out of memory."))},
			[]string{"CUDA out of memory. The GPU's memory was full."}},
		{"a GPU that NVML saw full", []endedTask{taskEnding(0, 1, 100).with(func(run *job.Run) {
			run.Limits.GPUs = []job.GPU{{UUID: "GPU-a", MemoryBytes: 1000}}
			run.GPUUsage = []job.GPUUsage{{GPU: run.Limits.GPUs[0], Stats: map[job.Metric]job.Stat{job.Memory: {Peak: 990}}}}
		})}, []string{"exit status 1. The GPU's memory was full.", "GPU-a held"}},
		{"Ray's cluster", []endedTask{taskEnding(0, 1, 99), taskEnding(1, 1, 100).with(func(run *job.Run) { run.Ray = &job.Ray{Failure: "no raylet"} })},
			[]string{"failed 1:", "no raylet"}},
		{"a message that is not text", []endedTask{taskEnding(0, 1, 100, raisedBy(1, 100, "E: \x1b[2J"))}, []string{`E: \x1b[2J`}},
	} {
		t.Run(c.name, func(t *testing.T) { Contains(t, endingsSay(judged(c.tasks...)), c.want...) })
	}
}

func TestWhatEndedAJob(t *testing.T) {
	stopped := func() endedTask { return taskEnding(0, 143, 3601).terminatedAt(3600) }
	for _, c := range []struct {
		name             string
		tasks            []endedTask
		endedBy, finding string
	}{
		{"success", []endedTask{taskEnding(0, 0, 9)}, "exit", ""},
		{"success after a helper's failure", []endedTask{taskEnding(0, 0, 9, asHelper(raisedBy(2, 8, "E")))}, "exit", ""},
		{"a crash that a script hides", []endedTask{taskEnding(0, 0, 9, raisedBy(2, 8, "E"))}, "exit", "failed"},
		{"a status", []endedTask{taskEnding(0, 2, 9)}, "failure", "failed"},
		{"a failure just before the limit", []endedTask{taskEnding(0, 2, 3599).limitedTo(3600)}, "failure", "failed"},
		{"a bare SIGTERM", []endedTask{stopped()}, "", ""},
		{"SIGTERM to the workload alone", []endedTask{taskEnding(0, 143, 9)}, "", ""},
		{"an exception in answer to SIGTERM", []endedTask{taskEnding(0, 1, 10, raisedBy(1, 9.5, "E")).terminatedAt(9)}, "", ""},
		{"a SIGTERM that was ignored", []endedTask{taskEnding(0, 0, 9000).terminatedAt(9)}, "exit", ""},
		{"SIGTERM at the end time", []endedTask{stopped().limitedTo(3580)}, "time-limit", "time-limit"},
		{"SIGTERM that --signal asked for", []endedTask{stopped().limitedTo(3700)}, "time-limit", "time-limit"},
		{"SIGTERM long before the end time", []endedTask{stopped().limitedTo(7200)}, "", ""},
		{"SIGTERM long after it, as the limit was raised", []endedTask{stopped().limitedTo(1800)}, "", ""},
		{"SIGKILL at the end time", []endedTask{vanishedTask(0, 3590).limitedTo(3600)}, "time-limit", "time-limit"},
		{"a cancel at the end time", []endedTask{stopped().limitedTo(3600).bySlurm("CANCELLED", 3600)}, "cancel", ""},
		{"a checkpoint at the limit", []endedTask{taskEnding(0, 0, 12).terminatedAt(9).bySlurm("TIMEOUT", 9)}, "time-limit", "time-limit"},
		{"a preemption, with a victim", []endedTask{stopped().bySlurm("PREEMPTED", 3600), taskEnding(1, 1, 3599, raisedBy(1, 3599, peerClosed))}, "preemption", ""},
		{"a cancel that killed the wrapper", []endedTask{vanishedTask(0, 90).bySlurm("CANCELLED", 100)}, "cancel", ""},
		{"a cancel that killed the workload", []endedTask{taskEnding(0, 137, 110).bySlurm("CANCELLED", 100)}, "cancel", ""},
		{"a cancel in the run's first second", []endedTask{taskEnding(0, 143, 0.2).terminatedAt(0.2).bySlurm("CANCELLED", -0.5)}, "cancel", ""},
		{"a cancel long after a kill", []endedTask{taskEnding(0, 137, 10).bySlurm("CANCELLED", 9000)}, "failure", "failed"},
		{"a failure that left the rest waiting", []endedTask{stopped().bySlurm("CANCELLED", 3600), taskEnding(1, 1, 9)}, "cancel", "failed"},
		{"a step's own limit", []endedTask{stopped().with(func(run *job.Run) {
			run.Manifest.Outcome = &job.Outcome{State: "RUNNING", TimedOutSteps: []string{"0"}}
		})}, "time-limit", "time-limit"},
		{"a wrapper that was killed", []endedTask{vanishedTask(0, 9)}, "", "failed"},
		{"a node's failure", []endedTask{vanishedTask(0, 9).bySlurm("NODE_FAIL", 300)}, "failure", "failed"},
		{"an OOM kill", []endedTask{taskEnding(0, 137, 9).with(func(run *job.Run) { run.Usage.OOMKills = new(int64(1)) })}, "out-of-memory", ""},
		{"a hang that gpuwrap ended", []endedTask{stopped().with(func(run *job.Run) { run.Hang = &job.Hang{Ended: true} })}, "failure", ""},
	} {
		t.Run(c.name, func(t *testing.T) {
			ending := judged(c.tasks...)
			Equal(t, "ended by", ending.EndedBy, c.endedBy)
			finding, _, _ := strings.Cut(endingsSay(ending), " ")
			Equal(t, "the finding", finding, c.finding)
		})
	}
}

func TestTheTimeLimitNamesTheRanksLine(t *testing.T) {
	ending := judged(taskEnding(0, 143, 60).bySlurm("TIMEOUT", 60), taskEnding(1, 143, 60))
	Contains(t, endingsSay(ending), "time limit", "2 ranks at train.py:40 in loop")
}

func TestOfAnArrayOneElementIsNamedAndTheOthersCounted(t *testing.T) {
	var endings []findings.Ending
	for element, code := range []int{0, 1, 2, 3} {
		endings = append(endings, judged(taskEnding(0, code, 9).with(func(run *job.Run) {
			run.ArrayJob = "5"
			run.ArrayTask = fmt.Sprint(element)
		})))
	}
	Contains(t, endingsSay(endings...), "Job 5_1: ", "2 others failed too")
}

func TestEndsWithoutAFindingHaveASentence(t *testing.T) {
	Contains(t, judged(taskEnding(0, 143, 9)).Sentence("The job"), "The job was ended by SIGTERM after 9")
	Contains(t, judged(taskEnding(0, 143, 9).bySlurm("CANCELLED", 9)).Sentence("The job"), "was cancelled")
	Equal(t, "of a failure", judged(taskEnding(0, 1, 9)).Sentence("The job"), "")
}

func TestAGPUThatWasLostFromTheStartIsAnError(t *testing.T) {
	run := taskEnding(0, 0, 9).Run
	run.Limits.GPUs = []job.GPU{{Index: new(3), Lost: true}}
	found := findings.Find(findings.Evidence{Runs: []*job.Run{run}})
	Equal(t, "the finding", found[0].ID, "gpu-errors")
	Contains(t, found[0].Summary, "GPU 3 on n0 was lost")
}
