package liveview

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/analysis/live"
	"github.com/gpuwrap/gpuwrap/internal/base/text"
	"github.com/gpuwrap/gpuwrap/internal/base/units"
	"github.com/gpuwrap/gpuwrap/internal/task/present"
)

// Watch is the present state of a job. Its groups' frames are cut down to the user's line and its call.
type Watch struct {
	*Stacks
	At   time.Time `json:"at"`
	GPUs []*GPU    `json:"gpus"`
}

// NewWatch shows no tasks unless some of them run.
func NewWatch(moment *live.Moment) *Watch {
	if !slices.ContainsFunc(moment.Tasks, func(t live.Task) bool { return !t.HasEnded() }) {
		idle := *moment
		idle.Tasks = nil
		idle.Notes = nil
		moment = &idle
	}
	return &Watch{Stacks: NewStacks(moment, false), At: moment.At.UTC(), GPUs: gpusOf(moment.Tasks)}
}

// Screen shares its room between the GPUs and the ranks' lines.
func (w *Watch) Screen(size Size) []string {
	switch {
	case w.State == live.Ended:
		return []string{text.Printable(w.standing() + " To see how it went: " + w.command("report"))}
	case len(w.moment.Tasks) == 0:
		return size.fit(text.Wrap(w.standing(), size.Width))
	}
	top := size.paragraphs(append([]string{w.heading()}, w.remarks()...), size.Height/3)
	// Each of the two tables has an empty line before it.
	room := size.Height - len(top) - 2
	var places []string
	if len(w.Groups) > 0 {
		places = append([]string{""}, w.placeTable(size.Width, max(room/2, room-len(w.GPUs)-1))...)
	}
	gpus := w.gpuTable(size.Width, size.Height-len(top)-len(places)-1)
	return size.fit(slices.Concat(top, []string{""}, gpus, places))
}

func (w *Watch) heading() string {
	began := slices.MinFunc(w.moment.Tasks, func(a, b live.Task) int { return a.StartedAt.Compare(b.StartedAt) }).StartedAt
	return fmt.Sprintf("%s %s %s, for %s.", w.At.Local().Format(time.TimeOnly), w.standing(), w.size(), roughly(w.At.Sub(began)))
}

// gpuTable keeps the GPUs in their tasks' order if all fit, and otherwise shows the least busy.
func (w *Watch) gpuTable(width, room int) []string {
	if len(w.GPUs) == 0 {
		return []string{"No GPU is known to be the job's."}
	}
	shown := w.GPUs
	var leftOut []*GPU
	if len(shown) > room-1 {
		sorted := leastBusyFirst(shown)
		shown = sorted[:max(room-2, 0)]
		leftOut = sorted[len(shown):]
	}
	cells := sparkCells(width)
	table := text.NewTable("NODE", "GPU", "WHOSE", "LAST MINUTE", ">NOW", ">MEAN", ">MEMORY", ">POWER", "")
	for _, one := range shown {
		var note string
		switch {
		case one.Loads[present.Seconds-1] == nil:
			note = one.Note
		case !one.Live:
			note = "not live"
		}
		table.Add(text.Clip(one.Node, width/7), gpuName(one), w.whose(one), sparkline(one.Loads, cells),
			percent(meanOf(one.Loads[present.Seconds-1:])), percent(one.MeanLoad), memoryWords(one), powerWords(one), note)
	}
	if len(leftOut) == 0 {
		return table.Lines()
	}
	return append(table.Lines(), fmt.Sprintf("… and %s, with mean loads from %s to %s",
		units.Plural(len(leftOut), "other GPU"), percent(leftOut[0].MeanLoad), percent(leftOut[len(leftOut)-1].MeanLoad)))
}

// gpuName is its number on the node, and enough of its UUID to find it in nvidia-smi -L.
func gpuName(one *GPU) string {
	const fullUUID, shortUUID, longestName = 40, 12, 16
	name := text.Clip(one.UUID, longestName)
	if len(one.UUID) >= fullUUID {
		name = strings.ToValidUTF8(one.UUID[:shortUUID], "")
	}
	if number := cmp.Or(one.Position, one.Index); number != nil {
		return strings.TrimSpace(fmt.Sprint(*number, " ", name))
	}
	return name
}

func (w *Watch) whose(one *GPU) string {
	const width = 12
	whose := "rank " + ranges(one.Ranks, width)
	if len(one.Ranks) == 0 {
		whose = "task " + ranges(one.Tasks, width)
	}
	if len(w.names) > 1 {
		return "step " + one.Step + " " + whose
	}
	return whose
}

// sparkCells divides a minute evenly.
func sparkCells(width int) int {
	switch {
	case width >= 120:
		return 30
	case width >= usualWidth:
		return 20
	}
	return 10
}

// sparkline has a dot where the load is unknown, and the lowest bar for an idle GPU.
func sparkline(loads []*int, cells int) string {
	bars := []rune("▁▂▃▄▅▆▇█")
	var line []rune
	for seconds := range slices.Chunk(loads, len(loads)/cells) {
		bar := '·'
		if mean := meanOf(seconds); mean != nil {
			bar = bars[min(int(*mean)*len(bars)/100, len(bars)-1)]
		}
		line = append(line, bar)
	}
	return string(line)
}

const unknownFigure = "-"

func percent(value *float64) string {
	if value == nil {
		return unknownFigure
	}
	return fmt.Sprintf("%.0f%%", *value)
}

func memoryWords(one *GPU) string {
	const gib = float64(units.GiB)
	switch {
	case one.UsedBytes == nil:
		return unknownFigure
	case one.MemoryBytes > 0:
		return fmt.Sprintf("%.1f/%.0f GiB", *one.UsedBytes/gib, float64(one.MemoryBytes)/gib)
	}
	return fmt.Sprintf("%.1f GiB", *one.UsedBytes/gib)
}

func powerWords(one *GPU) string {
	if one.Watts == nil {
		return unknownFigure
	}
	return fmt.Sprintf("%.0f W", *one.Watts)
}
