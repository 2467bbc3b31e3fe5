package live

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/gpuwrap/gpuwrap/internal/base/text"
	"github.com/gpuwrap/gpuwrap/internal/base/units"
	"github.com/gpuwrap/gpuwrap/internal/stored/archive"
	"github.com/gpuwrap/gpuwrap/internal/stored/job"
	"github.com/gpuwrap/gpuwrap/internal/system/slurm"
	"github.com/gpuwrap/gpuwrap/internal/task/peers"
)

// recentJobs is how far back a running job is looked for, when none is named.
const recentJobs = 20

// target is the one job that an argument comes down to.
type target struct {
	// id is the name that users know it by, and arg is what selects it in the archive.
	id, arg string
	// cluster is "" unless the archive has the job.
	cluster string
	// step is "" for all of them.
	step string
	// only, unless nil, holds the invocations that were asked for.
	only map[string]bool
	// isPath means that it may be a copy of a job from anywhere, whose id means nothing here.
	isPath bool
	// notFound is why the archive has nothing of it, which is no fault in a job that has not begun.
	notFound error
	notes    []string
}

// resolve reads the archive, and picks one job if arg names several, as an array's id does.
func resolve(layout archive.Layout, cluster, arg string, preferRunning bool) (target, archive.Selection) {
	if arg == "" && preferRunning {
		arg = latestRunning(layout)
	}
	var args []string
	if arg != "" {
		args = []string{arg}
	}
	selection := layout.Select(args, cluster)
	t := target{arg: arg, isPath: strings.Contains(arg, "/") || arg != "" && archive.IsArchive(arg)}
	if !t.isPath {
		t.id, t.step = oneJobOf(arg)
	}
	name, _ := slurm.ParseJobName(arg)
	if len(selection.Runs) == 0 {
		if name.IsList() {
			t.arg = peers.StepName(t.id, t.step)
			t.notes = append(t.notes, fmt.Sprintf("No element of %s has a record; this is the first.", text.ShellWord(arg)))
		}
		// The wrappers go by the whole job's id, and the other components' would answer.
		if name.Component != "" {
			t.only = map[string]bool{}
		}
		_, err := selection.OnlyRuns()
		t.notFound = cmp.Or(err, errors.New("no run has been recorded there yet"))
		return t, selection
	}
	// A label may look like an id.
	first := selection.Runs[0]
	isID := t.id != "" && slices.Contains([]string{first.JobID(), first.ArrayJob, first.Manifest.Job}, t.id)
	// A component is kept to the runs that it has now.
	isID = isID && name.Component == "" || name.IsList()
	_, err := os.Stat(filepath.Join(arg, job.RunsDir))
	isJobDir := t.isPath && err == nil
	if arg != "" && !isID && !isJobDir {
		t.keepTo(selection.Runs)
	}
	t.pickJob(&selection)
	if len(selection.Problems) > 0 {
		t.notes = append(t.notes, fmt.Sprintf("%s could not be read: %v", units.Plural(len(selection.Problems), "file"), selection.Problems[0]))
	}
	return t, selection
}

// oneJobOf returns the id that the wrappers of a job go by, or "". For a list of elements, that is the first one's.
func oneJobOf(arg string) (id, step string) {
	name, err := slurm.ParseJobName(arg)
	if err != nil {
		if id, _, isLocal := archive.ParseJob(arg); isLocal {
			return id, ""
		}
		return "", ""
	}
	if !name.IsExtern() {
		step = name.Step
	}
	for index := range name.Indexes() {
		return fmt.Sprint(name.Number, "_", index), step
	}
	return name.Number, step
}

// keepTo is for an argument that names runs, such as a label or a run's directory.
func (t *target) keepTo(runs []archive.Run) {
	t.step = ""
	t.only = map[string]bool{}
	for _, run := range runs {
		t.only[run.Invocation] = true
	}
}

// pickJob takes the job that began last, among those that run if any does.
func (t *target) pickJob(selection *archive.Selection) {
	runs := slices.DeleteFunc(slices.Clone(selection.Runs), func(run archive.Run) bool { return selection.State(run) != archive.Running })
	if len(runs) == 0 {
		runs = selection.Runs
	}
	latest := slices.MaxFunc(runs, func(a, b archive.Run) int { return a.StartedAt.Compare(b.StartedAt) })
	t.id = latest.JobID()
	t.cluster = latest.Manifest.Cluster
	jobs := map[string]bool{}
	for _, run := range selection.Runs {
		jobs[run.JobID()] = true
	}
	if len(jobs) > 1 {
		t.notes = append(t.notes, fmt.Sprintf("%s has %s; this is %s, and each of the others goes by its own id.",
			text.ShellWord(t.arg), units.Plural(len(jobs), "job"), t.id))
	}
	switch {
	case t.isPath || t.only != nil:
	case t.step == "":
		t.arg = t.id
	default:
		t.arg = t.id + "." + t.step
	}
}

// latestRunning returns the id of the latest job that runs, or "".
func latestRunning(layout archive.Layout) string {
	jobs, _ := layout.Latest(recentJobs)
	for contents := range jobs {
		for _, run := range contents.Runs {
			if contents.State(run) == archive.Running {
				return run.JobID()
			}
		}
	}
	return ""
}

// includes reports whether a task is among those that were asked for.
func (t *target) includes(task *Task) bool {
	return (t.step == "" || task.Step == t.step || task.SlurmStep == t.step) && (t.only == nil || t.only[task.Invocation])
}

// isWholeJob is false if a step or a run was asked for, which may end before its job does.
func (t *target) isWholeJob() bool { return t.step == "" && t.only == nil }
