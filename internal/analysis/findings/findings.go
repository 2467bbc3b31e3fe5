// Package findings turns accounts and usage into what a job's owner should change.
// Each rule follows from a mechanism, and says nothing below a stated cost.
package findings

import (
	"cmp"
	"fmt"
	"slices"
	"time"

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
	// Rank is where it cost most. Node, GPU and PID place that rank, where known.
	Rank int    `json:"rank"`
	Node string `json:"node,omitempty"`
	GPU  string `json:"gpu,omitempty"`
	PID  int    `json:"pid,omitempty"`
	// CostNS is wall-clock time on that rank, not a sum over ranks.
	CostNS   int64  `json:"cost_ns"`
	Summary  string `json:"summary"`
	Evidence string `json:"evidence"`
	Fix      string `json:"fix"`
	// Show is the command that writes a timeline of its worst moment.
	Show string `json:"show,omitempty"`
}

// Evidence is all that the rules look at.
type Evidence struct {
	Workers []*Worker
	Runs    []*job.Run
	GPUs    []GPU
}

// Find returns the warnings, costliest first, and then the notes.
func Find(evidence Evidence) []Finding {
	found := fromTraces(evidence.Workers)
	found = append(found, fromUsage(evidence, found)...)
	slices.SortStableFunc(found, func(a, b Finding) int {
		return cmp.Or(cmp.Compare(b.Severity, a.Severity), cmp.Compare(b.CostNS, a.CostNS))
	})
	return append([]Finding{}, found...)
}

// worst keeps the costliest of one rule's findings, and says how many more there are.
func worst(all []Finding, noun string) []Finding {
	if len(all) == 0 {
		return nil
	}
	top := slices.MaxFunc(all, func(a, b Finding) int {
		return cmp.Or(cmp.Compare(a.Severity, b.Severity), cmp.Compare(a.CostNS, b.CostNS))
	})
	if len(all) > 1 {
		top.Evidence += fmt.Sprintf(" The same holds for %s.", units.Plural(len(all)-1, "other "+noun))
	}
	return []Finding{top}
}

func duration(ns int64) string { return units.Duration(time.Duration(ns)) }

func percent(share float64) string { return fmt.Sprintf("%.0f%%", 100*share) }

func median(values []float64) float64 {
	sorted := slices.Sorted(slices.Values(values))
	return sorted[len(sorted)/2]
}
