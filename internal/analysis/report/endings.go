package report

import "github.com/gpuwrap/gpuwrap/internal/analysis/findings"

// endings tells the rules how each job ended.
func (r *Report) endings() []findings.Ending { return nil }
