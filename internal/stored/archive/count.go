package archive

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"

	"github.com/gpuwrap/gpuwrap/internal/base/safefile"
	"github.com/gpuwrap/gpuwrap/internal/base/text"
	"github.com/gpuwrap/gpuwrap/internal/stored/job"
)

// jobsDir is a directory with an entry for each job, such as ~/gpuwrap/CLUSTER.
type jobsDir struct {
	path string
	// nameGlob matches the entries that may be jobs. belowGlob is the rest of the template, if any.
	nameGlob, belowGlob string
	// isLink may mean that the user has moved the jobs, or that an unpacked archive points somewhere else.
	isLink bool
}

// jobsDirs lists them all: one for each cluster, with the default template.
func (l Layout) jobsDirs() (dirs []jobsDir) {
	marked := l.marked()
	at := strings.Index(marked, jobMark)
	if at < 0 {
		return nil
	}
	nameStart := strings.LastIndex(marked[:at], "/") + 1
	name, below, _ := strings.Cut(marked[nameStart:], "/")
	paths, _ := filepath.Glob(globFor(filepath.Clean(marked[:nameStart]), "*"))
	for _, path := range paths {
		dirs = append(dirs, jobsDir{path: path, nameGlob: globFor(name, "*"), belowGlob: globFor(below, "*"), isLink: !isPlainDir(path)})
	}
	return dirs
}

// isJobName accepts only a name directly in the directory, since names also come from the stored index.
func (d jobsDir) isJobName(name string) bool {
	matches, _ := filepath.Match(d.nameGlob, name)
	return matches && filepath.IsLocal(name) && name != "." && !strings.HasPrefix(name, indexPrefix)
}

// names lists the entries that may be jobs, highest job id first.
func (d jobsDir) names() ([]string, error) {
	dir, err := os.OpenFile(d.path, os.O_RDONLY|syscall.O_DIRECTORY, 0)
	if err != nil {
		return nil, unlessForeign(d.path, err)
	}
	defer dir.Close()
	names, err := dir.Readdirnames(-1)
	names = slices.DeleteFunc(names, func(name string) bool { return !d.isJobName(name) })
	slices.SortFunc(names, func(a, b string) int { return compareNames(b, a) })
	return names, err
}

// unlessForeign drops the error of reading what is not a directory of the user's.
func unlessForeign(path string, err error) error {
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR) || !safefile.IsOwn(path) {
		return nil
	}
	return err
}

// jobCount is what one entry of a jobsDir holds.
type jobCount struct {
	isJob bool
	// files count toward the quota. Those that are kept, or lie elsewhere, do not.
	files []Raw
	err   error
}

// count reads one entry.
func (d jobsDir) count(name string) (counted jobCount) {
	top := filepath.Join(d.path, name)
	// A link is not the user's own: a job that was moved elsewhere does not count.
	if !safefile.IsOwn(top) {
		return counted
	}
	// Behind a link, only a directory that is named after its job is taken for a part of the archive.
	belongs := func(record *job.Run) bool { return !d.isLink || strings.Contains(name, text.FileName(record.JobID())) }
	jobDirs := []string{top}
	if d.belowGlob != "" {
		jobDirs, _ = filepath.Glob(filepath.Join(quoteGlob(top), d.belowGlob))
	}
	for _, jobDir := range jobDirs {
		runsDir := filepath.Join(jobDir, job.RunsDir)
		if !isOwnPath(top, runsDir) {
			continue
		}
		counted.isJob = true
		for _, entry := range counted.list(runsDir) {
			if entry.IsDir() {
				counted.addRun(filepath.Join(runsDir, entry.Name()), belongs)
			}
		}
	}
	return counted
}

// isOwnPath reports whether each step from top down to path is the user's own, and no link.
func isOwnPath(top, path string) bool {
	for ; len(path) > len(top); path = filepath.Dir(path) {
		if !safefile.IsOwn(path) {
			return false
		}
	}
	return true
}

func (c *jobCount) list(dir string) []fs.DirEntry {
	entries, err := os.ReadDir(dir)
	if err != nil {
		c.err = errors.Join(c.err, unlessForeign(dir, err))
	}
	return entries
}

func (c *jobCount) addRun(dir string, belongs func(*job.Run) bool) {
	files := rawFilesAmong(c.list(dir), dir, dir)
	if len(files) == 0 || !safefile.IsOwn(dir) {
		return
	}
	// Only a record proves that the directory is gpuwrap's.
	record, err := ReadRun(dir)
	if err == nil && belongs(record) && !(Run{Run: record, Dir: dir}).isKept() {
		c.files = append(c.files, files...)
	}
}

// countedFiles reads every job, and lists the raw traces that count toward the quota, oldest first.
func (l Layout) countedFiles() (files []Raw, problems error) {
	for _, dir := range l.jobsDirs() {
		names, err := dir.names()
		problems = errors.Join(problems, err)
		for batch := range slices.Chunk(names, batchSize) {
			for _, counted := range dir.countAll(batch) {
				files = append(files, counted.files...)
				if counted.err != nil {
					problems = errors.Join(problems, counted.err)
				}
			}
		}
	}
	slices.SortStableFunc(files, compareAge)
	return files, problems
}

// batchSize is how many jobs are read at once. On network storage, most of the time goes on waiting.
const batchSize = 16

func (d jobsDir) countAll(names []string) []jobCount {
	counts := make([]jobCount, len(names))
	var readers sync.WaitGroup
	for i, name := range names {
		readers.Go(func() { counts[i] = d.count(name) })
	}
	readers.Wait()
	return counts
}
