package archive

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/stored/job"
)

// Launch is what users call a run: the tasks that one command started together, under one label.
// A job has several if its script or shell calls gpuwrap more than once, or if it was requeued.
type Launch struct {
	// Name selects it on a command line: 123 for a job's only launch, 123.2 for a step's only one, and else 123:4.
	Name  string
	Label string
	// Ordinal counts from 1, in order of start. Of is how many launches its job has.
	Ordinal, Of int
	// Group is the same for the launches whose tasks may wait for each other, which those that follow each other never do.
	Group string

	// first is its earliest run, and end is when its last one ended.
	first *job.Run
	end   time.Time
	// round is that of its first run.
	round int
}

// Name is what selects the run's launch on a command line.
func (r Run) Name() string {
	if r.Launch == nil {
		return r.JobID()
	}
	return r.Launch.Name
}

// NameLaunches gives a Launch to each run that has none. Such runs need not be all of their job's,
// so they are named by their invocation, which means the same whatever is left out.
func NameLaunches(runs []Run) {
	byJob := map[string][]*Run{}
	for i := range runs {
		if run := &runs[i]; run.Launch == nil {
			byJob[run.JobID()] = append(byJob[run.JobID()], run)
		}
	}
	for _, ofJob := range byJob {
		nameLaunches(sortIntoLaunches(ofJob), func(l *Launch) string { return l.first.Invocation })
	}
}

// numberLaunches gives a Launch to each run, given all the runs of one job.
func numberLaunches(runs []Run) {
	ofJob := make([]*Run, len(runs))
	for i := range runs {
		ofJob[i] = &runs[i]
	}
	nameLaunches(sortIntoLaunches(ofJob), func(l *Launch) string { return strconv.Itoa(l.Ordinal) })
}

// sortIntoLaunches takes the nth run of each task of a step as one launch. It returns the launches in order of start.
func sortIntoLaunches(runs []*Run) (launches []*Launch) {
	type place struct {
		attempt     int
		step, label string
		// number is a task, or in byRepeat how many runs with the label came before in that task.
		number int
	}
	runsOfTask := map[place]int{}
	rounds := map[place]round{}
	byRepeat := map[place]*Launch{}
	slices.SortStableFunc(runs, func(a, b *Run) int { return cmp.Or(a.StartedAt.Compare(b.StartedAt), cmp.Compare(a.Dir, b.Dir)) })
	for _, run := range runs {
		end := run.StartedAt.Add(run.Elapsed())
		task := place{attempt: run.Manifest.Attempt, step: run.Step, number: run.Task}
		rounds[task] = rounds[task].with(run.StartedAt, end)
		labelled := task
		labelled.label = run.Label
		key := labelled
		key.number = runsOfTask[labelled]
		runsOfTask[labelled]++
		if byRepeat[key] == nil {
			byRepeat[key] = &Launch{Label: run.Label, Ordinal: len(launches) + 1, first: run.Run, round: rounds[task].number}
			launches = append(launches, byRepeat[key])
		}
		run.Launch = byRepeat[key]
		if end.After(run.Launch.end) {
			run.Launch.end = end
		}
	}
	groupLaunches(launches)
	return launches
}

// round is those runs of one task that all ran at some moment.
type round struct {
	number   int
	firstEnd time.Time
}

// with returns the round that the task's next run is in.
func (r round) with(start, end time.Time) round {
	if !start.Before(r.firstEnd) {
		return round{r.number + 1, end}
	}
	if end.Before(r.firstEnd) {
		r.firstEnd = end
	}
	return r
}

// groupLaunches joins the launches of one step that overlap in time, since they may be ranks: an unknown launcher starts
// a wrapper for each as if it were the only task, and the tasks of an srun may each have a label of their own.
func groupLaunches(launches []*Launch) {
	type kin struct {
		attempt, round       int
		step, label, program string
	}
	// earliestEnding holds the member of each kin's latest group that ended first.
	earliestEnding := map[kin]*Launch{}
	for _, launch := range launches {
		first := launch.first
		key := kin{attempt: first.Manifest.Attempt, step: first.Step, label: launch.Label, program: first.Program}
		if first.Tasks > 1 {
			key = kin{attempt: key.attempt, step: key.step, round: launch.round}
		}
		member := earliestEnding[key]
		overlaps := member != nil && first.StartedAt.Before(member.end)
		launch.Group = first.JobID() + " " + strconv.Itoa(launch.Ordinal)
		if overlaps {
			launch.Group = member.Group
		}
		if !overlaps || launch.end.Before(member.end) {
			earliestEnding[key] = launch
		}
	}
}

// nameLaunches gives each launch of one job its shortest name. suffix tells it from the others where its step does not.
func nameLaunches(launches []*Launch, suffix func(*Launch) string) {
	inStep := map[string]int{}
	for _, launch := range launches {
		inStep[launch.first.Step]++
	}
	for _, launch := range launches {
		step := launch.first.Step
		launch.Of = len(launches)
		launch.Name = launch.first.JobID()
		switch {
		case len(launches) == 1:
		case isNumber(step) && inStep[step] == 1:
			launch.Name += "." + step
		default:
			launch.Name += ":" + suffix(launch)
		}
	}
}

// maxRecordsForAName bounds what a wrapper reads as it ends.
const maxRecordsForAName = 256

// NameInJob returns the argument that selects a run which has been archived: its job's id, unless the job has other launches.
// If more are likely to follow, even the first gets a name of its own. Only the command that srun has started has its step to itself.
func (l Layout) NameInJob(run Run, moreMayFollow, isStepsCommand bool) string {
	entry := Entry{ID: run.JobID(), Dirs: []string{run.JobDir()}}
	if run.Manifest.Cluster == job.LocalCluster || run.JobDir() == "" {
		return entry.ID
	}
	if dir, err := l.Dir(run.Manifest.Cluster, entry.ID); err == nil && dir != run.JobDir() {
		entry.Dirs = append(entry.Dirs, dir)
	}
	entry.Dirs = append(entry.Dirs, l.outputsOf(run.Manifest.Cluster, entry.ID)...)
	entry.Dirs = slices.Compact(slices.Sorted(slices.Values(entry.Dirs)))

	// The names of the directories answer the usual cases, which saves reading the records of thousands of tasks.
	ofAttempt := fmt.Sprintf("attempt%d-step%s-task", run.Manifest.Attempt, run.Step)
	names := runNames(entry.Dirs)
	inStep := countContaining(names, "-step"+run.Step+"-task")
	ownsStep := inStep == countContaining(names, ofAttempt) && countContaining(names, ofAttempt+strconv.Itoa(run.Task)+"-") == 1
	isAlone := ownsStep && inStep == len(names)
	switch {
	case isAlone && !moreMayFollow:
		return entry.ID
	case ownsStep && isNumber(run.Step) && isStepsCommand:
		return entry.ID + "." + run.Step
	case isAlone:
		return entry.ID + ":1"
	case len(names) <= maxRecordsForAName:
		for _, other := range new(Contents).readEntry(entry, dirCache{}) {
			if other.DirName() == run.DirName() {
				return entry.ID + ":" + strconv.Itoa(other.Launch.Ordinal)
			}
		}
	}
	return entry.ID + ":" + run.Invocation
}

func runNames(jobDirs []string) (names []string) {
	for _, dir := range jobDirs {
		entries, _ := os.ReadDir(filepath.Join(dir, job.RunsDir))
		for _, entry := range entries {
			names = append(names, entry.Name())
		}
	}
	return names
}

func countContaining(names []string, part string) (count int) {
	for _, name := range names {
		if strings.Contains(name, part) {
			count++
		}
	}
	return count
}
