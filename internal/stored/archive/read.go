package archive

import (
	"cmp"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"sync"

	"github.com/gpuwrap/gpuwrap/internal/stored/job"
)

// Contents is what some job directories hold.
type Contents struct {
	// Runs are in order of job, attempt, step and task.
	Runs      []Run
	Manifests []job.Manifest
	// Damaged lists the directories of runs whose record cannot be read.
	Damaged  []string
	Problems []error

	// added holds the directories, of jobs and of runs, that are not to be added again.
	added map[string]bool
	ends  endIndex
}

// IsArchive reports whether dir is a job's directory or a run's.
func IsArchive(dir string) bool {
	return exists(filepath.Join(dir, job.RunsDir)) || exists(filepath.Join(dir, job.RunFile))
}

// Add reads a job's directory or a run's. It takes the runs that keep selects, or all if keep is nil.
func (c *Contents) Add(dir string, keep func(*job.Run) bool) {
	c.addDir(dir, keep)
	c.sortRuns()
}

func (c *Contents) addDir(dir string, keep func(*job.Run) bool) {
	found := readDir(dir)
	c.addAllButRuns(dir, found)
	for _, runs := range found.runsByJob {
		runs = withoutCovered(runs)
		if keep != nil {
			runs = slices.DeleteFunc(runs, func(run Run) bool { return !keep(run.Run) })
		}
		c.addRuns(runs)
	}
}

// readEntry returns all the runs of one job, sorted into launches, and adds whatever else its directories hold.
func (c *Contents) readEntry(entry Entry, dirs dirCache) (runs []Run) {
	for _, dir := range entry.Dirs {
		found := dirs.read(dir)
		c.addAllButRuns(dir, found)
		runs = append(runs, found.runsByJob[entry.ID]...)
	}
	runs = withoutCovered(runs)
	numberLaunches(runs)
	return runs
}

func (c *Contents) addRuns(runs []Run) {
	for _, run := range runs {
		if c.isNew(filepath.Join(run.Dir, job.RunFile)) {
			c.Runs = append(c.Runs, run)
		}
	}
}

func (c *Contents) addAllButRuns(dir string, found *dirContents) {
	if !c.isNew(dir) {
		return
	}
	c.Damaged = append(c.Damaged, found.damaged...)
	c.Problems = append(c.Problems, found.problems...)
	for _, manifest := range found.manifests {
		c.Manifests = append(c.Manifests, manifest)
		c.ends.add(manifest)
	}
}

// isNew is true only the first time that it is given a path.
func (c *Contents) isNew(path string) bool {
	if c.added[path] {
		return false
	}
	if c.added == nil {
		c.added = map[string]bool{}
	}
	c.added[path] = true
	return true
}

func (c *Contents) sortRuns() {
	slices.SortFunc(c.Runs, func(a, b Run) int {
		return cmp.Or(
			compareIDs(a.ArrayJob, b.ArrayJob),
			compareIDs(a.ArrayTask, b.ArrayTask),
			compareIDs(a.Manifest.Job, b.Manifest.Job),
			cmp.Compare(a.Manifest.Attempt, b.Manifest.Attempt),
			compareIDs(a.Step, b.Step),
			cmp.Compare(a.Task, b.Task),
			a.StartedAt.Compare(b.StartedAt),
			cmp.Compare(a.Dir, b.Dir),
		)
	})
}

// compareIDs puts names first, and then numbers by their value.
func compareIDs(a, b string) int {
	if a == b {
		return 0
	}
	value := func(id string) int {
		if number, err := strconv.Atoi(id); err == nil {
			return number
		}
		return -1
	}
	return cmp.Or(cmp.Compare(value(a), value(b)), cmp.Compare(a, b))
}

// dirContents is what one directory holds. One that --output named may hold many jobs.
type dirContents struct {
	runsByJob map[string][]Run
	manifests []job.Manifest
	damaged   []string
	problems  []error
}

// dirCache holds the directories that were read ahead, and those that several jobs share, so that each is read once.
type dirCache map[string]*dirContents

func (cache dirCache) read(dir string) *dirContents {
	found, isCached := cache[dir]
	if !isCached {
		found = readDir(dir)
	}
	if len(found.runsByJob) > 1 {
		cache[dir] = found
	} else {
		delete(cache, dir)
	}
	return found
}

// readAhead reads the directories of some jobs all at once.
func (cache dirCache) readAhead(entries []Entry) {
	var readers sync.WaitGroup
	for _, entry := range entries {
		for _, dir := range entry.Dirs {
			if cache[dir] == nil {
				found := &dirContents{}
				cache[dir] = found
				readers.Go(func() { *found = *readDir(dir) })
			}
		}
	}
	readers.Wait()
}

// readDir reads a job's directory or a run's.
func readDir(dir string) *dirContents {
	found := &dirContents{runsByJob: map[string][]Run{}}
	if exists(filepath.Join(dir, job.RunFile)) {
		found.readRun(dir)
	} else {
		found.readRuns(filepath.Join(dir, job.RunsDir))
	}
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		if !isManifest(entry.Name()) {
			continue
		}
		manifest, err := ReadManifest(filepath.Join(dir, entry.Name()))
		if err != nil {
			found.problems = append(found.problems, err)
			continue
		}
		found.manifests = append(found.manifests, manifest)
	}
	return found
}

func (d *dirContents) readRuns(runsDir string) {
	entries, err := os.ReadDir(runsDir)
	if err != nil {
		d.problems = append(d.problems, err)
	}
	for _, entry := range entries {
		if entry.IsDir() {
			d.readRun(filepath.Join(runsDir, entry.Name()))
		}
	}
}

func (d *dirContents) readRun(dir string) {
	record, err := ReadRun(dir)
	switch {
	case errors.Is(err, fs.ErrNotExist) && !HasFiles(dir):
		// Its wrapper has only just begun.
	case err != nil:
		d.problems = append(d.problems, err)
		d.damaged = append(d.damaged, dir)
	default:
		id := record.JobID()
		d.runsByJob[id] = append(d.runsByJob[id], Run{Run: record, Dir: dir})
	}
}

func isManifest(name string) bool {
	matches, _ := filepath.Match(job.ManifestPattern, name)
	return matches
}
