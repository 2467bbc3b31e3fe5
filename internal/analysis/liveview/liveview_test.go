package liveview

import (
	"bytes"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/gpuwrap/gpuwrap/internal/analysis/live"
	"github.com/gpuwrap/gpuwrap/internal/stored/job"
	"github.com/gpuwrap/gpuwrap/internal/stored/stacks"
	"github.com/gpuwrap/gpuwrap/internal/task/present"
	. "github.com/gpuwrap/gpuwrap/test/expect"
)

var (
	now   = time.Unix(1_800_000_000, 0)
	usual = Size{Width: usualWidth, Height: usualHeight}
)

// stackAt is at a line of train.py, below some frames of torch's.
func stackAt(line, libraryFrames int) []job.Frame {
	var frames []job.Frame
	for i := range libraryFrames {
		frames = append(frames, job.Frame{File: "/env/lib/python3.12/site-packages/torch/nn.py", Line: i + 1, Function: fmt.Sprint("call", i)})
	}
	return append(frames, job.Frame{File: "/u/train.py", Line: line, Function: "step"}, job.Frame{File: "/u/train.py", Line: 900, Function: "<module>"})
}

func process(role stacks.Role, pid int, frames []job.Frame) stacks.Process {
	return stacks.Process{
		PID: pid, Role: role, Program: "python", Python: "3.12", SeenAt: now, SameStackSince: now,
		Threads: []stacks.Thread{{State: stacks.Asleep, Frames: frames}},
	}
}

func taskOf(number int, processes ...stacks.Process) live.Task {
	return live.Task{Live: true, Task: present.Task{
		Step: "0", Task: number, Node: fmt.Sprint("n", number+1), StartedAt: now.Add(-time.Hour),
		Stacks: stacks.Snapshot{Occasion: stacks.Latest, TakenAt: now, Processes: processes},
	}}
}

func momentOf(tasks ...live.Task) *live.Moment {
	return &live.Moment{Job: "123", Arg: "123", At: now, State: live.Running, Tasks: tasks}
}

// largeJob has 4,096 ranks and GPUs, eight below each launcher. The GPU of rank 3000 is idle.
func largeJob(lineOf func(rank int) int) *live.Moment {
	moment := momentOf()
	for number := range 512 {
		task := taskOf(number, process(stacks.RoleSupport, 1, stackAt(1, 0)))
		for local := range 8 {
			rank := process(stacks.RoleRank, 10+local, stackAt(lineOf(8*number+local), 4))
			rank.Rank = new(8*number + local)
			task.Stacks.Processes = append(task.Stacks.Processes, rank)
			one := present.GPU{GPU: job.GPU{Position: new(local), UUID: fmt.Sprint("GPU-", *rank.Rank)}, PIDs: []int{rank.PID}}
			one.Load = bytes.Repeat([]byte{95}, present.Seconds)
			if *rank.Rank == 3000 {
				clear(one.Load)
			}
			task.GPUs = append(task.GPUs, one)
		}
		moment.Tasks = append(moment.Tasks, task)
	}
	return moment
}

func fitting(t *testing.T, lines []string, size Size) string {
	t.Helper()
	screen := strings.Join(lines, "\n")
	isWide := func(line string) bool { return utf8.RuneCountInString(line) > size.Width }
	if len(lines) > size.Height || slices.ContainsFunc(lines, isWide) {
		t.Errorf("this does not fit %v:\n%s", size, screen)
	}
	t.Log("\n" + screen)
	return screen
}

func TestTheOneRankOf4096ThatDiffersComesFirst(t *testing.T) {
	moment := largeJob(func(rank int) int { return map[bool]int{true: 71, false: 88}[rank == 1024] })
	worker := process(stacks.RoleWorker, 50, []job.Frame{{File: "/u/data.py", Line: 40, Function: "load"}})
	worker.Parent = 10
	moment.Tasks[128].Stacks.Processes = append(moment.Tasks[128].Stacks.Processes, worker)
	s := NewStacks(moment, false)
	if len(s.Groups) != 2 {
		t.Fatalf("%d groups, want 2", len(s.Groups))
	}
	Equal(t, "the odd ranks", fmt.Sprint(s.Groups[0].Ranks), "[1024]")
	Equal(t, "their tasks", fmt.Sprint(s.Groups[0].Tasks), "[128]")
	Equal(t, "the others", len(s.Groups[1].Ranks), 4095)
	Contains(t, fitting(t, s.Screen(usual), usual), "Live stacks of 4,096 ranks on 512 nodes", "rank 1024 in task 128 on n129: asleep",
		"… 2 frames in torch", "> /u/train.py:71 in step", "1 worker asleep at data.py:40 in load", "4,095 ranks (0-1023,1025-4095)")
}

