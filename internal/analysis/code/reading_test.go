package code_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/analysis/code"
	"github.com/gpuwrap/gpuwrap/internal/stored/stacks"
	. "github.com/gpuwrap/gpuwrap/test/expect"
)

// The lanes of the recordings here.
const (
	mainThread = iota
	sideThread
	worker
	launcher
	otherRank
)

const (
	inScript     = " /p/a.py:90:<module>"
	inThread     = " STD/threading.py:1:run STD/threading.py:2:_bootstrap"
	inProcess    = " STD/multiprocessing/process.py:314:_bootstrap" + inScript
	inLoader     = " SITE/torch/utils/data/_utils/worker.py:1:_worker_loop" + inProcess
	awaitsLoader = "STD/selectors.py:1:select SITE/torch/utils/data/dataloader.py:1:_try_get_data" + inScript
	awaitsQueue  = "STD/threading.py:1:wait STD/queue.py:1:get" + inScript
)

// thread is a lane's time with one stack, in percent of the recording's length.
type thread struct {
	lane, percent int
	state         stacks.State
	stack         string
}

func readingOf(threads ...thread) *code.Reading {
	recording := &stacks.Recording{Lanes: []stacks.Lane{
		mainThread: {Role: stacks.RoleRank, PID: 1, Main: true},
		sideThread: {Role: stacks.RoleRank, PID: 1},
		worker:     {Role: stacks.RoleWorker, PID: 1, Main: true},
		launcher:   {Role: stacks.RoleSupport, PID: 2, Main: true},
		otherRank:  {Role: stacks.RoleRank, PID: 3, Main: true, Rank: new(1)},
	}}
	span := stacks.Span{Start: time.Unix(0, 0), End: time.Unix(100, 0)}
	for i, th := range threads {
		recording.Stacks = append(recording.Stacks, stackOf(th.stack))
		state, sleep, _ := strings.Cut(string(th.state), ":")
		length := time.Duration(th.percent) * time.Second
		span.Spent = append(span.Spent, stacks.Spent{Lane: th.lane, Stack: i, State: stacks.State(state), Sleep: stacks.Sleep(sleep), Time: length})
	}
	recording.Spans = []stacks.Span{span}
	return code.Read(recording)
}

func TestHotspotsAreOverTheWorkingThreads(t *testing.T) {
	const asleep, running = stacks.Asleep, stacks.Running
	forChild := stacks.ForChild.State()
	dormant := stacks.Dormant.State()
	for _, c := range []struct {
		name, want string
		threads    []thread
	}{
		{"a main thread that sleeps, among parked ones", "90:100%", []thread{
			{mainThread, 100, asleep, inScript},
			{sideThread, 100, asleep, "/p/a.py:5:tick" + inThread},
			{sideThread, 100, asleep, "STD/threading.py:1:wait /p/a.py:6:consume" + inThread},
			{worker, 400, asleep, "STD/selectors.py:1:select STD/multiprocessing/queues.py:1:get" + inLoader},
			{worker, 100, asleep, "/p/a.py:7:tick" + inProcess},
			{launcher, 100, running, "/p/launch.py:8:main"},
		}},
		{"a loader's workers", "7:90% 3:10%", []thread{
			{mainThread, 80, asleep, awaitsLoader},
			{mainThread, 20, running, "/p/a.py:3:step" + inScript},
			{worker, 180, asleep, "/p/a.py:7:__getitem__" + inLoader},
			{sideThread, 100, asleep, "/p/a.py:5:tick" + inThread},
		}},
		{"workers that run only a library", "90:50%", []thread{
			{mainThread, 100, asleep, awaitsLoader},
			{worker, 100, running, "SITE/PIL/Image.py:1:resize" + inLoader},
		}},
		{"a prefetching thread and a heartbeat", "7:100%", []thread{
			{mainThread, 100, asleep, awaitsQueue},
			{sideThread, 100, asleep, "/p/a.py:7:produce" + inThread},
			{sideThread, 100, asleep, "/p/a.py:5:send_heartbeat" + inThread},
		}},
		{"a child of os.fork", "7:100%", []thread{{mainThread, 100, forChild, inScript}, {worker, 100, asleep, "/p/a.py:7:child" + inScript}}},
		{"a sleep beside such a child", "90:100%", []thread{{mainThread, 100, asleep, inScript}, {worker, 100, asleep, "/p/a.py:7:child" + inScript}}},
		{"a Python under os.system", "7:100%", []thread{{mainThread, 100, forChild, inScript}, {worker, 100, asleep, "/p/b.py:7:<module>"}}},
		{"a producer behind a queue in C, and timers", "7:100%", []thread{
			{mainThread, 100, stacks.InLock.State(), inScript},
			{sideThread, 100, asleep, "/p/a.py:7:produce" + inThread},
			{sideThread, 300, dormant, "/p/a.py:5:upload" + inThread},
		}},
		{"a thread in one long sleep, with no other", "7:100%", []thread{
			{mainThread, 100, asleep, awaitsQueue},
			{sideThread, 100, dormant, "/p/a.py:7:produce" + inThread},
		}},
		{"a parent of ranks", "7:100%", []thread{
			{mainThread, 100, asleep, "STD/multiprocessing/popen_fork.py:1:poll STD/multiprocessing/process.py:1:join" + inScript},
			{otherRank, 100, running, "/p/a.py:7:train" + inProcess},
		}},
		{"Ray's driver", "7:100%", []thread{
			{mainThread, 100, asleep, "SITE/ray/_private/worker.py:1:get" + inScript},
			{otherRank, 10, asleep, "/p/a.py:7:task SITE/ray/_private/worker.py:1:main_loop"},
			{otherRank, 90, asleep, "SITE/ray/_private/worker.py:1:main_loop"},
		}},
		{"an installed program's spawned worker", "7:100%", []thread{
			{mainThread, 100, asleep, "SITE/torch/utils/data/dataloader.py:1:_get_data SITE/mine/a.py:2:main /env/bin/mine:8:<module>"},
			{worker, 100, running, "SITE/mine/data.py:7:get STD/multiprocessing/process.py:1:_bootstrap <string>:1:<module>"},
		}},
	} {
		t.Run(c.name, func(t *testing.T) {
			var spots []string
			for _, spot := range code.Merge(readingOf(c.threads...).Profile()).Hotspots() {
				spots = append(spots, fmt.Sprintf("%d:%.0f%%", spot.Line, 100*spot.Share))
			}
			Equal(t, "the lines and their shares", strings.Join(spots, " "), c.want)
		})
	}
}

