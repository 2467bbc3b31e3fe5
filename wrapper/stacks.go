package wrapper

import (
	"cmp"
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/base/safefile"
	"github.com/gpuwrap/gpuwrap/internal/stored/job"
	"github.com/gpuwrap/gpuwrap/internal/stored/stacks"
	"github.com/gpuwrap/gpuwrap/internal/task/child"
	"github.com/gpuwrap/gpuwrap/internal/task/sampler"
)

// stackFiles is the source of a run's two files of stacks.
type stackFiles struct {
	journal stacks.Journal
	// sampler is nil until sampling has started.
	sampler atomic.Pointer[sampler.Sampler]
	// atSigterm keeps the stacks at the first SIGTERM.
	atSigterm sync.Once
}

// stacksCopy is how far one directory's files have been written.
type stacksCopy struct {
	journal stacks.Copy
	last    stacks.Snapshot
}

// startStacks starts sampling, unless the settings turn it off.
func (w *wrapping) startStacks(workload *child.Process) {
	w.record.change(func(run *job.Run) { run.Stacks = &job.StackSampling{Off: !w.settings.Stacks} })
	if !w.settings.Stacks {
		return
	}
	files := &w.workspace.stacks
	started := sampler.Start(sampler.Setup{Workload: w.family, Journal: &files.journal, Unread: w.noteUnread, Guard: guarded})
	w.stacks.Store(started)
	// Under the record's lock, no later news from the tracer can be overtaken.
	w.record.change(func(run *job.Run) {
		files.sampler.Store(started)
		started.FollowTracing(run.Tracing)
	})
	go guarded(func() {
		select {
		case <-w.relay.Terminated:
			w.keepStacksAtSigterm()
			w.workspace.save()
		case <-workload.Done:
		}
	})
}

func (w *wrapping) noteUnread(reason string) {
	w.record.change(func(run *job.Run) {
		run.Stacks = &job.StackSampling{Unread: append(slices.Clone(run.Stacks.Unread), reason)}
	})
}

func (w *wrapping) keepStacksAtSigterm() {
	w.workspace.stacks.atSigterm.Do(func() { w.stacks.Load().Keep(stacks.AtSigterm) })
}

// stopStacks is called once the workload has ended.
func (w *wrapping) stopStacks(workload *child.Process) {
	_, isTerminated := w.relay.TerminatedAt()
	hang := w.record.snapshot().Hang
	switch {
	case isTerminated:
		w.keepStacksAtSigterm()
	case workload.Status == 0 && hang != nil && !hang.Overdue:
		// That was only a pause.
		w.stacks.Load().Keep(stacks.Latest)
	}
	w.stacks.Load().Stop()
	w.workspace.flushSeries()
}

func (s *stackFiles) followTracing(tracing *job.Tracing) { s.sampler.Load().FollowTracing(tracing) }

func (s *stackFiles) flushJournal(dir string, c *stacksCopy) error {
	return s.journal.Flush(filepath.Join(dir, job.StacksFile), &c.journal)
}

// write brings both files up to date.
func (s *stackFiles) write(dir string, c *stacksCopy) error {
	return cmp.Or(s.flushJournal(dir, c), s.writeLast(dir, c))
}

func (s *stackFiles) writeLast(dir string, c *stacksCopy) error {
	// An idle job's stacks are rewritten only this often, which spares a large job's shared storage.
	const staleAfter = time.Minute
	last := s.sampler.Load().Last()
	if len(last.Processes) == 0 || last.SaysTheSame(c.last) && last.TakenAt.Sub(c.last.TakenAt) < staleAfter {
		return nil
	}
	err := safefile.Write(filepath.Join(dir, job.LastStacksFile), func(file *os.File) error {
		return json.NewEncoder(file).Encode(last.Abridged())
	})
	if err == nil {
		c.last = last
	}
	return err
}