func TestHundredsOfPlacesFitOneScreen(t *testing.T) {
	moment := largeJob(func(rank int) int { return 1 + rank*rank%701 })
	for i := range moment.Tasks[7].Stacks.Processes {
		stuck := &moment.Tasks[7].Stacks.Processes[i]
		stuck.Threads[0].Frames = stackAt(800, 1)
		stuck.SameStackSince = now.Add(-time.Hour)
	}
	watch := NewWatch(moment)
	for _, size := range []Size{usual, {Width: 79, Height: 23}, {Width: maxWidth, Height: maxHeight}} {
		lines := watch.Stacks.Screen(size)
		Contains(t, fitting(t, lines, size), "other lines", "gpuwrap stacks --all 123")
		Contains(t, lines[3], "56-63", "1h00m", "train.py:800 in step → call0")

		lines = watch.Screen(size)
		Contains(t, fitting(t, lines, size), "other GPUs, with mean loads from 95% to 95%", "56-63", "other lines")
		Contains(t, lines[3], "n376", "0 GPU-3000", "rank 3000", "▁▁▁▁▁", " 0%")
	}
	tiny := Size{Width: minWidth, Height: minHeight}
	fitting(t, watch.Screen(tiny), tiny)
	fitting(t, watch.Stacks.Screen(tiny), tiny)
}

func TestWhatSetsRanksApart(t *testing.T) {
	rank := func(edit func(*stacks.Process)) stacks.Process {
		p := process(stacks.RoleRank, 10, stackAt(5, 0))
		edit(&p)
		return p
	}
	plain := rank(func(*stacks.Process) {})
	ended := rank(func(p *stacks.Process) { p.Ended = true })
	earlier := rank(func(p *stacks.Process) { p.Ended = true })
	earlier.Threads[0].Frames = stackAt(6, 0)
	inOtherStep := taskOf(0, plain)
	inOtherStep.Step = "1"
	native := process(stacks.RoleRank, 10, nil)
	native.Program = "lmp\x1b[2J"
	unread := process(stacks.RoleRank, 10, nil)
	unread.Unread = "Python 3.8 is too old"
	for name, c := range map[string]struct {
		other        live.Task
		ranks, words string
	}{
		"not their state":  {taskOf(1, rank(func(p *stacks.Process) { p.Threads[0].State = stacks.Running })), "[0 1]", "1 of 2 asleep"},
		"an end":           {taskOf(1, ended), "[0][1]", "rank 1 on n2: ended, and last seen here"},
		"no earlier one":   {taskOf(1, earlier, plain), "[0 1]", "ranks 0-1 on n1, n2"},
		"their step":       {inOtherStep, "[0][0]", "step 1, rank 0 on n1"},
		"another language": {taskOf(1, native), "[0][1]", `lmp\x1b[2J, asleep`},
		"an unread stack":  {taskOf(1, unread), "[0][1]", "stack not read (Python 3.8 is too old)"},
		"only a launcher":  {taskOf(1, process(stacks.RoleSupport, 1, stackAt(5, 0))), "[][0]", "launcher or helper of task 1"},
		"a shared number":  {taskOf(1, plain, plain), "[0 1]", "3 processes of ranks 0-1"},
	} {
		t.Run(name, func(t *testing.T) {
			s := NewStacks(momentOf(taskOf(0, plain), c.other), false)
			var ranks string
			for _, group := range s.Groups {
				ranks += fmt.Sprint(group.Ranks)
			}
			Equal(t, "the groups' ranks", ranks, c.ranks)
			Contains(t, fitting(t, s.Screen(usual), usual), c.words)
			encoded, err := json.Marshal(s)
			Must(t, err)
			for _, array := range []string{"tasks", "ranks", "frames", "nodes", "workers", "missing", "notes"} {
				Equal(t, array+" is null", bytes.Contains(encoded, []byte(`"`+array+`":null`)), false)
			}
		})
	}
}

