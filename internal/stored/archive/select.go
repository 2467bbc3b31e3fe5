package archive

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/gpuwrap/gpuwrap/internal/stored/job"
)

// Selection is what the arguments of a command such as "report" name.
type Selection struct {
	Contents
	// Files are loose trace files, in the order given.
	Files []string
}

// Select resolves job ids, archives and trace files. With no argument it takes
// the user's latest job. If several clusters have a job with the same id, it takes the
// one on the given cluster, and failing that the latest.
func (l Layout) Select(args []string, cluster string) Selection {
	s := selector{layout: l, cluster: cluster, dirs: dirCache{}}
	if len(args) == 0 {
		s.note(s.addLatest())
	}
	for _, arg := range args {
		s.note(s.addArg(arg))
	}
	// A run whose record is damaged may still have whole traces.
	for _, dir := range s.Damaged {
		files, _ := traceFilesIn(dir)
		s.Files = append(s.Files, files...)
	}
	s.sortRuns()
	l.confirmRawDirs(s.Runs)
	return s.Selection
}

// OnlyRuns returns the selected runs, and fails unless every argument named a job that could be read.
func (s Selection) OnlyRuns() ([]Run, error) {
	problems := slices.Clone(s.Problems)
	for _, path := range s.Files {
		problems = append(problems, fmt.Errorf("%s is not a job or its archive", path))
	}
	if len(problems) > 0 {
		return nil, errors.Join(problems...)
	}
	return s.Runs, nil
}

// selector builds a Selection.
type selector struct {
	Selection
	layout  Layout
	cluster string
	dirs    dirCache
}

func (s *selector) note(problem error) {
	if problem != nil {
		s.Problems = append(s.Problems, problem)
	}
}

func (s *selector) addLatest() error {
	entries := s.layout.Entries()
	if len(entries) == 0 {
		return fmt.Errorf("no jobs yet in %s; run one with: gpuwrap -- COMMAND", s.layout.fill("*", "*"))
	}
	s.addEntry(entries[0], "", s.dirs)
	return nil
}

func (s *selector) addArg(arg string) error {
	info, err := os.Stat(arg)
	isDir := err == nil && info.IsDir()
	isFile := err == nil && !isDir
	id, step, isJob := ParseJob(arg)
	switch {
	case isFile:
		s.Files = append(s.Files, arg)
		return nil
	case isDir && IsArchive(arg):
		dir, _ := filepath.Abs(arg)
		s.addDir(dir, nil)
		return nil
	case isJob:
		return s.addJob(id, step)
	case isDir:
		files, err := traceFilesIn(arg)
		s.Files = append(s.Files, files...)
		return err
	case errors.Is(err, fs.ErrNotExist):
		return fmt.Errorf("%s is neither a file nor a job id", arg)
	}
	return err
}

// addJob adds a job, or all the elements of an array.
func (s *selector) addJob(id, step string) error {
	patterns := []string{quoteGlob(id)}
	if isNumber(id) {
		patterns = append(patterns, id+"_*")
	}
	matches := s.layout.entriesMatching(patterns...)
	if len(matches) == 0 {
		matches = s.elementWithOwnID(id)
	}
	if len(matches) == 0 {
		return fmt.Errorf(`job %s is not in %s; "gpuwrap ls" lists the jobs that ran under gpuwrap`, id, s.layout.fill("*", "*"))
	}
	cluster := s.cluster
	if !slices.ContainsFunc(matches, func(e Entry) bool { return e.Cluster == cluster }) {
		cluster = matches[0].Cluster
	}
	matches = slices.DeleteFunc(matches, func(e Entry) bool { return e.Cluster != cluster })
	var runs int
	for batch := range slices.Chunk(matches, batchSize) {
		s.dirs.readAhead(batch)
		for _, entry := range batch {
			runs += s.addEntry(entry, step, s.dirs)
		}
	}
	if runs == 0 && step != "" {
		return fmt.Errorf("step %s of job %s did not run under gpuwrap", step, id)
	}
	return nil
}

// elementWithOwnID finds an array element by the plain job id that Slurm also gives it.
func (s *selector) elementWithOwnID(id string) []Entry {
	if !isNumber(id) {
		return nil
	}
	for _, entry := range s.layout.entriesMatching("*_*") {
		runs := s.dirs.read(entry.Dirs[0]).runsByJob[entry.ID]
		if len(runs) > 0 && runs[0].Manifest.Job == id {
			return []Entry{entry}
		}
	}
	return nil
}

// ParseJob splits 123, 123_4, 123.2 and the ids of local runs.
func ParseJob(arg string) (id, step string, ok bool) {
	if strings.HasPrefix(arg, job.LocalCluster+"-") {
		return arg, "", !strings.ContainsAny(arg, "/.")
	}
	id, step, hasStep := strings.Cut(arg, ".")
	array, element, inArray := strings.Cut(id, "_")
	validID := isNumber(array) && (!inArray || isNumber(element))
	validStep := isNumber(step) || slices.Contains([]string{"batch", "interactive", "shell"}, step)
	return id, step, validID && (!hasStep || validStep)
}

func isNumber(s string) bool { return s != "" && strings.Trim(s, "0123456789") == "" }

// NamesAStep reports whether an argument is of the form 123.2.
func NamesAStep(arg string) bool {
	_, step, isJob := ParseJob(arg)
	return isJob && step != ""
}
