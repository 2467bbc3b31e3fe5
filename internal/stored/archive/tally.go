package archive

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"time"
)

const (
	// unindexedJobs is the most that a jobsDir has without an index. So few are simply all read each time.
	unindexedJobs = 200
	// scanInterval is how often a stretch of the jobs is read again, to find changes that left no note.
	scanInterval = time.Hour
	// sampleSize is how many of the largest jobs, and how many others, are checked before any trace is removed.
	sampleSize = 50
)

// tally brings the index of one jobsDir up to date. Each step stops when its timeUp says so.
type tally struct {
	dir   jobsDir
	index *index
	// counted holds the jobs that have been read this time, whose totals are therefore true.
	counted map[string]bool
	// uncounted is how many jobs were due to be read when the time ran out.
	uncounted int
	err       error
}

func newTally(dir jobsDir) *tally {
	return &tally{dir: dir, index: loadIndex(dir), counted: map[string]bool{}}
}

// fail keeps the first error. The others are mostly the same one for another job.
func (t *tally) fail(err error) { t.err = cmp.Or(t.err, err) }

func (t *tally) bytes() (sum int64) {
	for _, total := range t.index.Jobs {
		sum += total.Bytes
	}
	return sum
}

func (t *tally) take(name string, counted jobCount) {
	t.counted[name] = true
	t.fail(counted.err)
	t.index.update(name, counted.files)
}

// count reads the named jobs in order. It returns how many of them are jobs, and the names that it had no time for.
func (t *tally) count(names []string, timeUp func() bool) (jobs int, rest []string) {
	for len(names) > 0 && !timeUp() {
		batch := names[:min(batchSize, len(names))]
		for i, counted := range t.dir.countAll(batch) {
			t.take(batch[i], counted)
			if counted.isJob {
				jobs++
			}
		}
		names = names[len(batch):]
	}
	return jobs, names
}

// countChanges reads the jobs that have a note.
func (t *tally) countChanges(timeUp func() bool) {
	_, rest := t.count(slices.Collect(maps.Keys(t.index.outdated)), timeUp)
	t.uncounted += len(rest)
}

// scanIsDue also allows for a time that a node with a wrong clock has left.
func (t *tally) scanIsDue() bool {
	return !t.index.Scan.Complete || time.Since(t.index.Scan.At).Abs() > scanInterval
}

// scan goes on with reading all the jobs, from where the last scan stopped.
func (t *tally) scan(timeUp func() bool) {
	names, err := t.dir.names()
	if err != nil {
		t.fail(err)
		return
	}
	highestFirst := func(a, b string) int { return compareNames(b, a) }
	for name := range t.index.Jobs {
		if _, isThere := slices.BinarySearchFunc(names, name, highestFirst); !isThere {
			t.take(name, jobCount{})
		}
	}
	state := &t.index.Scan
	if state.Next != "" {
		at, _ := slices.BinarySearchFunc(names, state.Next, highestFirst)
		names = names[at:]
	}

	// The index is made early, so that the jobs which end during a long scan leave their notes.
	first := min(len(names), 2*unindexedJobs)
	jobs, rest := t.count(names[:first], timeUp)
	t.indexIfWorthwhile(jobs, len(rest))
	moreJobs, rest := t.count(names[first-len(rest):], timeUp)
	t.indexIfWorthwhile(jobs+moreJobs, len(rest))

	t.index.scanChanged = true
	state.At = time.Now().UTC()
	state.Next = ""
	if len(rest) > 0 {
		state.Next = rest[0]
	}
	state.Complete = state.Complete || len(rest) == 0
	if !state.Complete {
		t.uncounted += len(rest)
	}
}

// indexIfWorthwhile makes an index for many jobs, or for a few on storage too slow to read them all.
func (t *tally) indexIfWorthwhile(jobs, unread int) {
	isWorthwhile := jobs > unindexedJobs || jobs > 0 && unread > 0
	if t.index.exists || !isWorthwhile {
		return
	}
	if err := t.index.create(); err != nil {
		t.fail(fmt.Errorf("cannot keep the count: %w", err))
	}
}

// unchecked lists the jobs that have raw traces by the index's word alone, largest first.
func (t *tally) unchecked() (names []string) {
	jobs := t.index.Jobs
	for name, total := range jobs {
		if total.Bytes > 0 && !t.counted[name] {
			names = append(names, name)
		}
	}
	slices.SortFunc(names, func(a, b string) int { return cmp.Compare(jobs[b].Bytes, jobs[a].Bytes) })
	return names
}

// forgetDeleted drops the jobs whose directories have gone. That is far quicker to see than what they hold.
func (t *tally) forgetDeleted(timeUp func() bool) {
	for _, name := range t.unchecked() {
		if timeUp() {
			return
		}
		if _, err := os.Lstat(filepath.Join(t.dir.path, name)); errors.Is(err, fs.ErrNotExist) {
			t.take(name, jobCount{})
		}
	}
}

// confirm keeps traces from being removed for the sake of jobs that the user has deleted by hand. It checks
// a sample of the index, and all of it if any of those has shrunk. It fails if there was no time for that.
func (t *tally) confirm(timeUp func() bool) bool {
	names := t.unchecked()
	if len(names) > 2*sampleSize {
		others := names[sampleSize:]
		rand.Shuffle(len(others), reflect.Swapper(others))
		names = names[:2*sampleSize]
	}
	before := map[string]int64{}
	for _, name := range names {
		before[name] = t.index.Jobs[name].Bytes
	}
	if _, rest := t.count(names, timeUp); len(rest) > 0 {
		return false
	}
	hasShrunk := func(name string) bool { return t.index.Jobs[name].Bytes < before[name] }
	if !slices.ContainsFunc(names, hasShrunk) {
		t.forgetDeleted(timeUp)
		return true
	}
	_, rest := t.count(t.unchecked(), timeUp)
	return len(rest) == 0
}
