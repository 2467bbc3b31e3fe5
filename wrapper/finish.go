package wrapper

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/analysis/render"
	"github.com/gpuwrap/gpuwrap/internal/analysis/report"
	"github.com/gpuwrap/gpuwrap/internal/analysis/summarize"
	"github.com/gpuwrap/gpuwrap/internal/base/text"
	"github.com/gpuwrap/gpuwrap/internal/stored/archive"
	"github.com/gpuwrap/gpuwrap/internal/stored/job"
	"github.com/gpuwrap/gpuwrap/internal/task/child"
	"github.com/gpuwrap/gpuwrap/internal/task/nsys"
)

const (
	// summaryBudget is how long the job is held for its summaries.
	summaryBudget = 10 * time.Second
	// hurriedBudget is how long it is held for any one step, once somebody has asked it to end.
	hurriedBudget = 3 * time.Second
	// pruneBudget is more than the quota allows itself, so only hung storage uses it up.
	pruneBudget = 3 * time.Second
	// readBudget is how long it is held for a look at its own archived files.
	readBudget = 10 * time.Second
	// shortRun has nothing worth a gist.
	shortRun = 100 * time.Millisecond
)

// finish archives the run, summarises it if that is quick, and prints the gist.
func (w *wrapping) finish() {
	w.record.change(func(run *job.Run) { run.Finished = true })
	// An earlier signal was meant for the workload, whose trace is then worth the full wait.
	dir, err := w.workspace.saveFinally(w.relay.NextInterrupt())
	archived := err == nil
	run := archive.Run{Run: w.record.snapshot(), Dir: dir}
	var reportArg string
	switch {
	case archived:
	case dir == "":
		Warn("nothing is kept of this run: %v", err)
		return
	case errors.Is(err, errArchiveInContainer):
		w.inform("the Epilog will archive this run when the job ends, as %v", err)
	case w.workspace.inSpool():
		Warn("the Epilog will try again to archive this run: %v", err)
	default:
		Warn("this run's files stay in %s on %s: %v", dir, run.Manifest.Node, err)
		reportArg = dir
	}
	// Raw traces may lie on storage of their own, which can hang though the archive has answered.
	canRead := true
	if w.tracer != nil {
		var estimate time.Duration
		estimate, canRead = readInTime(w, func() time.Duration { return conversionTime(run) })
		w.summarize(run, estimate)
	}
	if archived && w.shouldPrune() {
		w.prune()
	}
	if archived && !w.workspace.inSpool() {
		w.workspace.discard()
	} else if run.Tracing != nil && run.WorkDir != "" {
		// The record stays on the node, and tells the Epilog where the archive is.
		_ = os.RemoveAll(filepath.Join(run.WorkDir, scratchDir))
	}
	isWorthAGist := run.Tracing != nil || run.Elapsed() >= shortRun
	if run.Task == 0 && !w.settings.Quiet && isWorthAGist && canRead {
		lines, _ := readInTime(w, func() []string { return w.gist(run, reportArg) })
		for _, line := range lines {
			Warn("%s", line)
		}
	}
}

// readInTime gives up on a step that reads the archive, if that hangs or the job is signalled meanwhile.
func readInTime[T any](w *wrapping, read func() T) (result T, isDone bool) {
	signalled := w.relay.NextInterrupt()
	done := make(chan T, 1)
	go guarded(func() { done <- read() })
	select {
	case result = <-done:
		return result, true
	case <-signalled:
	case <-time.After(readBudget):
		Warn("there is no summary here, as this run's files could not be read in %v", readBudget)
	}
	return result, false
}

// summarize runs in a child, which can be killed and whose memory is returned.
// What it leaves undone, "gpuwrap report" does.
func (w *wrapping) summarize(run archive.Run, estimate time.Duration) {
	budget := summaryBudget
	cancel := w.relay.Interrupted
	select {
	case <-cancel:
		budget = hurriedBudget
		cancel = nil
	default:
	}
	self, err := os.Executable()
	if err != nil || estimate == 0 || estimate > budget {
		return
	}
	// The other tasks on the node usually end at about the same time, and are worth a short wait.
	wait := budget / 3
	summarizer := child.Helper{
		Path:       self,
		Argv:       []string{self, "summarize", "--alone", "--nsys", run.Tracing.Nsys, "--wait", wait.String(), run.Dir},
		Env:        w.env.WithoutGoTuning().With("TMPDIR=" + filepath.Join(run.WorkDir, scratchDir)),
		Expendable: true,
		Cancel:     cancel,
	}
	_, _ = w.family.Output(summarizer, false, budget)
}

// conversionTime estimates how long nsys takes over all of a run's windows.
func conversionTime(run archive.Run) time.Duration {
	var total time.Duration
	for _, window := range run.Tracing.Windows {
		if info, err := os.Stat(summarize.Locate(run, window)); err == nil {
			_, duration := nsys.ConversionCost(info.Size())
			total += duration
		}
	}
	return total
}

// shouldPrune picks one task of a run that has added to the raw traces, or was kept from it.
func (w *wrapping) shouldPrune() bool {
	concernsQuota := w.tracer != nil || w.settings.RayEvents || w.overQuota
	return concernsQuota && w.settings.Output == "" && w.isSpeaker()
}

// prune applies the quota on raw traces.
func (w *wrapping) prune() {
	done := make(chan archive.Pruned, 1)
	go guarded(func() { done <- userLayout(w.settings, w.env).Enforce(w.settings.TraceQuota) })
	select {
	case pruned := <-done:
		for _, line := range pruned.Lines() {
			Warn("%s", line)
		}
	case <-w.relay.Interrupted:
		// The next traced run or report applies it.
	case <-time.After(pruneBudget):
		Warn(`trace_quota was not applied, as the archive did not answer in %v; "gpuwrap prune" applies it`, pruneBudget)
	}
}

// gist returns the lines with which a run ends. reportArg is "" for a run that is found by its name.
func (w *wrapping) gist(run archive.Run, reportArg string) []string {
	// Its id may lead nowhere until the Epilog has run.
	if reportArg == "" && run.Container != nil && w.settings.Output != "" {
		reportArg = run.Container.Archive
	}
	if reportArg == "" {
		reportArg = w.nameOf(run)
	}
	selection := archive.Selection{Contents: archive.Contents{Runs: []archive.Run{run}}}
	own := report.Build(context.Background(), selection, summarize.Finished{})
	if run.Plugin != nil && run.Plugin.HasWaited && !own.Totals.HasGPUWork() && own.Totals.NVTXRanges == 0 {
		// The runs inside it have spoken for themselves.
		return []string{"for the whole job: gpuwrap report " + text.ShellWord(run.JobID())}
	}
	return append(render.Gist(own), "for more: gpuwrap report "+text.ShellWord(reportArg))
}
