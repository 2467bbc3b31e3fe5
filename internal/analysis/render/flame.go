package render

import "github.com/gpuwrap/gpuwrap/internal/analysis/report"

// flameGraphs is what flame.html shows.
type flameGraphs struct{}

// newFlameGraphs returns nil for a report without stacks.
func newFlameGraphs(r *report.Report) *flameGraphs { return nil }
