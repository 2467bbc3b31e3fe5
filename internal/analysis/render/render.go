// Package render shows a report to people, as text or as one HTML page.
package render

import (
	"io"

	"github.com/gpuwrap/gpuwrap/internal/analysis/report"
)

// Gist sums up a report on one task in a few lines.
func Gist(r *report.Report) []string { return r.Gist() }

// Jobs prints a line for each job.
func Jobs(out io.Writer, jobs []report.Job) error { return report.WriteJobs(out, jobs) }

// Text prints a report for a terminal.
func Text(out io.Writer, r *report.Report, colour bool) error { return r.WriteText(out, colour) }

// HTML writes one page that needs no other file and no network.
func HTML(out io.Writer, r *report.Report) error { return r.WriteHTML(out) }
