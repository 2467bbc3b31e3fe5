package render

import (
	"io"
	"math"
	"slices"

	"github.com/gpuwrap/gpuwrap/internal/analysis/report"
	"github.com/gpuwrap/gpuwrap/internal/base/text"
	"github.com/gpuwrap/gpuwrap/internal/base/units"
)

// Diff prints a difference for a terminal.
func Diff(out io.Writer, d *report.Diff, colour bool) error {
	basis := ", per worker (no steps were found)"
	if d.PerStep {
		basis = ", per step"
	} else if d.PerKernel != "" {
		basis = ", per run of " + text.Printable(text.Clip(d.PerKernel, labelWidth))
	}
	changedKernels := slices.DeleteFunc(slices.Clone(d.Kernels), func(c report.Change) bool { return c.Delta() == 0 })

	s := screen{colour: colour}
	s.headline(bold, d.Verdict)
	s.add("", "")
	s.add("", printable([]string{sideLine("A", d.A), sideLine("B", d.B)})...)
	nameA, nameB := d.Names()
	s.section("Only in "+text.Printable(nameA), summaryLines(d.Fixed))
	s.section("Only in "+text.Printable(nameB), summaryLines(d.Introduced))
	s.section("GPU time"+basis, changeLines(d, d.Account, "PART"))
	s.section("Kernels that changed most"+basis, changeLines(d, first(changedKernels, maxNames), "KERNEL"))
	s.section("Usage", changeLines(d, d.Usage, "FIGURE"))
	return s.writeTo(out)
}

func sideLine(letter string, side report.Side) string {
	line := letter + ": " + report.RunTitle(side.Name, side.Label)
	if side.Runs > 1 {
		line += ", " + units.Plural(side.Runs, "run") + ` together; "gpuwrap report" lists their names`
	}
	return line
}

func summaryLines(warnings []report.Finding) (lines []string) {
	for _, f := range warnings {
		lines = append(lines, wrapIndented(f.Summary+" ["+f.ID+"]")...)
	}
	return lines
}

func changeLines(d *report.Diff, changes []report.Change, heading string) []string {
	const sideWidth = 14
	nameA, nameB := d.Names()
	headings := []string{">" + nameA, ">" + nameB, ">CHANGE", ">", heading}
	if len(nameA) > sideWidth || len(nameB) > sideWidth {
		headings[0] = ">A"
		headings[1] = ">B"
	}
	return tableLines(headings, changes, len(changes), func(c report.Change) []string {
		var delta, ratio string
		if c.IsKnown() {
			sign := "+"
			if c.Delta() < 0 {
				sign = "-"
			}
			delta = sign + quantity(new(math.Abs(c.Delta())), c.Unit)
			ratio = c.Ratio()
		}
		return []string{quantity(c.A, c.Unit), quantity(c.B, c.Unit), delta, ratio, text.Clip(c.Name, nameWidth-8)}
	})
}

func quantity(value *float64, unit string) string {
	switch {
	case value == nil:
		return unknown
	case unit == report.Bytes:
		return units.Size(int64(*value))
	case unit == report.Joules:
		return energy(*value)
	}
	return duration(int64(*value))
}
