package render

import (
	"fmt"
	"io"
	"math"
	"slices"
	"strings"

	"github.com/gpuwrap/gpuwrap/internal/analysis/kernels"
	"github.com/gpuwrap/gpuwrap/internal/analysis/measure"
	"github.com/gpuwrap/gpuwrap/internal/analysis/report"
	"github.com/gpuwrap/gpuwrap/internal/base/text"
	"github.com/gpuwrap/gpuwrap/internal/base/units"
)

// These keep the text within a screen or two; the JSON form has everything.
const (
	maxRows     = 4 // of tasks and traces
	maxGPURows  = 8
	maxNames    = 4 // of jobs, files and the like
	maxTallies  = 3 // of kernels, operators, copies and ranges
	maxProblems = 16
	maxFixes    = 3
	nameWidth   = 62
	barWidth    = 40
)

// Text prints a report for a terminal.
func Text(out io.Writer, r *report.Report, colour bool) error {
	s := screen{colour: colour}
	labels := labelsOf(r)
	s.verdict(r)
	if heading := headingLines(r); len(heading) > 0 {
		s.add("", "")
		s.add("", printable(heading)...)
	}
	if len(r.Sweep) > 0 {
		s.section(sweepTitle(r.Sweep), sweepLines(r.Sweep))
	}
	s.detail(r)
	s.section("Allocated against used", taskLines(r.Tasks, labels))
	s.section(rayTitle, rayLines(r.RayNodes))
	s.section("GPUs over the whole run", gpuLines(r))
	s.section("Traces", traceLines(r.Traces, labels))
	s.section("Incomplete traces", lossLines(r.Traces, labels, screenWidth-4))
	s.section("Notes", noteLines(r.Notes()))
	if !r.MixesKernels() {
		s.section("Top kernels", append(tallyLines(r.TopKernels, "KERNEL", kernels.ShortName), classesSentence(r.KernelClasses)...))
		s.section("GPU time by operator", tallyLines(r.OperatorWork, "OPERATOR", asIs))
		s.section("Copies", tallyLines(r.Copies, "DIRECTION", asIs))
		s.section("NVTX ranges", rangeLines(r))
	}
	s.section("Not read", slices.Concat(printable(first(r.Problems, maxProblems)), leftOut(len(r.Problems)-maxProblems), SkippedLines(r.Skipped)))
	return s.writeTo(out)
}

// detail says where the time went: in the whole report, or in one run of a sweep.
func (s *screen) detail(whole *report.Report) {
	r, row := whole.Detail()
	sections := screen{colour: s.colour}
	account := s.accountLines(r.Account)
	for _, sentence := range workSentences(r) {
		account = append(account, wrapIndented(sentence)...)
	}
	sections.section(accountTitle(r), account)
	sections.section(windowsTitle, windowLines(r.Windows))
	sections.codeSections(r)
	if row != nil && sections.content.Len() > 0 {
		s.add("", "", s.paint(bold, text.Printable(detailLine(row))))
	}
	s.content.WriteString(sections.content.String())
}

// verdict gives the first warning in full, the next few with their fix, and the rest in one sentence each.
func (s *screen) verdict(r *report.Report) {
	warnings := r.Warnings()
	if len(warnings) == 0 {
		s.headline(bold, r.Verdict)
	}
	for i, f := range warnings {
		if i == 0 {
			// The verdict is this finding's summary, with a cancel or the like before or after it.
			s.headline(red, fmt.Sprintf("%s [%s]", r.Verdict, findingTag(r, f)))
			s.add("  ", wrapIndented(f.Evidence)...)
		} else {
			s.headline(yellow, fmt.Sprintf("%s [%s]", f.Summary, findingTag(r, f)))
		}
		if i < maxFixes && f.Where != nil {
			s.add("  ", "At: "+text.Printable(whereLine(f)))
		}
		if i < maxFixes {
			s.add("  ", wrapIndented("Fix: "+f.Fix)...)
		}
		if i == 0 && f.Show != "" {
			s.add("  ", "See: "+text.Printable(f.Show))
		}
	}
}

func noteLines(notes []report.Finding) (lines []string) {
	for _, f := range notes {
		paragraph := f.Summary
		if f.Traits.NoteShowsEvidence {
			paragraph += " " + f.Evidence
		}
		lines = append(lines, wrapIndented(paragraph+" "+f.Fix)...)
	}
	return lines
}

// accountLines leaves out the parts below 1%.
func (s *screen) accountLines(a report.Account) (lines []string) {
	whole := a.Steady.Sum()
	for _, part := range report.Parts {
		spent := a.Steady.Sum(part.Categories...)
		if 100*spent < whole || whole <= 0 {
			continue
		}
		style := yellow
		if part.Categories[0] == measure.Compute {
			style = green
		}
		painted := s.paint(style, bar(float64(spent)/float64(whole)))
		lines = append(lines, fmt.Sprintf("%-28s %4s  %s", part.Label, percent(spent, whole), painted))
	}
	return lines
}

func bar(share float64) string {
	partialBlocks := []string{"", "▏", "▎", "▍", "▌", "▋", "▊", "▉"}
	eighths := max(int(math.Round(8*barWidth*share)), 1)
	return strings.Repeat("█", eighths/8) + partialBlocks[eighths%8]
}

func taskLines(tasks []report.Task, labels runLabels) []string {
	cells := func(task report.Task) []string { return taskCells(task, labels) }
	lines := tableLines(taskHeadings, pickRows(tasks, maxRows, hasNotSucceeded), len(tasks), cells)
	return append(lines, printable(taskRemarks(tasks))...)
}

func gpuLines(r *report.Report) []string {
	rows := gpuRows(r.GPUs)
	lines := tableLines(gpuHeadings, pickGPUs(r, rows, maxGPURows), len(rows), gpuCells)
	return append(lines, printable(first(gpuRemarks(r.GPUs), maxRows))...)
}

func traceLines(traces []report.Trace, labels runLabels) []string {
	// The heading says all there is to say of a job's complete traces of GPU work, and of those still to come.
	needsARow := func(t report.Trace) bool {
		return !t.IsPending() && (isIncomplete(t) || t.IsLoose() || !t.HasGPUWork())
	}
	if !slices.ContainsFunc(traces, needsARow) {
		return nil
	}
	cells := func(trace report.Trace) []string { return traceCells(trace, labels) }
	return tableLines(traceHeadings, pickRows(traces, maxRows, isIncomplete), len(traces), cells)
}

func asIs(name string) string { return name }

func meanNS(tally measure.Tally) int64 { return tally.TotalNS / max(tally.Count, 1) }

func tallyLines(tallies []measure.Tally, heading string, shorten func(string) string) []string {
	shown := first(tallies, maxTallies)
	return tableLines([]string{">TIME", ">COUNT", ">MEAN", ">BYTES", ">RATE", heading}, shown, len(shown), func(tally measure.Tally) []string {
		var size, rate string
		if tally.Bytes > 0 && tally.TotalNS > 0 {
			size = units.Size(tally.Bytes)
			rate = units.Size(int64(float64(tally.Bytes)/float64(tally.TotalNS)*1e9)) + "/s"
		}
		name := text.Clip(shorten(tally.Name), nameWidth)
		return []string{duration(tally.TotalNS), units.Count(tally.Count), duration(meanNS(tally)), size, rate, name}
	})
}
