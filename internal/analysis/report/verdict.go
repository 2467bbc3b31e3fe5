package report

import (
	"fmt"
	"math"
	"strings"

	"github.com/gpuwrap/gpuwrap/internal/base/text"
	"github.com/gpuwrap/gpuwrap/internal/base/units"
)

// Styles, as a terminal's control sequences have them.
const (
	bold   = "1"
	red    = "1;31"
	green  = "32"
	yellow = "33"
)

const (
	barWidth = 40
	// maxWarnings get their evidence or fix; the JSON and HTML forms have all.
	maxWarnings = 3
)

func (p *page) paint(style, words string) string {
	if !p.colour {
		return words
	}
	return "\x1b[" + style + "m" + words + "\x1b[0m"
}

func indented(indent, paragraph string) (lines []string) {
	for _, line := range text.Wrap(paragraph, pageWidth-len(indent)) {
		lines = append(lines, indent+line)
	}
	return lines
}

func (r *Report) writeVerdict(p *page) {
	warnings := r.warnings()
	if len(warnings) == 0 {
		fmt.Fprintln(p, p.paint(bold, text.Printable(r.Verdict)))
	}
	for i, f := range warnings {
		style := map[bool]string{true: red, false: yellow}[i == 0]
		for _, line := range indented("", fmt.Sprintf("%s [%s]", f.Summary, r.tag(f))) {
			fmt.Fprintln(p, p.paint(style, line))
		}
		var lines []string
		if i == 0 {
			lines = indented("  ", f.Evidence)
		}
		if i < maxWarnings {
			lines = append(lines, indented("  ", "Fix: "+f.Fix)...)
		}
		if i == 0 && f.Show != "" {
			lines = append(lines, "  See: "+text.Printable(f.Show))
		}
		for _, line := range lines {
			fmt.Fprintln(p, line)
		}
	}
	fmt.Fprintln(p)
}

// tag is a finding's id, with its rank if there are several, and its cost.
func (r *Report) tag(f Finding) string {
	tag := f.ID
	if len(r.workers) > 1 || len(r.Tasks) > 1 {
		tag += fmt.Sprint(", rank ", f.Rank)
	}
	if f.CostNS > 0 {
		tag += ", " + duration(f.CostNS)
	}
	return tag
}

func (r *Report) noteLines() (lines []string) {
	for _, f := range r.Findings[len(r.warnings()):] {
		words := f.Summary + " " + f.Fix
		if strings.HasPrefix(f.ID, "too-") || f.ID == "near-memory-limit" {
			words = f.Summary + " " + f.Evidence + " " + f.Fix
		}
		lines = append(lines, text.Wrap(words, pageWidth-2)...)
	}
	return lines
}

func (a Account) title() string {
	workers := int64(max(a.Workers, 1))
	title := "GPU time in steady state: " + duration(a.Steady.Sum()/workers)
	if a.Workers > 1 {
		title += fmt.Sprintf(" on each of %s workers", units.Count(workers))
	}
	if a.Steps > 0 {
		title += fmt.Sprintf(", %s a step", duration(a.Steady.Sum()/a.Steps))
	}
	if 20*a.Startup.Sum() > a.Steady.Sum() {
		title += fmt.Sprintf(" (start-up, left out: %s)", duration(a.Startup.Sum()/workers))
	}
	return title
}

func (a Account) lines(p *page) (lines []string) {
	for i, s := range accountSlices {
		part, whole := a.Steady.Sum(s.categories...), a.Steady.Sum()
		if 100*part < whole || whole == 0 {
			continue
		}
		style := map[bool]string{true: green, false: yellow}[i == 0]
		lines = append(lines, fmt.Sprintf("%-28s %4s  %s", s.label, percent(part, whole), p.paint(style, bar(float64(part)/float64(whole)))))
	}
	return lines
}

func bar(share float64) string {
	eighths := max(int(math.Round(8*barWidth*share)), 1)
	return strings.Repeat("█", eighths/8) + []string{"", "▏", "▎", "▍", "▌", "▋", "▊", "▉"}[eighths%8]
}
