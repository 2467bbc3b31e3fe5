package sampler

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/stored/job"
	"github.com/gpuwrap/gpuwrap/internal/stored/stacks"
	"github.com/gpuwrap/gpuwrap/internal/system/cpython"
	"github.com/gpuwrap/gpuwrap/internal/system/proc"
	"github.com/gpuwrap/gpuwrap/internal/task/child"
	. "github.com/gpuwrap/gpuwrap/test/expect"
)

// ownChildren is the workload of a test: whatever it has started.
type ownChildren struct{}

func (ownChildren) IsHelper(int) bool { return false }

func (ownChildren) Workload() ([]proc.Stat, child.Spent) {
	return proc.Host.Descendants(os.Getpid(), nil), child.Spent{}
}

type sampled struct {
	*Sampler
	journal stacks.Journal
	command *exec.Cmd
	reasons chan string
}

// sample follows a shell script, which gets a Python program in $1.
func sample(t *testing.T, host machine, script, program string) *sampled {
	Want(t, len(Glob("/usr/bin/python3.9"))+len(Glob("/usr/bin/python3.1[0-4]")) > 0, "a system Python from 3.9 to 3.14")
	s := &sampled{reasons: make(chan string, maxReasons)}
	s.command = exec.Command("sh", "-c", script, "sh", WriteFile(t, filepath.Join(t.TempDir(), "program.py"), program))
	s.command.Env = []string{"PATH=/usr/bin:/bin"}
	s.command.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	Must(t, s.command.Start())
	unread := func(reason string) { s.reasons <- reason }
	s.Sampler = start(Setup{Workload: ownChildren{}, Journal: &s.journal, Unread: unread, Guard: func(work func()) { work() }}, host)
	t.Cleanup(func() {
		_ = syscall.Kill(-s.command.Process.Pid, syscall.SIGKILL)
		_ = s.command.Wait()
		s.Stop()
	})
	return s
}

// cast lists each process's role, its rank if it has one, and its innermost function if it is no support.
func cast(snapshot stacks.Snapshot) string {
	var lines []string
	for _, p := range snapshot.Processes {
		line := string(p.Role)
		if p.Rank != nil {
			line += fmt.Sprint(*p.Rank)
		}
		if frames := p.MainThread().Frames; len(frames) > 0 && p.Role != stacks.RoleSupport {
			line += ":" + frames[0].Function
		}
		lines = append(lines, line)
	}
	slices.Sort(lines)
	return strings.Join(lines, " ")
}

func (s *sampled) await(t *testing.T, want string) {
	t.Helper()
	var got string
	defer func() {
		if t.Failed() {
			t.Log("the last that was seen: ", got)
		}
	}()
	Eventually(t, want, func() bool {
		got = cast(s.Look())
		return got == want
	})
}

const resting = "import os, subprocess, sys, time\ndef train(): time.sleep(600)\ndef load(): time.sleep(600)\n"

func TestEachProcessGetsItsRole(t *testing.T) {
	const launcher = `if "RANK" in os.environ: load() if os.fork() == 0 else train()
for rank in [subprocess.Popen([sys.executable, __file__], env={"RANK": rank}) for rank in "01"]: rank.wait()`
	for _, c := range []struct{ name, script, program, want string }{
		{"a command", `exec python3 "$1"`, "train()", "rank:train"},
		{"a script", `sleep 600 & python3 "$1"; true`, "train()", "rank:train support support"},
		{"a fork", `exec python3 "$1"`, "load() if os.fork() == 0 else train()", "rank:train worker:load"},
		{"a launcher of the user's", `exec python3 "$1"`, launcher, "rank0:train rank1:train support worker0:load worker1:load"},
		{"a rank that declares itself", `exec python3 "$1"`, "os.environ['RANK'] = '4'\ntrain()", "rank4:train"},
		{"a program that is not Python", "exec sleep 600", "", "rank"},
	} {
		t.Run(c.name, func(t *testing.T) { sample(t, thisMachine(), c.script, resting+c.program).await(t, c.want) })
	}
}

