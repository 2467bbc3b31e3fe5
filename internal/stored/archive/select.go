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
	"strings"

	"github.com/gpuwrap/gpuwrap/internal/base/text"
	"github.com/gpuwrap/gpuwrap/internal/stored/job"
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
		entries, _ := s.findJob(id)
		return s.addNamedRun(arg, id, entries, name)
	case name != "" && IsArchive(owner):
		defer s.markAsNamedByPath(len(s.Runs))
		return s.addNamedRun(arg, owner, entriesIn(owner), name)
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
	others, _ := s.addEntries(entries, func(runs []Run) ([]Run, error) { return inStep(inComponent(runs, name), name), nil })
	switch {
	case len(others) == 0:
		return nil
	case step == "" || name.IsExtern():
		return fmt.Errorf("no task of job %s is known to have run under gpuwrap; of job %s, these did: %s", id, name.Number, listLaunches(others))
	}
	return fmt.Errorf("step %s of job %s did not run under gpuwrap; these did: %s", step, id, listLaunches(others))
}

func inStep(runs []Run, name slurm.JobName) []Run {
	own := keepRuns(runs, func(run Run) bool { return run.Step == name.Step })
	if name.Step == "" || name.IsExtern() && len(own) == 0 {
		return runs
	}
	return own
}

// inComponent keeps the steps that have a task in the component, if one is named. A step that spans
// several is one program, and is kept whole.
func inComponent(runs []Run, name slurm.JobName) []Run {
	if name.Component == "" {
		return runs
	}
	type step struct {
		attempt int
		name    string
	}
	steps := map[step]bool{}
	for _, run := range runs {
		if strconv.Itoa(run.Component) == name.Component {
			steps[step{run.Manifest.Attempt, run.Step}] = true
		}
	}
	return keepRuns(runs, func(run Run) bool { return steps[step{run.Manifest.Attempt, run.Step}] })
}

// addNamedRun adds the launch that a name selects in each of the entries. owner is what the user called those.
func (s *selector) addNamedRun(arg, owner string, entries []Entry, name string) error {
	if len(entries) == 0 {
		return s.addLabelInstead(arg, owner)
	}
	others, err := s.addEntries(entries, func(runs []Run) ([]Run, error) { return withName(runs, name) })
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

// findJob finds a job, or the elements of an array. name is what id comes down to.
func (s *selector) findJob(id string) (entries []Entry, name slurm.JobName) {
	name, err := slurm.ParseJobName(id)
	switch {
	case err != nil || isNumber(name.Elements):
		return s.onOneCluster(s.layout.entriesMatching(quoteGlob(id))), name
	case name.IsList():
		elements := s.layout.entriesMatching(name.Number + "_*")
		return s.onOneCluster(slices.DeleteFunc(elements, func(e Entry) bool { return !name.Covers(e.ID) })), name
	case name.Component != "":
		return s.onOneCluster(s.layout.entriesMatching(name.Number)), name
	}
	entries = s.onOneCluster(s.layout.entriesMatching(id, id+"_*"))
	if len(entries) == 0 {
		entries = s.elementWithOwnID(id)
	}
	if len(entries) == 0 {
		return s.componentWithOwnID(name)
	}
	return entries, name
}

// componentWithOwnID finds a heterogeneous job by the plain id that Slurm also gives each later component.
func (s *selector) componentWithOwnID(name slurm.JobName) ([]Entry, slurm.JobName) {
	own, _ := strconv.Atoi(name.Number)
	// Each pattern lists a directory, so there is one for a hundred ids.
	patterns := []string{"?", "??"}
	for hundreds := max((own-slurm.MaxComponents)/100, 1); hundreds <= own/100; hundreds++ {
		patterns = append(patterns, strconv.Itoa(hundreds)+"??")
	}
	for _, entry := range s.layout.entriesMatching(patterns...) {
		component := slurm.ComponentOf(entry.ID, name.Number)
		isInIt := func(run Run) bool { return run.Component == component }
		if component > 0 && slices.ContainsFunc(s.dirs.read(entry.Dirs[0]).runsByJob[entry.ID], isInIt) {
			return []Entry{entry}, slurm.JobName{Number: entry.ID, Component: strconv.Itoa(component)}
		}
	}
	return nil, name
}

// onOneCluster prefers the caller's cluster, and then the latest.
func (s *selector) onOneCluster(matches []Entry) []Entry {
	if len(matches) == 0 {
		return nil
	}
	cluster := s.cluster
	if !slices.ContainsFunc(matches, func(e Entry) bool { return e.Cluster == cluster }) {
		cluster = matches[0].Cluster
	}
	return slices.DeleteFunc(matches, func(e Entry) bool { return e.Cluster != cluster })
}

// entriesIn lists the jobs that have runs in a directory.
func entriesIn(dir string) (entries []Entry) {
	dir, _ = filepath.Abs(dir)
	for id := range readDir(dir).runsByJob {
		entries = append(entries, Entry{ID: id, Dirs: []string{dir}})
	}
	return entries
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

// ParseJob splits the step off any of Slurm's names for a job, and takes the ids of local runs.
func ParseJob(arg string) (id, step string, ok bool) {
	if strings.HasPrefix(arg, job.LocalCluster+"-") {
		return arg, "", !strings.ContainsAny(arg, "/.")
	}
	name, err := slurm.ParseJobName(arg)
	return name.ID(), name.Step, err == nil
}

func isNumber(s string) bool { return s != "" && strings.Trim(s, "0123456789") == "" }

// NamesAStep reports whether an argument is of the form 123.2.
func NamesAStep(arg string) bool {
	_, step, isJob := ParseJob(arg)
	return isJob && step != ""
}
