package wrapper

import (
	"slices"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/base/environ"
	"github.com/gpuwrap/gpuwrap/internal/config"
	"github.com/gpuwrap/gpuwrap/internal/stored/job"
	"github.com/gpuwrap/gpuwrap/internal/stored/stacks"
	"github.com/gpuwrap/gpuwrap/internal/system/slurm"
	"github.com/gpuwrap/gpuwrap/internal/task/child"
	"github.com/gpuwrap/gpuwrap/internal/task/failures"
)

const (
	// The search for new processes is this frequent at first, and grows rarer as the run goes on.
	youngSearchInterval = 50 * time.Millisecond
	oldSearchInterval   = 2 * time.Second
	// promptSaves is how many failures are saved at once, in a burst. One more is earned in each heartbeat.
	promptSaves = 8
)

// failureWatch is what the wrapper knows of its processes' endings.
type failureWatch struct{ failures.Watch }

// openInbox returns the name of the socket for Python's notes, or "" if there is none.
// --no-adjust=all promises an untouched environment, which rules out sitecustomize.
func (w *wrapping) openInbox() string {
	isAdjusted := func(runtime string) bool { return !slices.Contains(w.settings.NoAdjust, runtime) }
	if !slices.ContainsFunc(config.Runtimes(), isAdjusted) {
		return ""
	}
	inbox, err := failures.OpenInbox()
	if err != nil {
		return "" // exit statuses and signals are still recorded
	}
	w.failures.Inbox = inbox
	return inbox.Name
}

// prepareFailures records the job's end time now, as the time limit may kill the wrapper without a SIGTERM.
func (w *wrapping) prepareFailures(env environ.List) environ.List {
	w.record.change(func(run *job.Run) { run.Manifest.LimitAt = slurm.Env(w.env.Get).EndTime() })
	return env
}

// watchFailures records failures and SIGTERM as they happen. It does not wait.
func (w *wrapping) watchFailures(workload *child.Process) {
	w.failures.Command = workload.PID
	w.failures.LastSeen = func(pid int) (stacks.Process, bool) { return w.stacks.Load().LastSeen(pid) }
	go guarded(func() {
		select {
		case <-workload.Done:
		case <-w.relay.Terminated:
			w.recordTermination()
			w.workspace.save()
		}
	})
	go guarded(func() {
		// Notes wait in the socket meanwhile, so a short run needs no thread for them.
		if !workload.Wait(youngSearchInterval) {
			w.followFailures(workload)
		}
	})
}

// recordTermination does nothing before the first SIGTERM.
func (w *wrapping) recordTermination() {
	at, hasCome := w.relay.TerminatedAt()
	if !hasCome {
		return
	}
	w.stacks.Load().Keep(stacks.AtSigterm)
	w.record.change(func(run *job.Run) { run.Termination = &job.Termination{At: at.UTC()} })
}

// followFailures saves each failure at once, since SIGKILL often follows, unless they keep on coming.
func (w *wrapping) followFailures(workload *child.Process) {
	began := time.Now()
	heartbeat := w.record.snapshot().HeartbeatInterval()
	var nextSearch, savesEarnedBy time.Time
	for !workload.Ended() {
		if time.Now().After(nextSearch) {
			w.failures.Follow(w.livingProcesses())
			nextSearch = time.Now().Add(min(max(time.Since(began)/10, youngSearchInterval), oldSearchInterval))
		}
		if !w.failures.Wait(max(time.Until(nextSearch), 0) + time.Millisecond) {
			continue
		}
		w.record.change(func(run *job.Run) {
			// After the workload's end, recordFailures has the last word.
			if !workload.Ended() {
				run.Failures = w.failures.Failures()
			}
		})
		if time.Until(savesEarnedBy) < promptSaves*heartbeat && !workload.Ended() {
			savesEarnedBy = time.Now().Add(max(time.Until(savesEarnedBy), 0) + heartbeat)
			// Storage may be slow, and the next process's end must be seen before its parent reaps it.
			go guarded(func() { w.workspace.save() })
		}
	}
}

// livingProcesses takes the sampler's list where it has one, which spares a walk through /proc.
func (w *wrapping) livingProcesses() (pids []int) {
	mayHoldWrappers := w.isBatchScript() || w.script.hasWrapperInside.Load()
	for _, process := range w.stacks.Load().Latest().Processes {
		if !process.Ended && !mayHoldWrappers {
			pids = append(pids, process.PID)
		}
	}
	if len(pids) > 0 {
		return pids
	}
	living, _ := w.family.Workload()
	// A wrapper inside tells of its own workload, and ends its helpers with SIGKILL.
	if w.plugin != nil {
		living = child.OutsideWrappers(living)
	}
	for _, stat := range living {
		pids = append(pids, stat.PID)
	}
	return pids
}

// recordFailures takes in the last of them, once the workload has ended.
func (w *wrapping) recordFailures(workload *child.Process) {
	w.recordTermination()
	w.failures.Finish(workload.Status, w.env.Get("RANK"))
	kept := w.failures.Failures()
	if workload.Status == 0 {
		// What a task has survived is no failure, and its messages are not kept.
		kept = failures.Hidden(kept, w.stacks.Load().Latest())
	}
	w.record.change(func(run *job.Run) { run.Failures = kept })
}
