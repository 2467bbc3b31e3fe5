package main

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/base/safefile"
	"github.com/gpuwrap/gpuwrap/internal/base/units"
	"github.com/gpuwrap/gpuwrap/internal/stored/archive"
	"github.com/gpuwrap/gpuwrap/internal/stored/job"
	"github.com/gpuwrap/gpuwrap/internal/task/nsys"
	"github.com/gpuwrap/gpuwrap/test/testbed"
)

const (
	verdictTasks   = 8
	verdictWindows = 2
	// verdictKernels each come with a launch and a range.
	verdictKernels = 100_000
)

// verdict measures the wait from a job's captures to its report: by stage for one window, and then for all of them.
func (b *bench) verdict() {
	tool := testbed.Nsys("2025.3")
	run, stream := b.captureStream(tool)
	b.show("one window", fmt.Sprintf("%s kernels, %s", units.Count(verdictKernels), units.Size(must(os.Stat(stream)).Size())))

	converter := nsys.Converter{Tools: []string{tool}, Env: b.command("true").Env}
	imported := filepath.Join(b.scratch, "stage"+job.ReportExt)
	exported := filepath.Join(b.scratch, "stage"+job.ExportExt)
	importing := timed(func() { check(converter.Import(context.Background(), stream, imported)) })
	exporting := timed(func() { check(converter.Export(context.Background(), imported, exported)) })
	reading, _ := b.loud(b.gpuwrap, "report", "--html", "stage.html", exported)
	whole := importing + exporting + reading.wall
	for _, stage := range []struct {
		name string
		took time.Duration
	}{{"nsys's importer", importing}, {"nsys export", exporting}, {"the summary, the report and the page", reading.wall}} {
		b.show(stage.name, fmt.Sprintf("%s, %.0f%%", units.Duration(stage.took), 100*stage.took.Seconds()/whole.Seconds()))
	}

	reportOn := func(name string, env ...string) cost {
		dir := b.writeUnconvertedJob(name, run, stream)
		var output strings.Builder
		command := b.command(b.gpuwrap, "report", "--nsys", tool, dir)
		command.Env = append(command.Env, env...)
		command.Stdout = &output
		took := timeRun(command)
		if want := units.Plural(verdictTasks*verdictWindows*verdictKernels, "kernel"); !strings.Contains(output.String(), want) {
			panic("the report lacks " + want + ":\n" + output.String())
		}
		return took
	}
	inTurn := reportOn("in-turn", "GOMAXPROCS=1")
	together := reportOn("together")
	again, _ := b.loud(b.gpuwrap, "report", filepath.Join(b.scratch, "together"))
	b.show("8 tasks of 2 windows, one at a time", units.Duration(inTurn.wall))
	b.show(fmt.Sprintf("side by side, on %d CPUs", runtime.GOMAXPROCS(0)), units.Duration(together.wall))
	b.show("the next report", units.Duration(again.wall))
	speedUp := inTurn.wall.Seconds() / together.wall.Seconds()
	b.goal("side by side against one at a time", fmt.Sprintf("%.2f times", speedUp), "faster", speedUp > 1 || runtime.GOMAXPROCS(0) == 1)
}

func timed(work func()) time.Duration {
	began := time.Now()
	work()
	return time.Since(began)
}

// captureStream traces the probe on the simulated GPU, and returns the capture as nsys saved it. The wrapper removes that once it has converted it.
func (b *bench) captureStream(tool string) (run *job.Run, stream string) {
	probe := filepath.Join(b.scratch, "probe")
	check(testbed.InstallProbe(probe))
	dir := filepath.Join(b.scratch, "captured")
	wrapper := b.traced(tool, "--output", dir)
	command := b.onSimGPU(append(wrapper, probe, "cuda", "ranges", fmt.Sprint(verdictKernels))...)
	check(command.Start())
	stream = filepath.Join(b.scratch, "capture"+job.StreamExt)
	for deadline := time.Now().Add(time.Minute); time.Now().Before(deadline); time.Sleep(10 * time.Millisecond) {
		if saved := must(filepath.Glob(filepath.Join(dir, job.RunsDir, "*", "window-*"+job.StreamExt))); len(saved) > 0 {
			check(os.Link(saved[0], stream))
			check(command.Wait())
			return must(archive.ReadRun(filepath.Dir(saved[0]))), stream
		}
	}
	panic("the wrapper saved no capture")
}

// writeUnconvertedJob gives each window of each task that capture.
func (b *bench) writeUnconvertedJob(name string, run *job.Run, stream string) string {
	dir := filepath.Join(b.scratch, name)
	first := run.Tracing.Windows[0]
	first.Kind = job.WindowStart
	second := first
	second.Index++
	second.Kind = job.WindowSteady
	run.Tracing.Windows = []job.Window{first, second}
	run.Tasks = verdictTasks
	run.Archive = dir
	for task := range verdictTasks {
		run.Task = task
		runDir := filepath.Join(dir, job.RunsDir, run.DirName())
		check(os.MkdirAll(runDir, 0o700))
		check(safefile.WriteJSON(filepath.Join(runDir, job.RunFile), run))
		for _, window := range run.Tracing.Windows {
			check(os.Link(stream, filepath.Join(runDir, window.Stem()+job.StreamExt)))
		}
	}
	return dir
}
