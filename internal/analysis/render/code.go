package render

import "github.com/gpuwrap/gpuwrap/internal/analysis/report"

// codeSections adds the hot spots, and where the GPU-hours went.
func (s *screen) codeSections(r *report.Report) {}

// codeTables is codeSections for the page.
func codeTables(r *report.Report) []*table { return nil }

// whereLine names a finding's place in the code, or is "".
func whereLine(f report.Finding) string {
	if f.Where == nil {
		return ""
	}
	return f.Where.String()
}
