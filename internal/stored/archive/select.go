package archive

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/gpuwrap/gpuwrap/internal/base/text"
	"github.com/gpuwrap/gpuwrap/internal/system/slurm"
)

// Selection is what the arguments of a command such as "report" name.
type Selection struct {
	Contents
	// Files are loose trace files, in the order given.
	Files []string
	// FileArguments are the arguments that led to them.
	FileArguments []string
	// Skipped is what else the directories of those held.
	Skipped []Skipped
	// Unrecorded are the elements that its arrays lack, and Unnamed counts those whose index is not known. See AddUnrecorded.
	Unrecorded []Unrecorded
	Unnamed    int
	// Widened are the arguments that brought in more than they name, as 123.extern does.
	Widened []string

	// arrays are those that were named whole, or by a list of their elements.
	arrays  []slurm.JobName
	bundles []bundle
}

// Select resolves job ids, names of runs, labels, archives and trace files. With no argument
// it takes the user's latest job. If several clusters have a job with the same id, it takes the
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
		found, _ := traceFilesIn(dir, false)
		s.Files = append(s.Files, found.files...)
	}
	s.sortRuns()
	NameLaunches(s.Runs)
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
	labels  labelSearch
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
	s.addRuns(s.readEntry(entries[0], s.dirs))
	return nil
}

func (s *selector) addArg(arg string) error {
	info, err := os.Stat(arg)
	isDir := err == nil && info.IsDir()
	isFile := err == nil && !isDir
	id, step, isJob := ParseJob(arg)
	switch {
	case isFile:
		return s.addFiles(arg, listing{files: []string{arg}}, nil)
	case isDir && IsArchive(arg):
		dir, _ := filepath.Abs(arg)
		defer s.markAsNamedByPath(len(s.Runs))
		s.addDir(dir, nil)
		return nil
	case isJob:
		return s.addJob(arg, id, step)
	case isDir:
		found, err := traceFilesIn(arg, false)
		return s.addFiles(arg, found, err)
	case errors.Is(err, fs.ErrPermission):
		return err
	}
	if _, cutShort := slurm.ParseJobName(arg); !errors.Is(cutShort, slurm.ErrNoJobName) {
		return s.addLabel(arg, recentJobs, func() error { return cutShort })
	}
	return s.addByName(arg)
}

func (s *selector) markAsNamedByPath(firstRun int) {
	for i := firstRun; i < len(s.Runs); i++ {
		s.Runs[i].WasNamedByPath = true
	}
}

// addFiles adds the files that an argument leads to. A run is often labelled after its program or its directory
// of results, so a recent label comes first if nothing there looks like a trace. A slash makes sure of the path.
func (s *selector) addFiles(arg string, found listing, problem error) error {
	add := func() error {
		s.Files = append(s.Files, found.files...)
		if problem == nil {
			s.FileArguments = append(s.FileArguments, arg)
			s.Skipped = append(s.Skipped, found.skipped...)
		}
		return problem
	}
	if strings.Contains(arg, "/") || slices.ContainsFunc(found.files, mayBeATrace) {
		return add()
	}
	return s.addLabel(arg, recentJobs, add)
}

// addByName takes JOB:NAME, ARCHIVE:NAME, :LABEL or LABEL.
func (s *selector) addByName(arg string) error {
	unknown := func() error {
		return fmt.Errorf("%s is neither a file nor a job id, and no run has that label%s", text.Printable(arg), s.labels.hint(arg))
	}
	owner, name := cutRunName(arg)
	id, step, isJob := ParseJob(owner)
	switch {
	case name != "" && owner == "":
		return s.addLabel(name, allJobs, unknown)
	case name != "" && isJob && step == "":
		entries, jobName := s.findJob(id)
		before := len(s.Runs)
		err := s.addNamedRun(arg, id, entries, jobName, name)
		s.noteIfWidened(arg, jobName, s.Runs[before:])
		return err
	case name != "" && IsArchive(owner):
		defer s.markAsNamedByPath(len(s.Runs))
		return s.addNamedRun(arg, owner, entriesIn(owner), slurm.JobName{}, name)
	case mayBeATrace(arg):
		return s.addLabel(arg, recentJobs, unknown)
	}
	return s.addLabel(arg, allJobs, unknown)
}

// cutRunName splits JOB:NAME. A list of elements, as in 123_[1-9:2], may have a colon of its own.
func cutRunName(arg string) (owner, name string) {
	owner, name, found := strings.Cut(arg, "]:")
	if _, _, isJob := ParseJob(owner + "]"); found && isJob {
		return owner + "]", name
	}
	owner, name, _ = strings.Cut(arg, ":")
	return owner, name
}

// addJob adds a job, or the elements of an array, and only one step unless step is empty.
func (s *selector) addJob(arg, id, step string) error {
	entries, name := s.findJob(id)
	if len(entries) == 0 {
		return s.addLabelInstead(arg, id)
	}
	name.Step = step
	isArray := name.IsList() || name.Elements == "" && strings.HasPrefix(entries[0].ID, id+"_")
	if isArray && step == "" {
		s.arrays = append(s.arrays, name)
	}
	before := len(s.Runs)
	others, _ := s.addEntries(entries, func(runs []Run) ([]Run, error) { return inStep(inComponent(runs, name), name), nil })
	s.noteIfWidened(arg, name, s.Runs[before:])
	switch {
	case len(others) == 0:
		return nil
	case step == "" || name.IsExtern():
		return fmt.Errorf("no task of job %s is known to have run under gpuwrap; of job %s, these did: %s", id, name.Number, listLaunches(others))
	}
	return fmt.Errorf("step %s of job %s did not run under gpuwrap; these did: %s", step, id, listLaunches(others))
}

// addNamedRun adds the launch that a name selects in each of the entries. owner is what the user called those.
func (s *selector) addNamedRun(arg, owner string, entries []Entry, jobName slurm.JobName, name string) error {
	if len(entries) == 0 {
		return s.addLabelInstead(arg, owner)
	}
	others, err := s.addEntries(entries, func(runs []Run) ([]Run, error) { return withName(inComponent(runs, jobName), name) })
	if err == nil && len(others) > 0 {
		return fmt.Errorf("job %s has no run %s; it has %s", text.Printable(owner), quoteLabel(name), listLaunches(others))
	}
	return err
}

// addLabelInstead is for an argument that looks like a job and is none. It may be a label such as 128 or 0.01.
func (s *selector) addLabelInstead(arg, id string) error {
	return s.addLabel(arg, recentJobs, func() error {
		return fmt.Errorf(`job %s is not in %s; "gpuwrap ls" lists the jobs that ran under gpuwrap`, id, s.layout.fill("*", "*"))
	})
}

// addEntries adds the runs that pick chooses from each job. If it chooses none at all, they are all returned.
func (s *selector) addEntries(entries []Entry, pick func([]Run) ([]Run, error)) (others []Run, err error) {
	anyPicked := false
	for batch := range slices.Chunk(entries, batchSize) {
		s.dirs.readAhead(batch)
		for _, entry := range batch {
			runs := s.readEntry(entry, s.dirs)
			picked, ambiguity := pick(runs)
			s.addRuns(picked)
			err = cmp.Or(err, ambiguity)
			anyPicked = anyPicked || len(picked) > 0
			if !anyPicked {
				others = append(others, runs...)
			}
		}
	}
	if anyPicked {
		return nil, err
	}
	return others, err
}