func TestActivities(t *testing.T) {
	const importing = "<frozen~importlib._bootstrap>:1:_find_and_load "
	for _, c := range []struct{ name, stack, want string }{
		{"importing the compiler", "SITE/torch/_inductor/compile_fx.py:1:<module> " + importing, code.Imports},
		{"an import inside compile", importing + "SITE/torch/_dynamo/convert_frame.py:1:_compile", code.Compiling},
		{"running compiled code", "SITE/torch/_dynamo/eval_frame.py:1:_fn", code.Other},
		{"a loader", "SITE/torch/utils/data/dataloader.py:1:__next__ /p/a.py:1:train", code.Loading},
		{"a loader inside evaluation", "SITE/torch/utils/data/dataloader.py:1:__next__ /p/a.py:1:runValidation", code.Evaluation},
		{"a checkpoint inside evaluation", "SITE/torch/serialization.py:1:save /p/a.py:1:evaluate", code.Checkpoints},
		{"the user's checkpoint", "/p/a.py:1:save_ckpt /p/a.py:2:train", code.Checkpoints},
		{"recomputed activations", "/p/a.py:1:checkpoint_block SITE/torch/utils/checkpoint.py:1:checkpoint", code.Other},
		{"training below a test", "/p/a.py:1:train /p/a.py:2:test_model", code.Other},
		{"a loss that is named for load", "/p/a.py:1:load_balancing_loss", code.Other},
		{"metrics that are compiled", "/p/a.py:1:compile_metrics", code.Other},
		{"a mask of what is valid", "/p/a.py:1:compute_valid_mask", code.Other},
		{"cross-validation", "/p/a.py:1:step /p/a.py:2:cross_validate", code.Other},
		{"loading what is trained on", "/p/a.py:1:load_train_images", code.Loading},
		{"evaluating on it", "/p/a.py:1:eval_on_train_set", code.Evaluation},
		{"a bare load", "/p/a.py:1:load", code.Loading},
		{"compiling a model", "/p/a.py:1:compile_model", code.Compiling},
		{"training at import", "/p/a.py:1:train /p/a.py:2:<module> " + importing, code.Other},
	} {
		t.Run(c.name, func(t *testing.T) {
			times := readingOf(thread{mainThread, 100, stacks.Running, c.stack + inScript}).Activities()
			Equal(t, fmt.Sprint(c.want, " in ", times), times[c.want], 100*time.Second)
		})
	}
}

func TestAProgramThatIsNotPythonHasStates(t *testing.T) {
	r := readingOf(thread{mainThread, 100, stacks.Disk, ""}, thread{sideThread, 800, stacks.Asleep, ""}, thread{launcher, 100, stacks.Asleep, ""})
	Equal(t, "the states", fmt.Sprint(r.States()), "map[disk:1m40s]")
	Equal(t, "the hot spots", len(r.Profile().Hotspots()), 0)
	Equal(t, "the activities", len(r.Activities()), 0)
}

func TestFindRank(t *testing.T) {
	for _, c := range []struct {
		name      string
		pid, want int
		rank      *int
	}{
		{"by its pid", 3, 3, nil},
		{"in another pid namespace, by its RANK", 77, 3, new(1)},
		{"in another pid namespace, among several", 77, 0, nil},
	} {
		rank, _ := readingOf().FindRank(c.pid, c.rank, true)
		Equal(t, c.name, rank.PID, c.want)
	}
}

func TestAWaitIsFollowedToItsHelpers(t *testing.T) {
	r := readingOf(thread{mainThread, 100, stacks.Asleep, awaitsLoader}, thread{worker, 200, stacks.Running, "/p/a.py:7:get" + inLoader})
	rank, _ := r.FindRank(1, nil, true)
	spent := rank.Between(time.Unix(10, 0), time.Unix(20, 0))
	blame := rank.Blame(spent, spent)
	Equal(t, "the wait", blame.Lines[0].Wait, code.ForLoader)
	Equal(t, "the workers' line", blame.Helpers.Lines[0].Line, 7)
	Equal(t, "workers that run", blame.Helpers.Running, 2)
}

func TestAWorkerAndTheProgramThatItRunsAreOneHelper(t *testing.T) {
	r := readingOf(thread{mainThread, 100, stacks.Asleep, awaitsLoader},
		thread{worker, 200, stacks.Asleep, "STD/subprocess.py:1:_try_wait /p/a.py:7:get" + inLoader}, thread{worker, 200, stacks.Running, ""})
	rank, _ := r.FindRank(1, nil, true)
	spent := rank.Between(time.Unix(10, 0), time.Unix(20, 0))
	helpers := rank.Blame(spent, spent).Helpers
	Equal(t, "their line, how many work and how many run", fmt.Sprint(helpers.Lines[0].Line, helpers.Busy, helpers.Running), "7 2 2")
}
