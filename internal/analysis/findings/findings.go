// Package findings turns accounts and usage into what a job's owner should change.
// Each rule follows from a mechanism, and says nothing below a stated cost.
package findings

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/analysis/measure"
	"github.com/gpuwrap/gpuwrap/internal/base/units"
	"github.com/gpuwrap/gpuwrap/internal/stored/job"
)

// The severities.
const (
	Warning = "warning"
	Note    = "note"
)

// Finding is something that the job's owner should know or change.
type Finding struct {
	ID       string `json:"id"`
	Severity string `json:"severity"`
	// Rank is the one that it cost most. Node, GPU and PID say where that rank ran, if known.
	Rank int    `json:"rank"`
	Node string `json:"node,omitempty"`
	GPU  string `json:"gpu,omitempty"`
	PID  int    `json:"pid,omitempty"`
	// CostNS is wall-clock time on that rank, not a sum over ranks.
	CostNS int64 `json:"cost_ns"`
	// Saving is that cost as a share of the traced time, for a finding on a trace.
	Saving float64 `json:"saving,omitempty"`
	// LessSure means that it rests on three steps or fewer, or on a program that runs its work once.
	LessSure bool   `json:"less_sure,omitempty"`
	Summary  string `json:"summary"`
	Evidence string `json:"evidence"`
	Fix      string `json:"fix"`
	// Where is the user's own line, if it is known. Call is the library's function that this line had called.
	Where *job.Frame `json:"where,omitempty"`
	Call  *job.Frame `json:"call,omitempty"`
	// Show is the command that writes a timeline of its worst moment.
	Show string `json:"show,omitempty"`

	Traits Traits `json:"-"`
	Focus  Focus  `json:"-"`
}

// Focus says what a picture of a finding should show. It has no workers unless the finding rests on a trace.
type Focus struct {
	Workers []*Worker
	// Category is that of the first worker's time which the finding is about.
	Category measure.Category
}

// Evidence is all that the rules look at.
type Evidence struct {
	Workers []*Worker
	Runs    []*job.Run
	GPUs    []GPU
	Traces  []Trace
	Endings []Ending
	// Windows holds every window that shows a steady state, also those that Workers leaves out.
	Windows []Window
	// Running holds the runs whose wrappers still live.
	Running map[*job.Run]bool
	// Files may be nil.
	Files Files
}

// Find returns the warnings on how the run went, then the other warnings, costliest first, and then the notes.
func Find(evidence Evidence) []Finding {
	if evidence.Files == nil {
		evidence.Files = noFiles{}
	}
	traced := fromTraces(evidence)
	explained := slices.ContainsFunc(traced, func(f Finding) bool { return f.Severity == Warning })
	found := slices.Concat(findHangs(evidence), findEndings(evidence), findSlowdowns(evidence, traced),
		traced, fromUsage(evidence, explained), aboutReach(evidence.Runs), aboutTraces(evidence.Traces))
	slices.SortStableFunc(found, func(a, b Finding) int {
		return cmp.Or(cmp.Compare(a.precedence(), b.precedence()), compareWeight(&b, &a))
	})
	return append([]Finding{}, found...)
}

func (f Finding) precedence() int {
	if f.Severity != Warning || f.Traits.RunOrder == 0 {
		return math.MaxInt
	}
	return f.Traits.RunOrder
}

// compareWeight puts a warning above any note, and otherwise goes by cost.
func compareWeight(a, b *Finding) int {
	if a.Severity == b.Severity {
		return cmp.Compare(a.CostNS, b.CostNS)
	}
	if a.Severity == Warning {
		return 1
	}
	return -1
}

// worstOf applies a rule to each subject, and keeps only its weightiest finding, which says how many
// more there are. A rule returns nil for a subject that is fine. noun is what a subject is called.
func worstOf[T any](subjects []T, noun string, rule func(T) *Finding) []Finding {
	var worst *Finding
	hits := 0
	for _, subject := range subjects {
		f := rule(subject)
		if f == nil {
			continue
		}
		hits++
		if worst == nil || compareWeight(f, worst) > 0 {
			worst = f
		}
	}
	if worst == nil {
		return nil
	}
	if hits > 1 {
		worst.Evidence += fmt.Sprintf(" The same holds for %s.", units.Plural(hits-1, "other "+noun))
	}
	return []Finding{*worst}
}

// onlyIfAll is worstOf for advice to ask for less, which is wrong if any one subject needs what it has.
func onlyIfAll[T any](subjects []T, noun string, rule func(T) *Finding) []Finding {
	if slices.ContainsFunc(subjects, func(subject T) bool { return rule(subject) == nil }) {
		return nil
	}
	return worstOf(subjects, noun, rule)
}

func duration(ns int64) string { return units.Duration(time.Duration(ns)) }

func percent(share float64) string { return fmt.Sprintf("%.0f%%", 100*share) }
