package liveview

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/analysis/live"
	"github.com/gpuwrap/gpuwrap/internal/base/text"
	"github.com/gpuwrap/gpuwrap/internal/base/units"
	"github.com/gpuwrap/gpuwrap/internal/stored/job"
	"github.com/gpuwrap/gpuwrap/internal/stored/stacks"
)

// runName names the step that tasks belong to, and their label. A local run has no step to speak of.
func (s *Stacks) runName(step, label string) string {
	var parts []string
	if !strings.HasPrefix(s.Job, job.LocalCluster) {
		parts = append(parts, "step "+step)
	}
	if label != "" {
		parts = append(parts, `"`+text.Clip(label, 24)+`"`)
	}
	return strings.Join(parts, " ")
}

func (s *Stacks) runNames() []string {
	var names []string
	for _, task := range s.moment.Tasks {
		names = append(names, s.runName(task.Step, task.Label))
	}
	return distinctNames(names)
}

// size is as in "step 0: 4,096 ranks on 512 nodes".
func (s *Stacks) size() string {
	type rankOfRun struct {
		step, label string
		rank        int
	}
	ranks := map[rankOfRun]bool{}
	for _, group := range s.Groups {
		for _, rank := range group.Ranks {
			ranks[rankOfRun{group.Step, group.Label, rank}] = true
		}
	}
	var nodes []string
	for _, task := range s.moment.Tasks {
		nodes = append(nodes, task.Node)
	}
	count := units.Plural(len(ranks), "rank")
	if len(ranks) == 0 {
		count = units.Plural(len(s.moment.Tasks), "task")
	}
	size := count + " on " + nodeList(distinctNames(nodes))
	switch {
	case len(s.names) > 1:
		return size + ", in " + units.Plural(len(s.names), "run")
	case s.names[0] != "":
		return size + ", in " + s.names[0]
	}
	return size
}

// standing says how far the job has come.
func (s *Stacks) standing() string {
	name := "Job " + s.Job
	if s.moment.Arg != s.Job && !strings.Contains(s.moment.Arg, "/") && s.moment.Arg != "" {
		name = "Run " + text.ShellWord(s.moment.Arg)
	}
	switch s.State {
	case live.Pending:
		return fmt.Sprintf("%s is pending (Slurm's reason: %s).", name, s.Reason)
	case live.Suspended:
		return name + " is suspended."
	case live.Ended:
		return name + " has ended."
	}
	if !slices.ContainsFunc(s.moment.Tasks, func(t live.Task) bool { return !t.HasEnded() }) {
		return name + " is running, but nothing in it runs under gpuwrap now."
	}
	return name + " is running."
}

// heading says what the stacks are of, and when they were taken.
func (s *Stacks) heading() string {
	switch {
	case len(s.Groups) == 0:
		return s.standing()
	case s.Live:
		return fmt.Sprintf("%s Live stacks of %s.", s.standing(), s.size())
	case slices.ContainsFunc(s.moment.Tasks, func(t live.Task) bool { return t.Live }):
		return fmt.Sprintf("%s Stacks of %s, live only in part.", s.standing(), s.size())
	}
	return fmt.Sprintf("%s Last stacks of %s, %s.", s.standing(), s.size(), occasionWords(s.Occasion, s.moment.At.Sub(s.TakenAt)))
}

func occasionWords(occasion stacks.Occasion, age time.Duration) string {
	switch occasion {
	case stacks.AtHang:
		return "kept when it stood still, " + roughly(age) + " ago"
	case stacks.AtSigterm:
		return "kept at SIGTERM, " + roughly(age) + " ago"
	}
	return "taken " + roughly(age) + " ago"
}

// notesOnTasks say whether the job hangs, and name the tasks that run but are shown as the archive has them.
func (s *Stacks) notesOnTasks() []string {
	var silent []int
	var nodes []string
	var hungSince, oldest time.Time
	for _, task := range s.moment.Tasks {
		if !task.HasEnded() && task.HungSince.After(hungSince) {
			hungSince = task.HungSince
		}
		if task.Live || task.HasEnded() {
			continue
		}
		silent = append(silent, task.Task.Task)
		nodes = append(nodes, task.Node)
		if task.Unsampled == "" && (oldest.IsZero() || task.Stacks.TakenAt.Before(oldest)) {
			oldest = task.Stacks.TakenAt
		}
	}
	var notes []string
	if !hungSince.IsZero() {
		notes = append(notes, fmt.Sprintf("It seems hung, and has stood still for %s.", roughly(s.moment.At.Sub(hungSince))))
	}
	if len(silent) > 0 {
		note := fmt.Sprintf("Not live: %s on %s, shown from the archive",
			numbered("task", distinct(silent), listWidth), nodeList(distinctNames(nodes)))
		if !oldest.IsZero() {
			note += " as of " + roughly(s.moment.At.Sub(oldest)) + " ago"
		}
		notes = append(notes, note+".")
	}
	return notes
}

// remarks are the notes, after a sentence for each kind of missing stacks.
func (s *Stacks) remarks() []string {
	var remarks []string
	for _, missing := range s.Missing {
		tasks := numbered("task", distinct(slices.Clone(missing.Tasks)), listWidth)
		if len(s.names) > 1 {
			tasks += " of step " + missing.Step
		}
		remarks = append(remarks, fmt.Sprintf("No stacks of %s: %s.", tasks, missing.Why))
	}
	return append(remarks, s.Notes...)
}

// command is a subcommand for this job, as the reader would type it.
func (s *Stacks) command(subcommand string) string {
	return "gpuwrap " + subcommand + " " + text.ShellWord(s.moment.Arg)
}
