package live

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/base/text"
	"github.com/gpuwrap/gpuwrap/internal/base/units"
)

// maxNamedSteps is how many other steps a note lists.
const maxNamedSteps = 5

// choose picks the tasks to show, so that nothing that is long over stands beside what runs: those of the
// last attempt's running steps, or else of its last step. hasStacks is asked only about tasks that have ended.
func choose(all []Task, hasStacks func(*Task) bool) []Task {
	if len(all) == 0 {
		return nil
	}
	attempt := slices.MaxFunc(all, func(a, b Task) int { return a.Attempt - b.Attempt }).Attempt
	tasks := where(all, func(t *Task) bool { return t.Attempt == attempt })
	if workloads := where(tasks, func(t *Task) bool { return !t.isLauncher() }); len(workloads) > 0 {
		tasks = workloads
	}
	steps := map[string]bool{}
	for _, task := range where(tasks, func(t *Task) bool { return !t.HasEnded() }) {
		steps[task.Step] = true
	}
	if len(steps) == 0 {
		tasks = upToLastWithStacks(tasks, hasStacks)
		steps[tasks[0].Step] = true
	}
	tasks = withoutEarlierRuns(where(tasks, func(t *Task) bool { return steps[t.Step] }))
	slices.SortFunc(tasks, func(a, b Task) int {
		return cmp.Or(compareSteps(a.Step, b.Step), a.Task.Task-b.Task.Task, a.StartedAt.Compare(b.StartedAt))
	})
	return tasks
}

func where(tasks []Task, holds func(*Task) bool) []Task {
	var chosen []Task
	for i := range tasks {
		if holds(&tasks[i]) {
			chosen = append(chosen, tasks[i])
		}
	}
	return chosen
}

// isLauncher is for "gpuwrap -- srun gpuwrap -- COMMAND" and for a batch script under the plugin, where the outer run only waits.
func (t *Task) isLauncher() bool {
	name, _, _ := strings.Cut(t.Program, " ")
	return t.OnlyWaits || slices.Contains([]string{"srun", "sbatch", "salloc"}, name)
}

// upToLastWithStacks sorts ended tasks, the last to end first. It passes over a closing command that was too short to sample.
func upToLastWithStacks(tasks []Task, hasStacks func(*Task) bool) []Task {
	slices.SortStableFunc(tasks, func(a, b Task) int { return b.EndedAt.Compare(a.EndedAt) })
	for i := range tasks {
		if hasStacks(&tasks[i]) {
			last := tasks[i]
			// The step's other tasks stay, so that it is said if they lack stacks.
			siblings := where(tasks[:i], func(t *Task) bool { return t.Step == last.Step && t.Task.Task != last.Task.Task })
			return append(tasks[i:], siblings...)
		}
	}
	return tasks
}

// withoutEarlierRuns drops a run that had ended before its task's latest run began, as in a script that calls gpuwrap twice.
func withoutEarlierRuns(tasks []Task) []Task {
	lastStart := map[runKey]time.Time{}
	for _, task := range tasks {
		key := runKey{step: task.Step, task: task.Task.Task}
		if task.StartedAt.After(lastStart[key]) {
			lastStart[key] = task.StartedAt
		}
	}
	return where(tasks, func(t *Task) bool {
		began := lastStart[runKey{step: t.Step, task: t.Task.Task}]
		return !t.HasEnded() || t.EndedAt.After(began) || t.StartedAt.Equal(began)
	})
}

// compareSteps puts numbers in their order.
func compareSteps(a, b string) int { return cmp.Or(len(a)-len(b), strings.Compare(a, b)) }

// notesOnChoice say what of the job is not among the chosen tasks.
func notesOnChoice(jobID string, all, chosen []Task) []string {
	if len(chosen) == 0 {
		return nil
	}
	attempt := chosen[0].Attempt
	var notes []string
	if attempt > 0 {
		notes = append(notes, fmt.Sprintf("The job was requeued; this is its try %d.", attempt+1))
	}
	tasksOfStep := map[string]map[int]bool{}
	sizeOfStep := map[string]int{}
	var steps []string
	for _, task := range chosen {
		if tasksOfStep[task.Step] == nil {
			tasksOfStep[task.Step] = map[int]bool{}
			steps = append(steps, task.Step)
		}
		tasksOfStep[task.Step][task.Task.Task] = true
		sizeOfStep[task.Step] = task.Tasks
	}
	for _, step := range steps {
		if unknown := sizeOfStep[step] - len(tasksOfStep[step]); unknown > 0 {
			notes = append(notes, fmt.Sprintf("Nothing is known of %s of step %s's %s.",
				units.Count(int64(unknown)), step, units.Plural(sizeOfStep[step], "task")))
		}
	}
	inSteps := where(all, func(t *Task) bool {
		return t.Attempt == attempt && tasksOfStep[t.Step] != nil && !t.isLauncher()
	})
	if len(inSteps) > len(chosen) {
		notes = append(notes, "Other runs, which have ended, are left out. For the job's first: gpuwrap stacks "+text.ShellWord(jobID+":1"))
	}
	others := where(all, func(t *Task) bool {
		return t.Attempt == attempt && tasksOfStep[t.Step] == nil && !t.isLauncher()
	})
	if len(others) > 0 {
		notes = append(notes, noteOnOtherSteps(jobID, others))
	}
	return notes
}

// noteOnOtherSteps gives the command for the step that hung, or else for the last.
func noteOnOtherSteps(jobID string, tasks []Task) string {
	var steps []string
	for _, task := range tasks {
		steps = append(steps, task.Step)
	}
	slices.SortFunc(steps, compareSteps)
	steps = slices.Compact(steps)
	example := steps[len(steps)-1]
	if len(steps) > maxNamedSteps {
		steps = append([]string{"…"}, steps[len(steps)-maxNamedSteps:]...)
	}
	which := "For one of them"
	if hung := where(tasks, func(t *Task) bool { return !t.HungSince.IsZero() }); len(hung) > 0 {
		example = hung[0].Step
		which = "For the one that hung"
	}
	return fmt.Sprintf("Steps that have ended and are left out: %s. %s: gpuwrap stacks %s",
		strings.Join(steps, ", "), which, text.ShellWord(jobID+"."+example))
}
