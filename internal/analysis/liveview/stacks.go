// Package liveview makes what "gpuwrap stacks" and "gpuwrap watch" show of a live.Moment: their JSON,
// in which ranks that agree are grouped, and text that fits one screen whatever the job's size.
package liveview

import (
	"cmp"
	"slices"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/analysis/live"
	"github.com/gpuwrap/gpuwrap/internal/stored/stacks"
)

// Schema is the version of the JSON. Within it, fields are only added.
const Schema = 1

// Stacks is where a job's ranks are.
type Stacks struct {
	Schema int        `json:"schema"`
	Job    string     `json:"job"`
	State  live.State `json:"state"`
	// Reason is Slurm's, for a pending job.
	Reason string `json:"reason,omitempty"`
	// Live means that some tasks run, and that all of those have just answered.
	Live bool `json:"live"`
	// Occasion is why the archive kept its stacks, and TakenAt is the oldest of them. Both are empty if none comes from there.
	Occasion stacks.Occasion `json:"occasion,omitempty"`
	TakenAt  time.Time       `json:"taken_at,omitzero"`
	// Groups has the smallest first.
	Groups []*Group `json:"groups"`
	// Others holds the other threads and processes, if they were asked for.
	Others  []*Group  `json:"others,omitempty"`
	Missing []Missing `json:"missing"`
	Notes   []string  `json:"notes"`

	moment *live.Moment
	// names has several if steps or runs go on side by side.
	names []string
}

// Missing is some tasks of which there are no stacks.
type Missing struct {
	Step  string `json:"step"`
	Tasks []int  `json:"tasks"`
	Why   string `json:"why"`
}

// NewStacks groups a moment's ranks. With everything, it groups all other threads too.
func NewStacks(moment *live.Moment, everything bool) *Stacks {
	s := &Stacks{Schema: Schema, Job: moment.Job, State: moment.State, Reason: moment.Reason, Missing: []Missing{}, moment: moment}
	s.names = s.runNames()
	ranks := newGrouping()
	others := newGrouping()
	stepRuns := slices.ContainsFunc(moment.Tasks, func(t live.Task) bool { return !t.HasEnded() })
	s.Live = stepRuns
	for i := range moment.Tasks {
		task := &moment.Tasks[i]
		s.noteSource(task)
		if task.Unsampled != "" {
			s.addMissing(task)
			continue
		}
		tree := newFamily(task, stepRuns)
		ranks.addRanks(tree)
		if everything {
			others.addOthers(tree)
		}
	}
	s.Groups = ranks.sorted()
	if everything {
		s.Others = others.sorted()
		slices.SortStableFunc(s.Others, func(a, b *Group) int { return cmp.Compare(roleOrder(a.Role), roleOrder(b.Role)) })
	}
	s.Notes = slices.Concat(s.notesOnTasks(), moment.Notes)
	if s.Notes == nil {
		s.Notes = []string{}
	}
	return s
}

func roleOrder(role stacks.Role) int {
	return slices.Index([]stacks.Role{stacks.RoleRank, stacks.RoleWorker, stacks.RoleSupport}, role)
}

// noteSource keeps the most telling occasion: a hang, then SIGTERM.
func (s *Stacks) noteSource(task *live.Task) {
	if task.Live {
		return
	}
	s.Live = s.Live && task.HasEnded()
	if task.Unsampled != "" {
		return
	}
	byWeight := []stacks.Occasion{stacks.Latest, stacks.AtSigterm, stacks.AtHang}
	if slices.Index(byWeight, task.Stacks.Occasion) > slices.Index(byWeight, s.Occasion) {
		s.Occasion = task.Stacks.Occasion
	}
	if s.TakenAt.IsZero() || task.Stacks.TakenAt.Before(s.TakenAt) {
		s.TakenAt = task.Stacks.TakenAt
	}
}

func (s *Stacks) addMissing(task *live.Task) {
	for i := range s.Missing {
		if missing := &s.Missing[i]; missing.Step == task.Step && missing.Why == task.Unsampled {
			missing.Tasks = append(missing.Tasks, task.Task.Task)
			return
		}
	}
	s.Missing = append(s.Missing, Missing{Step: task.Step, Tasks: []int{task.Task.Task}, Why: task.Unsampled})
}