func TestStacksFromTheArchiveSayHowOldTheyAre(t *testing.T) {
	archived := taskOf(1, process(stacks.RoleRank, 10, stackAt(5, 0)))
	archived.Live = false
	archived.Stacks.TakenAt = now.Add(-14 * time.Second)
	unsampled := taskOf(2)
	unsampled.Unsampled = "sampling was turned off"
	s := NewStacks(momentOf(taskOf(0, process(stacks.RoleRank, 10, stackAt(5, 0))), archived, unsampled), false)
	Equal(t, "live", s.Live, false)
	Contains(t, fitting(t, s.Screen(usual), usual),
		"live only in part", "Not live: task 1 on n2, shown from the archive as of 14 s ago", "No stacks of task 2: sampling was turned off")

	archived.EndedAt = now
	archived.Stacks.Occasion = stacks.AtSigterm
	moment := momentOf(archived)
	moment.State = live.Ended
	Contains(t, fitting(t, NewStacks(moment, false).Screen(usual), usual), "Job 123 has ended.", "kept at SIGTERM, 14 s ago", "rank 1 on n2: asleep")
	Contains(t, fitting(t, NewWatch(moment).Screen(usual), usual), "has ended", "gpuwrap report 123")
}

func TestEverythingHasEveryThreadAndFrame(t *testing.T) {
	rank := process(stacks.RoleRank, 10, stackAt(5, 6))
	rank.Threads = append(rank.Threads, stacks.Thread{State: stacks.Disk, Frames: stackAt(77, 0)})
	task := taskOf(0, process(stacks.RoleSupport, 1, nil), rank, process(stacks.RoleWorker, 11, stackAt(40, 0)))
	Contains(t, strings.Join(NewStacks(momentOf(task), true).Everything(), "\n"), "site-packages/torch/nn.py:3 in call2",
		"1 other thread of rank 0 on n1: waiting for disk", "train.py:77", "1 worker of rank 0", "launcher or helper of task 0")
}

func TestASharedGPUHasOneRowAndUnknownIsNotZero(t *testing.T) {
	shared := present.GPU{GPU: job.GPU{UUID: "GPU-5f2c91ab-0000-0000-0000-000000000000", MemoryBytes: 80 << 30}}
	first := taskOf(0, process(stacks.RoleRank, 10, stackAt(5, 0)))
	first.GPUs = []present.GPU{shared, {GPU: job.GPU{UUID: "GPU-lost"}, Note: "NVML does not answer"}}
	second := taskOf(1, process(stacks.RoleRank, 20, stackAt(5, 0)))
	second.Node = first.Node
	shared.Load = slices.Concat(bytes.Repeat([]byte{job.NotKnown}, 30), bytes.Repeat([]byte{100}, 30))
	shared.UsedBytes = new(float64(2 << 30))
	shared.Watts = new(400.0)
	second.GPUs = []present.GPU{shared}
	lines := NewWatch(momentOf(first, second)).Screen(Size{Width: 119, Height: 24})
	Contains(t, lines[3], "GPU-5f2c91ab ", "rank 0-1", "··········██████████", "100%", "2.0/80 GiB", "400 W")
	Contains(t, lines[4], "GPU-lost", "NVML does not answer")
	Equal(t, "an unknown load is a figure", strings.Contains(lines[4], "%"), false)
}

func TestAPendingJobIsCalledPending(t *testing.T) {
	moment := &live.Moment{Job: "123", Arg: "123", State: live.Pending, Reason: "Resources"}
	const want = "Job 123 is pending (Slurm's reason: Resources)."
	Equal(t, "stacks", strings.Join(NewStacks(moment, false).Screen(usual), "\n"), want)
	Equal(t, "watch", strings.Join(NewWatch(moment).Screen(usual), "\n"), want)
}

func TestALongListIsCutBetweenItsNumbers(t *testing.T) {
	Equal(t, "a whole list", ranges([]int{0, 1, 2, 4, 6, 7}, 20), "0-2,4,6-7")
	Equal(t, "a cut list", ranges([]int{1000, 1002, 1004, 1006}, 12), "1000,1002,…")
}

func TestRedrawingSetsNoModeOfTheTerminal(t *testing.T) {
	var out strings.Builder
	terminal := Redrawer{Out: &out}
	Must(t, terminal.Draw([]string{"first"}))
	out.Reset()
	Must(t, terminal.Draw([]string{"second"}))
	Equal(t, "the second screen", out.String(), toTop+"second"+eraseRight+"\n"+eraseBelow)
	Equal(t, "the size of what is no terminal", SizeOf(&out), usual)
}
