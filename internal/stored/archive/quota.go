package archive

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/base/units"
)

// When each step of Enforce stops, from its start. A job's end waits for them.
const (
	countLimit   = 1500 * time.Millisecond
	confirmLimit = 1800 * time.Millisecond
	removeLimit  = 2200 * time.Millisecond
)

// Enforce removes the oldest summarised traces past the quota, and notes for the wrapper whether
// that was enough. A quota of 0 is none. What does not fit in about two seconds is left for the next call.
func (l Layout) Enforce(quota int64) Pruned {
	began := time.Now()
	return l.enforce(&enforcer{quota: quota, elapsed: func() time.Duration { return time.Since(began) }})
}

// enforceFully is Enforce that reads every job afresh, however long that takes.
func (l Layout) enforceFully(quota int64) Pruned {
	return l.enforce(&enforcer{quota: quota, elapsed: func() time.Duration { return 0 }, rescan: true})
}

func (l Layout) enforce(e *enforcer) Pruned {
	for _, dir := range l.jobsDirs() {
		if e.quota <= 0 {
			_ = os.RemoveAll(indexPath(dir.path)) // or its notes would pile up unread
			continue
		}
		e.tallies = append(e.tallies, newTally(dir))
	}
	result := e.run()
	if !result.Unfinished {
		result.Err = cmp.Or(result.Err, l.setOverQuota(result.isFull()))
	}
	return result
}

// enforcer applies the quota once.
type enforcer struct {
	quota   int64
	elapsed func() time.Duration
	rescan  bool
	tallies []*tally
}

func (e *enforcer) after(limit time.Duration) (timeUp func() bool) {
	return func() bool { return e.elapsed() > limit }
}

func (e *enforcer) bytes() (sum int64) {
	for _, t := range e.tallies {
		sum += t.bytes()
	}
	return sum
}

func (e *enforcer) run() Pruned {
	for _, t := range e.tallies {
		t.countChanges(e.after(countLimit))
	}
	for _, t := range e.tallies {
		if e.rescan {
			t.index.Scan.Next = ""
		}
		if e.rescan || t.scanIsDue() {
			t.scan(e.after(countLimit))
		}
	}

	// Jobs that are still uncounted could only add to the excess, so what goes now would have gone anyway.
	result := Pruned{Quota: e.quota}
	for _, t := range e.tallies {
		if e.bytes() > e.quota && !t.confirm(e.after(confirmLimit)) {
			result.Unfinished = true
		}
	}
	result.Left = e.bytes()
	if result.Left <= e.quota {
		result.Unfinished = false
	} else if !result.Unfinished {
		e.removeOldest(&result)
	}

	for _, t := range e.tallies {
		if err := t.index.save(); err != nil {
			t.fail(fmt.Errorf("cannot keep the count: %w", err))
		}
		result.Uncounted += t.uncounted
		result.Err = cmp.Or(result.Err, t.err)
	}
	return result
}

// removableJob is a job that has summarised traces.
type removableJob struct {
	tally  *tally
	name   string
	oldest time.Time
	// files is what it has under the quota, once it has been read.
	files []Raw
}

// removableFile is a summarised trace of such a job.
type removableFile struct {
	Raw
	job *removableJob
}

// removableJobs lists them by their oldest summarised trace.
func (e *enforcer) removableJobs() (jobs []*removableJob) {
	for _, t := range e.tallies {
		for name, total := range t.index.Jobs {
			if total.Oldest != 0 {
				jobs = append(jobs, &removableJob{tally: t, name: name, oldest: time.Unix(0, total.Oldest)})
			}
		}
	}
	slices.SortFunc(jobs, func(a, b *removableJob) int { return cmp.Or(a.oldest.Compare(b.oldest), compareNames(a.name, b.name)) })
	return jobs
}

// removeOldest reads a job only when its turn comes. The index says which job that is, but
// only what is then found in the job's directory says which files go.
func (e *enforcer) removeOldest(result *Pruned) {
	why := "the user's raw traces had passed trace_quota, " + units.Size(e.quota)
	timeUp := e.after(removeLimit)
	unread := e.removableJobs()
	var queue []removableFile // oldest first
	for result.Left > e.quota && len(unread)+len(queue) > 0 {
		if timeUp() {
			result.Unfinished = true
			return
		}
		if len(queue) == 0 || len(unread) > 0 && unread[0].oldest.Before(queue[0].Modified) {
			result.Left += unread[0].read()
			queue = unread[0].enqueue(queue)
			unread = unread[1:]
			continue
		}
		file := queue[0]
		queue = queue[1:]
		before := result.Left
		result.remove(file.Raw, why)
		if result.Left < before {
			file.job.forget(file.Raw)
		}
	}
}

// read returns by how much the job has grown since the index's total.
func (j *removableJob) read() (growth int64) {
	before := j.tally.index.Jobs[j.name].Bytes
	counted := j.tally.dir.count(j.name)
	j.tally.take(j.name, counted)
	j.files = counted.files
	return totalSize(j.files) - before
}

func (j *removableJob) enqueue(queue []removableFile) []removableFile {
	for _, file := range j.files {
		if file.Summarized {
			at, _ := slices.BinarySearchFunc(queue, file, func(queued removableFile, file Raw) int { return compareAge(queued.Raw, file) })
			queue = slices.Insert(queue, at, removableFile{file, j})
		}
	}
	return queue
}

func (j *removableJob) forget(removed Raw) {
	j.files = slices.DeleteFunc(j.files, func(file Raw) bool { return file.Path == removed.Path })
	j.tally.index.update(j.name, j.files)
}

func (l Layout) overQuotaFile() string { return filepath.Join(filepath.Dir(l.Outputs), "over-quota") }

func (l Layout) setOverQuota(isOver bool) error {
	switch {
	case l.Outputs == "" || isOver == l.IsOverQuota():
		return nil
	case !isOver:
		return os.RemoveAll(l.overQuotaFile())
	}
	if err := os.MkdirAll(filepath.Dir(l.overQuotaFile()), 0o700); err != nil {
		return err
	}
	return createEmpty(l.overQuotaFile())
}

// IsOverQuota is what the last Enforce found.
func (l Layout) IsOverQuota() bool { return l.Outputs != "" && exists(l.overQuotaFile()) }
