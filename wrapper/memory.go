package wrapper

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/analysis/code"
	"github.com/gpuwrap/gpuwrap/internal/base/text"
	"github.com/gpuwrap/gpuwrap/internal/base/units"
	"github.com/gpuwrap/gpuwrap/internal/stored/job"
	"github.com/gpuwrap/gpuwrap/internal/system/cgroup"
	"github.com/gpuwrap/gpuwrap/internal/task/child"
	"github.com/gpuwrap/gpuwrap/internal/task/usage"
)

// startMeter starts measuring the workload. finish is called once its exit is in the record.
func (w *wrapping) startMeter(workload *child.Process) (meter *usage.Meter, finish func()) {
	alarm := &memoryAlarm{w: w}
	meter = usage.Start(usage.Setup{
		Workload:      watchedFamily{w.family, w.noticeProcesses},
		PID:           workload.PID,
		Done:          workload.Done,
		Root:          "/",
		Group:         w.kernel.Groups.Memory,
		Limits:        w.reachable(w.kernel.MemoryLimits),
		CurrentLimits: func() []cgroup.MemoryLimit { return w.reachable(w.kernel.Groups.Memory.MemoryLimits()) },
		TraceDirs:     w.traceDirs(),
		Journal:       &w.workspace.journal,
		Observer:      alarm,
		Now:           time.Now,
	})
	return meter, func() {
		defer alarm.dismissWitness()
		used := meter.Finish(workload.Status)
		w.record.change(func(run *job.Run) { run.Usage = used })
		w.workspace.flushSeries()
	}
}

// reachable leaves out the node's size, which Slurm writes where it has no limit to set.
func (w *wrapping) reachable(limits []cgroup.MemoryLimit) []cgroup.MemoryLimit {
	return slices.DeleteFunc(slices.Clone(limits), func(limit cgroup.MemoryLimit) bool {
		return w.kernel.NodeMemory > 0 && limit.Bytes >= w.kernel.NodeMemory
	})
}

func (w *wrapping) traceDirs() []string {
	if w.tracer == nil {
		return nil
	}
	return []string{w.workspace.dir(), w.workspace.publisher.runDir, w.record.snapshot().RawDir}
}

// memoryAlarm tells the job's output and its record that memory is running out, or has. It belongs to the sampling loop.
type memoryAlarm struct {
	w *wrapping
	// witness is nil until memory fills.
	witness *child.Witness
}

// MemoryIsFilling starts the witness.
func (a *memoryAlarm) MemoryIsFilling(killsFile string) {
	// The witness leaves its marks in the run's directories, so those must be there.
	a.w.workspace.save()
	var marks []string
	for _, dir := range []string{a.w.workspace.dir(), a.w.workspace.publisher.runDir} {
		if filepath.IsAbs(dir) {
			marks = append(marks, filepath.Join(dir, job.OOMKilledFile))
		}
	}
	message := "gpuwrap: " + text.Printable(a.killLine("the kernel killed gpuwrap itself, and so the task")) + "\n"
	// Without a witness, the last record and Slurm's own still tell of the kill.
	a.witness, _ = a.w.family.StartWitness(killsFile, message, os.Stderr, marks...)
}

func (a *memoryAlarm) dismissWitness() {
	if a.witness != nil {
		a.witness.Dismiss()
	}
}

// MemoryIsNearlyFull warns once for each limit. It may be the last that gpuwrap can say.
func (a *memoryAlarm) MemoryIsNearlyFull(event job.MemoryEvent, limit int64) {
	hasOwnLimit := strings.Contains(a.w.kernel.MemoryCgroup, "/task_")
	if a.w.task.LocalTask == 0 || hasOwnLimit {
		Warn("the job is nearly out of memory on %s: it holds %s of %s%s",
			a.w.task.Node, units.Size(event.Held), units.Size(limit), sharedClause(event))
	}
}

// MemoryLimitChanged records the limit, unless Slurm's grant is still less.
func (a *memoryAlarm) MemoryLimitChanged(limit cgroup.MemoryLimit) {
	before := a.w.record.snapshot().Limits
	isGrant := before.MemoryBytes != nil && before.MemoryCgroup == ""
	if isGrant && *before.MemoryBytes < limit.Bytes {
		return
	}
	a.w.record.change(func(run *job.Run) { run.Limits.ChangeMemory(limit.Bytes, limit.Group.Path) })
	if before.MemoryBytes != nil && limit.Bytes < *before.MemoryBytes && a.w.task.LocalTask == 0 {
		a.w.inform("the memory limit on %s was lowered from %s to %s", a.w.task.Node, units.Size(*before.MemoryBytes), units.Size(limit.Bytes))
	}
	a.w.workspace.save()
}

// killsWholeGroup reports whether the kernel, having chosen one of the task's processes for an OOM kill, takes them all.
func (w *wrapping) killsWholeGroup() bool {
	group := w.kernel.Groups.Memory
	for dir := group.Path; group.Unified; dir = filepath.Dir(dir) {
		setting, _ := os.ReadFile(filepath.Join(group.Mount, dir, "memory.oom.group"))
		if strings.TrimSpace(string(setting)) == "1" {
			return true
		}
		if dir == filepath.Dir(dir) {
			break
		}
	}
	return false
}

// anyKillIsFatal reports whether an OOM kill of nsys alone would end the workload. Under OOMKillStep,
// Slurm ends the step on all its nodes for any kill, even where the kernel has no groups.
func (w *wrapping) anyKillIsFatal() bool {
	return w.env.Get("SLURM_OOM_KILL_STEP") == "1" || w.killsWholeGroup()
}

// OOMKilled names the victim, on whichever task it was.
func (a *memoryAlarm) OOMKilled(event job.MemoryEvent) {
	victim := "a process"
	if event.Process.PID != 0 {
		victim = fmt.Sprintf("%s (pid %d)", event.Process.Name, event.Process.PID)
	}
	if event.Process.Rank != nil {
		victim += fmt.Sprint(" of rank ", *event.Process.Rank)
	}
	if event.Process.Where != nil {
		victim += ", last seen at " + event.Process.Where.String()
	}
	Warn("%s", a.killLine("the kernel killed "+victim))
}

func (a *memoryAlarm) killLine(what string) string {
	run := a.w.record.snapshot()
	line := fmt.Sprintf("task %d ran out of memory on %s (OOM kill): %s", run.Task, run.Manifest.Node, what)
	if run.Limits.MemoryBytes != nil && run.Limits.MemoryCgroup != "" {
		line += "; the limit is " + units.Size(*run.Limits.MemoryBytes)
	}
	return line
}

func sharedClause(event job.MemoryEvent) string {
	if 2*event.Shared > event.Held {
		return ", mostly as shared memory, such as files in /dev/shm"
	}
	return ""
}

// Save writes the record on the node, and sends it to the archive.
func (a *memoryAlarm) Save(used job.Usage) {
	a.w.record.change(func(run *job.Run) { run.Usage = used })
	a.w.workspace.flushSeries()
	a.w.workspace.save()
}

// Locate asks the stack sampler, which remembers a process for a while after its end.
func (a *memoryAlarm) Locate(process *job.MemoryHolder) {
	seen, _ := a.w.stacks.Load().LastSeen(process.PID)
	place := code.Locate(seen.MainThread().Frames)
	process.Where = place.Own
	process.Call = place.Call
	if process.Rank == nil {
		process.Rank = seen.Rank
	}
}
