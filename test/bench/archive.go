package main

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/base/units"
	"github.com/gpuwrap/gpuwrap/internal/stored/archive"
	"github.com/gpuwrap/gpuwrap/internal/stored/job"
	"github.com/gpuwrap/gpuwrap/test/expect"
	"github.com/gpuwrap/gpuwrap/test/testbed"
)

// jobCount is a suite's own size, unless GPUWRAP_BENCH_JOBS gives another.
func jobCount(full int) int {
	if value := os.Getenv("GPUWRAP_BENCH_JOBS"); value != "" {
		return must(strconv.Atoi(value))
	}
	return full
}

// sampleRunDir holds a real run's record and summaries.
func sampleRunDir() string {
	return expect.Glob(expect.InCheckout("test/formats/1/archive/runs/*"))[0]
}

// writeRun stores a run where the layout puts it, with an empty file for each name, and returns its directory.
func writeRun(layout archive.Layout, run *job.Run, names ...string) string {
	run.Archive = must(layout.Dir(run.Manifest.Cluster, run.JobID()))
	dir := filepath.Join(run.Archive, job.RunsDir, run.DirName())
	check(os.MkdirAll(dir, 0o700))
	check(os.WriteFile(filepath.Join(dir, job.RunFile), must(json.Marshal(run)), 0o600))
	for _, name := range names {
		check(os.WriteFile(filepath.Join(dir, name), nil, 0o600))
	}
	return dir
}

// quota measures what a large archive adds to a traced run. The latest jobs fill
// the default quota with traces of 1 MiB, and the earlier ones have been pruned.
func (b *bench) quota() {
	jobs := jobCount(200_000)
	withTraces := min(2048, jobs/2)
	quota := int64(withTraces) * units.MiB
	root := filepath.Join(b.scratch, "large")
	defer os.RemoveAll(root)
	layout := archive.Layout{Template: root + "/{cluster}/{job}"}
	run := must(archive.ReadRun(sampleRunDir()))
	run.Manifest.Cluster = job.LocalCluster
	for i := range jobs {
		run.Manifest.Job = strconv.Itoa(i + 1)
		if i < jobs-withTraces {
			writeRun(layout, run, "window-0"+job.SummaryExt, "window-0"+job.RemovedExt)
			continue
		}
		dir := writeRun(layout, run, "window-0"+job.SummaryExt, "window-0"+job.ReportExt)
		check(os.Truncate(filepath.Join(dir, "window-0"+job.ReportExt), units.MiB))
	}

	began := time.Now()
	calls := 1
	for layout.Enforce(quota).Uncounted > 0 {
		calls++
	}
	firstCount := fmt.Sprintf("%s, in %s", units.Duration(time.Since(began)), units.Plural(calls, "run"))
	b.show("the first count of "+units.Plural(jobs, "archived job"), firstCount)

	tracedRun := func(template string) func() *exec.Cmd {
		return func() *exec.Cmd {
			command := b.command(append(b.traced(testbed.AnyNsys()), "/bin/true")...)
			command.Env = append(command.Env, "GPUWRAP_ARCHIVE="+template, fmt.Sprint("GPUWRAP_TRACE_QUOTA=", quota-1))
			return command
		}
	}
	times := medians(7, tracedRun(b.scratch+"/small/{job}"), tracedRun(layout.Template))
	b.show("a traced run, with a new archive", units.Duration(times[0]))
	b.goal("with the large one", units.Duration(times[1]), "under 0.3 s more", times[1]-times[0] < 300*time.Millisecond)

	var left int64
	for _, path := range expect.Glob(root, "*/*", job.RunsDir, "*/window-*.[nq]*") {
		left += must(os.Stat(path)).Size()
	}
	b.goal("raw traces afterwards", units.Count(left)+" B", "under "+units.Count(quota), left < quota)

	began = time.Now()
	enforced := layout.Enforce(left - 1)
	took := time.Since(began)
	b.goal("the quota alone, removing "+units.Plural(len(enforced.Files), "trace"), units.Duration(took),
		"under 0.1 s", len(enforced.Files) > 0 && took < 100*time.Millisecond)
}

// array reports on two job arrays, one a tenth of the other. Each element has a manifest and a summarised window.
func (b *bench) array() {
	elements := jobCount(80_000)
	layout := archive.Layout{Template: filepath.Join(b.scratch, "gpuwrap/{cluster}/{job}")}
	defer os.RemoveAll(filepath.Join(b.scratch, "gpuwrap"))

	writeArray(layout, 1_000_000, elements/10)
	small := b.reportOnArray("1000000", elements/10)
	b.show("report, "+units.Plural(elements/10, "element"), small.String())

	writeArray(layout, 2_000_000, elements)
	large := b.reportOnArray("2000000", elements)
	b.show("report, "+units.Plural(elements, "element"), large.String())
	ratio := float64(large.cpu) / float64(small.cpu)
	b.goal("ten times the elements: CPU time", fmt.Sprintf("%.1f times", ratio), "under 15", ratio < 15)

	summarizing, _ := b.loud(b.gpuwrap, "summarize", "2000000")
	b.show("summarize, with nothing left to do", summarizing.String())
}

func writeArray(layout archive.Layout, id, elements int) {
	run := must(archive.ReadRun(sampleRunDir()))
	run.Tracing.Windows = run.Tracing.Windows[:1]
	run.ArrayJob = strconv.Itoa(id)
	summary := must(os.ReadFile(filepath.Join(sampleRunDir(), "window-1"+job.SummaryExt)))
	for element := range elements {
		run.ArrayTask = strconv.Itoa(element)
		run.Manifest.Job = strconv.Itoa(id + element + 1)
		dir := writeRun(layout, run)
		check(os.WriteFile(filepath.Join(dir, "window-0"+job.SummaryExt), summary, 0o600))
		check(os.WriteFile(filepath.Join(run.Archive, run.Manifest.FileName()), must(json.Marshal(run.Manifest)), 0o600))
	}
}

func (b *bench) reportOnArray(id string, elements int) cost {
	took, output := b.loud(b.gpuwrap, "report", id)
	first := id + "_0"
	if !strings.Contains(output, first) {
		panic(fmt.Sprintf("the report on %d elements does not name %s:\n%.2000s", elements, first, output))
	}
	return took
}
