package archive

import (
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/gpuwrap/gpuwrap/internal/stored/job"
	"github.com/gpuwrap/gpuwrap/internal/system/slurm"
)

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

func inStep(runs []Run, name slurm.JobName) []Run {
	own := keepRuns(runs, func(run Run) bool { return run.IsInStep(name.Step) })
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

// noteIfWidened takes the runs that an argument has selected.
func (s *selector) noteIfWidened(arg string, name slurm.JobName, runs []Run) {
	_, step, _ := strings.Cut(arg, ".")
	_, stepComponent, _ := strings.Cut(step, "+")
	isUnnamed := func(run Run) bool {
		component := strconv.Itoa(run.Component)
		return name.Step != "" && !run.IsInStep(name.Step) ||
			name.Component != "" && component != name.Component ||
			name.Step != "" && stepComponent != "" && component != stepComponent
	}
	if slices.ContainsFunc(runs, isUnnamed) {
		s.Widened = append(s.Widened, arg)
	}
}