func TestAllOfAThreadsTimeIsRecordedAndAWindowHasItsSamples(t *testing.T) {
	s := sample(t, thisMachine(), `exec python3 "$1"`, resting+"train()")
	s.await(t, "rank:train")
	opened := time.Now()
	s.FollowTracing(&job.Tracing{Windows: []job.Window{{OpenedAt: opened}}})
	Eventually(t, "a span's length", func() bool { return s.Look().TakenAt.Sub(opened) > spanLength(0) })
	s.Stop()
	path := filepath.Join(t.TempDir(), job.StacksFile)
	Must(t, s.journal.Flush(path, &stacks.Copy{}))
	recording, err := stacks.ReadWithSamples(path)
	Must(t, err)

	last := recording.Spans[len(recording.Spans)-1]
	var spent, length time.Duration
	for _, span := range recording.Spans {
		length += span.End.Sub(span.Start)
		for _, entry := range span.Spent {
			spent += entry.Time
		}
	}
	Equal(t, fmt.Sprint("the time of ", spent, " being that of the spans, ", length), (spent-length).Abs() < length/10, true)
	newest := recording.Samples[len(recording.Samples)-1]
	Equal(t, "the last sample's function", recording.Stacks[newest.Stack][0].Function, "train")
	Equal(t, "its being on the wall clock", newest.At > opened.UnixNano() && newest.At <= last.End.Add(time.Millisecond).UnixNano(), true)
}

func TestStacksThatWereKeptOutliveTheProcess(t *testing.T) {
	s := sample(t, thisMachine(), `exec python3 "$1"`, resting+"import signal\nsignal.signal(signal.SIGUSR1, lambda *_: load())\ntrain()")
	s.await(t, "rank:train")
	s.Keep(stacks.AtHang)
	Must(t, s.command.Process.Signal(syscall.SIGUSR1))
	s.await(t, "rank:load")
	s.Keep(stacks.AtSigterm)
	Equal(t, "the last stacks", cast(s.Last()), "rank:train")
	Equal(t, "their occasion", s.Last().Occasion, stacks.AtHang)

	s.Keep(stacks.Latest)
	Must(t, s.command.Process.Kill())
	Eventually(t, "its end", func() bool { return s.Look().Processes[0].Ended })
	Equal(t, "the last stacks of a rank that has gone", cast(s.Last()), "rank:load")
}

func TestAPythonThatCannotBeReadIsExplainedOnce(t *testing.T) {
	host := thisMachine()
	host.newAttacher = func() attacher {
		return func(int) (interpreter, string, error) { return nil, "", syscall.EPERM }
	}
	s := sample(t, host, `exec python3 "$1"`, resting+"os.fork()\ntrain()")
	Eventually(t, "both to be given up", func() bool {
		processes := s.Look().Processes
		return len(processes) == 2 && processes[0].Unread != "" && processes[1].Unread != "" && processes[0].MainThread().State == stacks.Asleep
	})
	Equal(t, "reasons", len(s.reasons), 1)
}

// stuckPython stands for a process whose memory is locked by a page fault on hung storage.
type stuckPython struct {
	interpreter
	release <-chan struct{}
}

func (p stuckPython) Threads(func(int, bool) bool) ([]cpython.Thread, error) {
	<-p.release
	return nil, cpython.ErrTorn
}

func TestAReadThatHangsLeavesTheOtherProcessesSampled(t *testing.T) {
	release := make(chan struct{})
	defer close(release)
	var first sync.Once
	host := thisMachine()
	host.stuckAfter = 50 * time.Millisecond
	host.newAttacher = func() attacher {
		attach := newCPythonAttacher()
		return func(pid int) (interpreter, string, error) {
			python, version, err := attach(pid)
			if err == nil {
				first.Do(func() { python = stuckPython{python, release} })
			}
			return python, version, err
		}
	}
	sample(t, host, `python3 "$1" & python3 "$1"; true`, resting+"train()").await(t, "rank rank:train support")
}

func TestThePaceKeepsWithinItsShare(t *testing.T) {
	for _, s := range []situation{{}, {age: 30 * time.Second}, {age: time.Hour}, {age: time.Hour, inWindow: true, onGPU: true}} {
		for cost := 10 * time.Microsecond; cost < 3*time.Millisecond; cost *= 3 {
			pace := s.pace()
			ranks, others := pace.intervals(cost, 4*cost)
			share := cost.Seconds()/ranks.Seconds() + 4*cost.Seconds()/others.Seconds()
			Equal(t, fmt.Sprintf("%.4f of a core being within %v", share, pace), share < 1.001*pace.share && ranks >= pace.shortest, true)
		}
	}
}
