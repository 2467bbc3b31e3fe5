package fleetview

import (
	"cmp"
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/analysis/fleet"
	"github.com/gpuwrap/gpuwrap/internal/base/text"
	"github.com/gpuwrap/gpuwrap/internal/base/units"
)

const (
	unknown        = "unknown"
	secondsPerHour = 3600
	joulesPerKWh   = 3.6e6
	minuteLayout   = "2006-01-02 15:04"
)

// number keeps about three digits, so that a job of seconds does not show as no time at all.
func number(value float64) string {
	switch {
	case value == 0 || value >= 99.95:
		return units.Count(int64(math.Round(value)))
	case value >= 1:
		return strconv.FormatFloat(value, 'f', 1, 64)
	case value >= 0.0001:
		return strconv.FormatFloat(value, 'g', 2, 64)
	}
	return "<0.0001"
}

func hours(seconds float64) string { return number(seconds / secondsPerHour) }

// percent does not round a little to nothing, or nearly all to all.
func percent(share float64) string {
	switch {
	case share > 0 && share < 0.01:
		return "<1%"
	case share > 0.99 && share < 1:
		return ">99%"
	}
	return fmt.Sprintf("%.0f%%", 100*share)
}

func headline(r *fleet.Report) string {
	total := r.Total
	if total.Jobs == 0 {
		return "No GPU job was found"
	}
	held := fmt.Sprintf("%s held %s GPU-hours", units.Plural(total.Jobs, "job"), hours(total.Held))
	if total.Used == nil || total.Held == 0 {
		return held + ", and their use is unknown"
	}
	held += fmt.Sprintf(": %s used, %s idle", percent(*total.Used/total.Held), percent(*total.Idle/total.Held))
	if total.Unknown > 0 {
		held += ", " + percent(total.Unknown/total.Held) + " unknown"
	}
	return held
}

// headingLines say what the report covers, and what it lacks.
func headingLines(r *fleet.Report) []string {
	var lines []string
	for _, line := range []string{periodLine(r), filterLine(r.Only), totalLine(r.Total), countLine(r.Lines), unnamedLine(r.Lines)} {
		if line != "" {
			lines = append(lines, line)
		}
	}
	return lines
}

func periodLine(r *fleet.Report) string {
	const layout = minuteLayout + " MST"
	from := cmp.Or(r.Since, r.First)
	to := cmp.Or(r.Until, r.Last)
	switch {
	case from != nil && to != nil:
		return "From " + from.Format(layout) + " to " + to.Format(layout) + "."
	case from != nil:
		return "Since " + from.Format(layout) + "."
	case to != nil:
		return "Until " + to.Format(layout) + "."
	}
	return ""
}

func filterLine(only fleet.Filter) string {
	var parts []string
	for _, part := range [][2]string{{"cluster", only.Cluster}, {"user", only.User}, {"account", only.Account}, {"partition", only.Partition}} {
		if part[1] != "" {
			parts = append(parts, part[0]+" "+part[1])
		}
	}
	if len(parts) == 0 {
		return ""
	}
	return "Only " + strings.Join(parts, ", ") + "."
}

func totalLine(total fleet.Share) string {
	if total.Jobs == 0 {
		return ""
	}
	line := ""
	if total.Used != nil {
		line = fmt.Sprintf("Used %s and idle %s GPU-hours. ", hours(*total.Used), hours(*total.Idle))
	}
	if total.Energy == nil {
		return line + "The jobs' own energy is unknown."
	}
	line += "Energy " + number(*total.Energy/joulesPerKWh) + " kWh"
	if total.Metered < total.Held {
		line += ", for the " + percent(total.Metered/total.Held) + " of the time in which it is known"
	}
	return line + "."
}

