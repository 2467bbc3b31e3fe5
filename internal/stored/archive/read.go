package archive

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"

	"github.com/gpuwrap/gpuwrap/internal/base/safefile"
	"github.com/gpuwrap/gpuwrap/internal/stored/job"
)

// Run is a run's record and the directory that it was found in.
type Run struct {
	*job.Run
	Dir string
}

// Contents is what some job directories hold.
type Contents struct {
	Runs      []Run
	Manifests []job.Manifest
	// Damaged lists the directories of runs whose record cannot be read.
	Damaged  []string
	Problems []error
}

// IsArchive reports whether dir is a job's directory or a run's.
func IsArchive(dir string) bool {
	for _, name := range []string{job.RunsDir, job.RunFile} {
		if _, err := os.Lstat(filepath.Join(dir, name)); err == nil {
			return true
		}
	}
	return false
}

// Add reads the runs that keep selects from a job's directory or a run's.
func (c *Contents) Add(dir string, keep func(*job.Run) bool) {
	runDirs := []string{dir}
	if _, err := os.Lstat(filepath.Join(dir, job.RunFile)); err != nil {
		entries, err := os.ReadDir(filepath.Join(dir, job.RunsDir))
		if err != nil {
			c.Problems = append(c.Problems, err)
		}
		runDirs = nil
		for _, entry := range entries {
			if entry.IsDir() {
				runDirs = append(runDirs, filepath.Join(dir, job.RunsDir, entry.Name()))
			}
		}
	}
	known := map[string]bool{}
	for _, run := range c.Runs {
		known[run.Dir] = true
	}
	for _, runDir := range runDirs {
		run, err := ReadRun(runDir)
		switch {
		case errors.Is(err, fs.ErrNotExist) && !HasFiles(runDir), known[runDir]:
			// Its wrapper has only just begun, or it was named twice.
		case err != nil:
			c.Problems, c.Damaged = append(c.Problems, err), append(c.Damaged, runDir)
		case keep == nil || keep(run):
			c.Runs = append(c.Runs, Run{run, runDir})
		}
	}
	manifests, _ := filepath.Glob(filepath.Join(quoteGlob(dir), job.ManifestPattern))
	for _, path := range manifests {
		if manifest, err := ReadManifest(path); err != nil {
			c.Problems = append(c.Problems, err)
		} else {
			c.Manifests = append(c.Manifests, manifest)
		}
	}
	slices.SortFunc(c.Runs, func(a, b Run) int {
		return cmp.Or(
			natural(a.ArrayJob, b.ArrayJob), natural(a.ArrayTask, b.ArrayTask), natural(a.Manifest.Job, b.Manifest.Job),
			cmp.Compare(a.Manifest.Attempt, b.Manifest.Attempt), natural(a.Step, b.Step),
			cmp.Compare(a.Task, b.Task), a.StartedAt.Compare(b.StartedAt),
		)
	})
}

// natural orders numbers by value, after names.
func natural(a, b string) int {
	value := func(s string) int {
		if n, err := strconv.Atoi(s); err == nil {
			return n
		}
		return -1
	}
	return cmp.Or(cmp.Compare(value(a), value(b)), cmp.Compare(a, b))
}

// AddEntry reads one job, and only one of its steps unless step is empty.
func (c *Contents) AddEntry(entry Entry, step string) {
	for _, dir := range entry.Dirs {
		// A directory named by --output may hold several jobs.
		c.Add(dir, func(run *job.Run) bool { return run.JobID() == entry.ID && (step == "" || run.Step == step) })
	}
}

// Describe names a run for a message.
func (r Run) Describe() string {
	return fmt.Sprintf("job %s, step %s, task %d", r.JobID(), r.Step, r.Task)
}

// ReadRun reads the record in a run's directory.
func ReadRun(dir string) (*job.Run, error) {
	var run job.Run
	if err := safefile.ReadJSON(filepath.Join(dir, job.RunFile), job.Format, &run); err != nil {
		return nil, err
	}
	return &run, nil
}

// ReadManifest reads a manifest of any released format.
func ReadManifest(path string) (job.Manifest, error) {
	var manifest job.Manifest
	err := safefile.ReadJSON(path, job.Format, &manifest)
	return manifest, err
}
