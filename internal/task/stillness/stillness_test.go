package stillness

import (
	"testing"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/analysis/hangs"
	"github.com/gpuwrap/gpuwrap/internal/stored/job"
	"github.com/gpuwrap/gpuwrap/internal/stored/stacks"
	"github.com/gpuwrap/gpuwrap/internal/system/activity"
	"github.com/gpuwrap/gpuwrap/internal/system/cpython"
	. "github.com/gpuwrap/gpuwrap/test/expect"
)

const (
	rankPID   = 10
	workerPID = 11
	lookPause = 15 * time.Second
)

var start = time.Date(2030, 1, 2, 3, 4, 5, 0, time.UTC)

// scene is a rank with one worker, and the kernel's view of them.
type scene struct {
	now          time.Time
	rank, worker actor
	received     int64
	listens      bool
}

type actor struct {
	activity.Process
	frames    []job.Frame
	callSince time.Time
	mark      uint64
}

func (s *scene) Process(pid int) (activity.Process, error) {
	if pid == workerPID {
		return s.worker.Process, nil
	}
	return s.rank.Process, nil
}

func (s *scene) Thread(int, int) activity.Counters { return activity.Counters{} }
func (s *scene) Listens(int, []uint64) bool        { return s.listens }

func (s *scene) Traffic() map[uint64]activity.Traffic {
	return map[uint64]activity.Traffic{1: {Received: s.received}}
}

func (a *actor) spin() {
	a.CPU += lookPause
	a.Main.CPU += lookPause
}

// poll leaves the call, and comes back to it.
func (a *actor) poll() {
	a.callSince = a.callSince.Add(time.Second)
	a.Main.Wakes++
}

func (a *actor) seen(pid, parent int, role stacks.Role, bearings map[int][]cpython.Bearing) stacks.Process {
	if len(a.frames) > 0 {
		bearings[pid] = []cpython.Bearing{{TID: pid, Main: true, Frames: a.frames, Mark: a.mark + 1}}
	}
	main := stacks.Thread{TID: pid, State: stacks.Asleep, Frames: a.frames}
	if a.Main.CPU > 0 {
		main.State = stacks.Running
	}
	return stacks.Process{PID: pid, Parent: parent, Role: role, SameCallSince: a.callSince, Threads: []stacks.Thread{main}}
}

// play returns "moves", "is still" or a hang's description. each is what happens between two looks.
func (s *scene) play(each func()) string {
	watch := Watch{Kernel: s}
	s.now = start
	s.rank.Sockets = []uint64{1}
	var since time.Time
	for range 10 {
		s.now = s.now.Add(lookPause)
		each()
		bearings := map[int][]cpython.Bearing{}
		processes := []stacks.Process{s.rank.seen(rankPID, 1, stacks.RoleRank, bearings), s.worker.seen(workerPID, rankPID, stacks.RoleWorker, bearings)}
		since = watch.Look(stacks.Snapshot{TakenAt: s.now, Processes: processes}, bearings)
	}
	if s.now.Sub(since) < 5*lookPause {
		return "moves"
	}
	if verdict := hangs.Judge(watch.Ranks()); verdict != nil {
		return hangs.Describe(verdict)
	}
	return "is still"
}

func own(function string, line int) job.Frame {
	return job.Frame{File: "/home/u/train.py", Function: function, Line: line}
}

func library(file, function string) job.Frame {
	return job.Frame{File: "/usr/lib/python3.12/site-packages/" + file, Function: function, Line: 100}
}

func TestWhatCountsAsProgress(t *testing.T) {
	plain := []job.Frame{own("step", 5)}
	collective := []job.Frame{library("torch/distributed/distributed_c10d.py", "barrier"), own("step", 5)}
	loader := []job.Frame{library("selectors.py", "select"), library("torch/utils/data/dataloader.py", "_try_get_data"), own("step", 5)}
	child := []job.Frame{library("subprocess.py", "_try_wait"), own("step", 5)}
	trainer := []job.Frame{library("transformers/trainer.py", "train"), own("step", 5)}
	const hung = "rank 0 stays at train.py:5 in step"
	for _, c := range []struct {
		name, want string
		frames     []job.Frame
		each       func(*scene)
	}{
		{"nothing", hung, plain, func(*scene) {}},
		{"a spin with a GPU", hung, plain, func(s *scene) {
			s.rank.HasGPU = true
			s.rank.spin()
		}},
		{"a spin without one", "is still", plain, func(s *scene) { s.rank.spin() }},
		{"a spin that fills memory", "moves", plain, func(s *scene) {
			s.rank.HasGPU = true
			s.rank.spin()
			s.rank.Faults += 100_000
		}},
		{"a compiler in the process", "moves", []job.Frame{library("jax/_src/compiler.py", "backend_compile"), own("step", 5)}, func(s *scene) {
			s.rank.HasGPU = true
			s.rank.spin()
		}},
		{"a collective that spins and asks after its peers", hung + " (barrier)", collective, func(s *scene) {
			s.rank.spin()
			s.rank.Main.Wakes++
			s.rank.Call = activity.Poll
			s.received += 500
		}},
		{"a collective that moves data", "moves", collective, func(s *scene) { s.received += 50 << 20 }},
		{"a slow download", "moves", plain, func(s *scene) {
			s.rank.Main.Wakes++
			s.rank.Call = activity.Transfer
			s.received++
		}},
		{"a logger's traffic", hung, plain, func(s *scene) {
			s.rank.Call = activity.Transfer
			s.received += 3000
		}},
		{"a poll", "is still", plain, func(s *scene) { s.rank.poll() }},
		{"a slow loop within a library", "moves", trainer, func(s *scene) {
			s.rank.poll()
			s.rank.mark++
		}},
		{"a server", "is still", plain, func(s *scene) {
			s.rank.Call = activity.Poll
			s.listens = true
		}},
		{"a loader whose worker is stuck", hung + " (DataLoader), with a worker stuck at train.py:2 in load", loader, func(s *scene) {
			s.rank.poll()
			s.worker.frames = []job.Frame{own("load", 2)}
		}},
		{"a loader whose worker waits for an event", hung + " (DataLoader), with a worker stuck at train.py:2 in load (wait)", loader, func(s *scene) {
			s.worker.frames = []job.Frame{library("threading.py", "wait"), own("load", 2)}
		}},
		{"a loader whose worker has no task, and listens", hung + " (DataLoader)", loader, func(s *scene) {
			s.listens = true
			s.worker.Call = activity.Poll
			s.worker.frames = []job.Frame{library("selectors.py", "select"), library("multiprocessing/queues.py", "get"), library("torch/worker.py", "loop")}
		}},
		{"a loader whose worker is slow", "moves", loader, func(s *scene) {
			s.rank.poll()
			s.worker.frames = []job.Frame{own("load", 2)}
			s.worker.poll()
			s.worker.mark++
		}},
		{"a child that it waits for", "moves", child, func(s *scene) { s.worker.poll() }},
		{"a monitor beside it", hung, plain, func(s *scene) { s.worker.poll() }},
	} {
		t.Run(c.name, func(t *testing.T) {
			s := &scene{rank: actor{frames: c.frames}}
			Equal(t, "the task", s.play(func() { c.each(s) }), c.want)
		})
	}
}
