package wrapper

import (
	"context"
	"os"
	"path/filepath"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/analysis/report"
	"github.com/gpuwrap/gpuwrap/internal/analysis/summarize"
	"github.com/gpuwrap/gpuwrap/internal/base/text"
	"github.com/gpuwrap/gpuwrap/internal/stored/archive"
	"github.com/gpuwrap/gpuwrap/internal/stored/job"
	"github.com/gpuwrap/gpuwrap/internal/task/child"
	"github.com/gpuwrap/gpuwrap/internal/task/nsys"
)

const (
	// summaryBudget is how long the job is held for its summaries, and
	// hurriedBudget how long once somebody has asked it to end.
	summaryBudget = 10 * time.Second
	hurriedBudget = 3 * time.Second
	// shortRun has nothing worth a gist.
	shortRun = 100 * time.Millisecond
)

// finish archives the run, summarises it if that is quick, and prints the gist.
func (w *wrapping) finish() {
	w.record.change(func(run *job.Run) { run.Finished = true })
	dir, err := w.workspace.settle()
	run := archive.Run{Run: w.record.snapshot(), Dir: dir}
	reportArg := run.JobID()
	switch {
	case dir == "":
		Warn("nothing is kept of this run: %v", err)
		return
	case err != nil && w.workspace.inSpool():
		Warn("the Epilog will try again to archive this run: %v", err)
	case err != nil:
		Warn("this run's files stay in %s on %s: %v", dir, run.Manifest.Node, err)
		reportArg = dir
	}
	if w.tracer != nil {
		w.summarize(run)
	}
	if err == nil && (w.tracer != nil || w.needsPruning || w.settings.RayEvents) && w.speaks() && w.settings.Output == "" {
		w.prune()
	}
	switch {
	case err == nil && !w.workspace.inSpool():
		w.workspace.discard()
	case run.Tracing != nil && run.WorkDir != "":
		// The record stays in the spool, to tell the Epilog where the archive is.
		_ = os.RemoveAll(filepath.Join(run.WorkDir, scratchDir))
	}
	if run.Task == 0 && !w.settings.Quiet && (run.Tracing != nil || run.Elapsed() >= shortRun) {
		selection := archive.Selection{Contents: archive.Contents{Runs: []archive.Run{run}}}
		for _, line := range report.Build(context.Background(), selection, summarize.Finished{}).Gist() {
			Warn("%s", line)
		}
		Warn("for more: gpuwrap report %s", text.ShellWord(reportArg))
	}
}

// summarize runs in a child, which can be killed and whose memory is returned.
// What it leaves undone, "gpuwrap report" does.
func (w *wrapping) summarize(run archive.Run) {
	budget, interrupted := summaryBudget, w.relay.Interrupted
	select {
	case <-interrupted:
		budget, interrupted = hurriedBudget, nil
	default:
	}
	var estimate time.Duration
	for _, window := range run.Tracing.Windows {
		if info, err := os.Stat(summarize.Locate(run, window)); err == nil {
			_, duration := nsys.ConversionCost(info.Size())
			estimate += duration
		}
	}
	self, err := os.Executable()
	if err != nil || estimate == 0 || estimate > budget {
		return
	}
	// The other tasks on the node usually end at about the same time.
	argv := []string{self, "summarize", "--alone", "--wait", (budget / 3).String(), run.Dir}
	env := w.env.With("TMPDIR=" + filepath.Join(run.WorkDir, scratchDir))
	summarizer, err := w.family.Start(child.Helper{Path: self, Argv: argv, Env: env, Expendable: true})
	if err != nil {
		return
	}
	select {
	case <-summarizer.Done:
	case <-interrupted:
	case <-time.After(budget):
	}
	summarizer.KillTree()
}

// prune is given up on if the archive is slow. The next report does it again.
func (w *wrapping) prune() {
	done := make(chan archive.Pruned, 1)
	go guarded(func() { done <- archive.UserLayout(w.settings.Archive, w.env.Get).Enforce(w.settings.TraceQuota) })
	select {
	case pruned := <-done:
		for _, line := range pruned.Lines() {
			Warn("%s", line)
		}
	case <-w.relay.Interrupted:
	case <-time.After(hurriedBudget):
	}
}