func countLine(lines fleet.Lines) string {
	line := "Counted " + units.Plural(lines.Counted, "line")
	var skipped []string
	note := func(count int64, what string) {
		if count > 0 {
			skipped = append(skipped, units.Count(count)+" "+what)
		}
	}
	note(lines.Repeated, "repeated")
	note(lines.Excluded, "not asked for")
	note(lines.Other, "with no record")
	note(lines.Damaged, "damaged")
	if len(skipped) > 0 {
		line += "; left out " + strings.Join(skipped, ", ")
	}
	return line + "."
}

func unnamedLine(lines fleet.Lines) string {
	if lines.Unnamed == 0 {
		return ""
	}
	return "The filter left out " + units.Plural(lines.Unnamed, "line") +
		" for lack of a name to go by. Earlier releases wrote no cluster, account or partition."
}

// Warnings are printable lines for whoever takes the report as data, and might not notice what it lacks.
func Warnings(r *fleet.Report) []string {
	warnings := damageLines(r)
	if r.Lines.Unnamed > 0 {
		warnings = append(warnings, unnamedLine(r.Lines))
	}
	if r.Total.Jobs == 0 {
		warnings = append(warnings, "no GPU job was found")
	}
	return warnings
}

// damageLines counts the damaged lines, and names the first few. They are printable.
func damageLines(r *fleet.Report) []string {
	if r.Lines.Damaged == 0 {
		return nil
	}
	lines := []string{"left out " + units.Plural(r.Lines.Damaged, "damaged line") + ":"}
	for _, damage := range r.Lines.Examples {
		lines = append(lines, text.Printable(fmt.Sprintf("%s:%d: %s", damage.Path, damage.Line, damage.Reason)))
	}
	if more := r.Lines.Damaged - int64(len(r.Lines.Examples)); more > 0 {
		lines = append(lines, "and "+units.Count(more)+" more")
	}
	return lines
}

// notes explain the figures, and those of their limits that matter in this report.
func notes(r *fleet.Report) []string {
	total := r.Total
	if total.Jobs == 0 {
		return nil
	}
	notes := []string{"Times are GPU-hours. Held is used, when a kernel ran, plus idle, plus unknown. LOAD is the used share of what was measured."}
	note := func(seconds float64, format string) {
		if seconds > 0 {
			notes = append(notes, fmt.Sprintf(format, hours(seconds)+" GPU-hours"))
		}
	}
	if total.Standstill != nil {
		note(*total.Standstill, "For %s of the idle time, a GPU stood still. The rest is short gaps between kernels.")
	}
	note(total.Shared, "shared: %s were on cards that other jobs could use too. Each job counts as holding the card, and its use of it is unknown.")
	note(total.MIG, "MIG: %s were on slices, each of which counts as one GPU.")
	if total.SharedEnergy != nil {
		notes = append(notes, "Shared and sliced cards drew at most "+number(*total.SharedEnergy/joulesPerKWh)+
			" kWh more. That counts a card once for each job on it, and so is in no table.")
	}
	if total.Energy != nil && total.Metered < total.Held {
		notes = append(notes, "A + after an energy means that it is known for only a part of the time.")
	}
	note(total.UncertainEnd, "uncertain end: %s are of jobs whose Epilog was missed. They may have held their GPUs, and left them idle, for less.")
	note(total.PowerCapped, "GPUs ran at their power cap for %s, which is no fault.")
	note(total.Unwatched, "For %s, errors or throttling were not watched, and so are unknown.")
	return notes
}

// labels says what is special about some GPU time, and how much of it is so. The notes cover shares too small to name.
func labels(f fleet.Figures) []string {
	var found []string
	label := func(seconds float64, name string) {
		if share := seconds / f.Held; share >= 1 {
			found = append(found, name)
		} else if share >= 0.01 {
			found = append(found, percent(share)+" "+name)
		}
	}
	label(f.Shared, "shared")
	label(f.MIG, "MIG")
	label(f.UncertainEnd, "uncertain end")
	return found
}

func lengthOf(seconds float64) string {
	// A sum over many jobs can be too long for a Duration.
	if seconds >= 100*secondsPerHour {
		return hours(seconds) + " h"
	}
	return units.Duration(time.Duration(seconds * float64(time.Second)))
}
