package report

import "github.com/gpuwrap/gpuwrap/internal/analysis/code"

// Code is what the stacks say of the whole job.
type Code struct {
	Hotspots   []code.Hotspot  `json:"hotspots"`
	Activities []code.Activity `json:"activities"`
	// StackNotes say why stacks are missing.
	StackNotes []string `json:"stack_notes"`
}

func (r *Report) sumUpCode() Code {
	return Code{Hotspots: []code.Hotspot{}, Activities: []code.Activity{}, StackNotes: []string{}}
}
