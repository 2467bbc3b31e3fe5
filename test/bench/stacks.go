package main

import (
	_ "embed"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"time"

	"golang.org/x/sys/unix"

	"github.com/gpuwrap/gpuwrap/internal/base/units"
	"github.com/gpuwrap/gpuwrap/internal/stored/job"
	"github.com/gpuwrap/gpuwrap/internal/stored/stacks"
	"github.com/gpuwrap/gpuwrap/internal/system/proc"
	"github.com/gpuwrap/gpuwrap/test/testbed"
)

//go:embed testdata/ranks.py
var ranksProgram string

func (b *bench) stacks() {
	b.stacksOfManyProcesses()
	b.slowingByStacks()
	b.stacksOfTwoWeeks()
}

// cpuTimeOf is a running process's own, without its children's.
func cpuTimeOf(pid int) time.Duration {
	const schedulerClock = 2 // as clock_getcpuclockid makes it
	var used unix.Timespec
	check(unix.ClockGettime(int32(^pid<<3|schedulerClock), &used))
	return time.Duration(used.Nano())
}

func (b *bench) stacksOfManyProcesses() {
	output := filepath.Join(b.scratch, "ranks")
	wrapper := b.command(b.gpuwrap, "--profile=off", "--output", output, "--", "python3", "-c", ranksProgram, "140")
	check(wrapper.Start())
	pid := wrapper.Process.Pid
	var before time.Duration
	for _, minute := range []string{"first", "second"} {
		time.Sleep(time.Minute)
		used := cpuTimeOf(pid)
		share := 100 * (used - before).Seconds() / 60
		b.goal("8 ranks with 4 workers each: wrapper's CPU, "+minute+" minute", fmt.Sprintf("%.2f%%", share), "under 1%", share < 1)
		before = used
	}
	if spy := filepath.Join(testbed.Tools(), "py-spy/bin/py-spy"); unix.Access(spy, unix.X_OK) == nil {
		took := timeRun(b.command(spy, "record", "--subprocesses", "--nonblocking", "--idle", "--rate=10", "--duration=10",
			"--format=raw", "--output=spy.txt", "--pid", strconv.Itoa(pid)))
		b.show("py-spy on the same processes, at 10 Hz", fmt.Sprintf("%.2f%%", 100*took.cpu.Seconds()/took.wall.Seconds()))
	}
	peak := must(proc.Host.PeakMemory(pid))
	b.goal("the wrapper's resident memory", units.Size(peak), "under 40 MiB", peak < 40*units.MiB)
	check(wrapper.Wait())

	// A sampler that saw nothing would be cheap too.
	recording := must(stacks.Read(must(filepath.Glob(filepath.Join(output, job.RunsDir, "*", job.StacksFile)))[0]))
	seen := map[stacks.Role]float64{}
	for _, span := range recording.Spans {
		for _, spent := range span.Spent {
			if lane := recording.Lanes[spent.Lane]; lane.Main && len(recording.Stacks[spent.Stack]) > 20 {
				seen[lane.Role] += spent.Time.Seconds() / 140
			}
		}
	}
	figure := fmt.Sprintf("%.1f, %.1f", seen[stacks.RoleRank], seen[stacks.RoleWorker])
	b.goal("ranks and workers in the recording", figure, "8 and 32", seen[stacks.RoleRank] > 7.5 && seen[stacks.RoleWorker] > 30)
}

// slowingByStacks times a short run, which is when sampling is fastest.
func (b *bench) slowingByStacks() {
	const program = "def f(n): return n if n < 2 else f(n - 1) + f(n - 2)\nf(35)"
	run := func(flag string) func() *exec.Cmd {
		return func() *exec.Cmd {
			return b.command(b.gpuwrap, "--profile=off", "--quiet", flag, "--", "python3", "-c", program)
		}
	}
	times := medians(15, run("--stacks=false"), run("--stacks=true"), run("--stacks=false"))
	noise := 100 * (times[2] - times[0]).Abs().Seconds() / times[0].Seconds()
	slowing := 100 * (2*times[1].Seconds()/(times[0]+times[2]).Seconds() - 1)
	b.show("a busy Python, twice without stacks: the difference", fmt.Sprintf("%.1f%%", noise))
	b.goal("its slowing with stacks", fmt.Sprintf("%.1f%%", slowing), "under 1% beyond that", slowing < 1+noise)
}

// stacksOfTwoWeeks feeds a journal as the sampler would, with 20,000 distinct stacks of which a few are common, and ten windows.
func (b *bench) stacksOfTwoWeeks() {
	const spanLength = 10 * time.Second
	const spans = int(14 * 24 * time.Hour / spanLength)
	random := rand.New(rand.NewPCG(1, 2))
	known := madeUpStacks(random, 20_000)
	popular := rand.NewZipf(random, 1.3, 4, uint64(len(known)-1))
	path := filepath.Join(b.scratch, job.StacksFile)
	var journal stacks.Journal
	var written stacks.Copy
	var largest int64
	start := time.Now()
	cpuBefore := cpuTimeOf(os.Getpid())
	for span := range spans {
		at := start.Add(time.Duration(span) * spanLength)
		for look := range 160 {
			lane := stacks.Lane{Role: stacks.RoleRank, PID: look % 8, Program: "python", Main: true}
			if look >= 128 {
				lane.Role = stacks.RoleWorker
			}
			journal.Add(lane, known[popular.Uint64()], stacks.Running, spanLength/16)
			for i := 0; span%(spans/10) == 0 && i < 60; i++ {
				seen := at.Add(time.Duration(look*60+i) * time.Millisecond)
				journal.AddSample(seen, lane, known[popular.Uint64()], stacks.Running, time.Duration(4e6+random.Int64N(8e6)))
			}
		}
		journal.CloseSpan(at, at.Add(spanLength))
		if span%6 == 0 {
			check(journal.Flush(path, &written))
			largest = max(largest, must(os.Stat(path)).Size())
		}
	}
	cost := cpuTimeOf(os.Getpid()) - cpuBefore
	b.goal("the stacks of two weeks, at their largest", units.Size(largest), "under 5 MiB", largest < 5*units.MiB)
	b.show("the CPU time to keep them", units.Duration(cost))
	began := time.Now()
	recording := must(stacks.Read(path))
	b.show(fmt.Sprintf("reading their %d spans and %d stacks", len(recording.Spans), len(recording.Stacks)), units.Duration(time.Since(began)))
}

// madeUpStacks grows each stack out of an earlier one, as a program's are.
func madeUpStacks(random *rand.Rand, count int) []*stacks.Stack {
	known := []*stacks.Stack{{}}
	for len(known) < count {
		outer := known[random.IntN(len(known))].Frames
		frames := outer[random.IntN(len(outer)/4+1):]
		for range 4 + random.IntN(8) {
			function := random.IntN(3000)
			frame := job.Frame{
				File:     fmt.Sprintf("/home/user/.venv/lib/python3.12/site-packages/library/module%d.py", function/6),
				Line:     function%6*100 + random.IntN(5),
				Function: fmt.Sprint("function_", function),
			}
			frames = append([]job.Frame{frame}, frames...)
		}
		known = append(known, stacks.NewStack(frames))
	}
	return known
}
