package render

import (
	"fmt"
	"slices"
	"strings"

	"github.com/gpuwrap/gpuwrap/internal/analysis/code"
	"github.com/gpuwrap/gpuwrap/internal/analysis/report"
	"github.com/gpuwrap/gpuwrap/internal/base/text"
	"github.com/gpuwrap/gpuwrap/internal/base/units"
	"github.com/gpuwrap/gpuwrap/internal/stored/job"
	"github.com/gpuwrap/gpuwrap/internal/stored/stacks"
)

const (
	maxHotspotLines = 4
	maxHotspotRows  = 20
	// leastShown is the share below which the text leaves a line or an activity out.
	leastShown = 0.01
)

// codeSections adds the hot spots, and where the GPU-hours went.
func (s *screen) codeSections(r *report.Report) {
	var lines []string
	for _, spot := range first(r.Hotspots, maxHotspotLines) {
		if spot.Share >= leastShown {
			line := fmt.Sprintf("%4s  %s", wholePercent(spot.Share), withCall(spot.String(), spot.Call))
			lines = append(lines, text.Clip(text.Printable(line), screenWidth-2))
		}
	}
	for _, remark := range slices.Concat(activitiesSentence(r.Activities), statesSentence(r.ThreadStates), first(r.StackNotes, 2)) {
		lines = append(lines, wrapIndented(remark)...)
	}
	s.section("Where the time went", lines)
}

func wholePercent(share float64) string { return fmt.Sprintf("%.0f%%", 100*share) }

func withCall(place string, call *job.Frame) string {
	if call == nil {
		return place
	}
	return place + ", calling " + code.CallName(*call)
}

func heldGPUs(activities []code.Activity) bool {
	return slices.ContainsFunc(activities, func(a code.Activity) bool { return a.GPUNS > 0 })
}

// activitiesSentence is empty for a run in which nothing known took any time.
func activitiesSentence(activities []code.Activity) []string {
	var parts []string
	var gpuHours float64
	isTelling := false
	for _, activity := range activities {
		gpuHours += activity.GPUNS.Hours()
		if activity.Share >= leastShown {
			parts = append(parts, activity.Name+" "+wholePercent(activity.Share))
			isTelling = isTelling || activity.Name != code.Other && activity.Name != code.Unknown
		}
	}
	if !isTelling {
		return nil
	}
	whole := "the run"
	if heldGPUs(activities) {
		whole = gpuTime(gpuHours)
	}
	return []string{fmt.Sprintf("Of %s: %s.", whole, strings.Join(parts, ", "))}
}

func gpuTime(hours float64) string {
	switch {
	case hours >= 100:
		return units.Count(int64(hours)) + " GPU-hours"
	case hours >= 1:
		return fmt.Sprintf("%.1f GPU-hours", hours)
	case hours >= 1.0/60:
		return fmt.Sprintf("%.1f GPU-minutes", 60*hours)
	}
	return fmt.Sprintf("%.1f GPU-seconds", 3600*hours)
}

func statesSentence(shares map[stacks.State]float64) []string {
	var parts []string
	for _, state := range []struct {
		stacks.State
		words string
	}{{stacks.Running, "running"}, {stacks.Disk, "waiting for disk"}, {stacks.Asleep, "asleep"}, {stacks.Stopped, "stopped"}} {
		if shares[state.State] >= leastShown {
			parts = append(parts, state.words+" "+wholePercent(shares[state.State]))
		}
	}
	if len(parts) == 0 {
		return nil
	}
	return []string{"Threads without Python's stacks: " + strings.Join(parts, ", ") + "."}
}

// codeTables is codeSections for the page.
func codeTables(r *report.Report) []*table {
	return []*table{hotspotTable(r), activityTable(r.Activities)}
}

func hotspotTable(r *report.Report) *table {
	t := newTable("hotspots", "Where the time went", []string{">SHARE", "LINE", "CALLING"})
	remarks := printable(slices.Concat(statesSentence(r.ThreadStates), r.StackNotes))
	if len(r.Hotspots) == 0 && len(remarks) > 0 {
		return &table{ID: t.ID, Title: t.Title, Remarks: remarks}
	}
	for _, spot := range first(r.Hotspots, maxHotspotRows) {
		call := ""
		if spot.Call != nil {
			call = code.CallName(*spot.Call)
		}
		row := t.addRow(fmt.Sprintf("%.1f%%", 100*spot.Share), shortText(spot.String()), shortText(call))
		row[1].Hover = text.Clip(text.Printable(spot.File), 400)
	}
	return t.finish(len(r.Hotspots), remarks)
}

func shortText(words string) string { return text.Clip(text.Printable(words), 100) }

func activityTable(activities []code.Activity) *table {
	title := "Where the run's time went"
	if heldGPUs(activities) {
		title = "Where the GPU-hours went"
	}
	t := newTable("activities", title, []string{"ACTIVITY", ">SHARE", ">TIME"})
	for _, activity := range activities {
		spent := units.Duration(activity.TimeNS)
		if heldGPUs(activities) {
			spent = gpuTime(activity.GPUNS.Hours())
		}
		row := t.addRow(activity.Name, fmt.Sprintf("%.1f%%", 100*activity.Share), spent)
		row[2].SortBy = int64(activity.Share * 1e9)
	}
	return t.finish(len(activities), nil)
}

// whereLine names a finding's place in the code, or is "". The file has its whole path, so that an editor can open it.
func whereLine(f report.Finding) string {
	if f.Where == nil {
		return ""
	}
	place := fmt.Sprintf("%s:%d in %s", text.Clip(f.Where.File, 300), f.Where.Line, text.Clip(f.Where.Function, 100))
	return text.Printable(text.Clip(withCall(place, f.Call), 500))
}
