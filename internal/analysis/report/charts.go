package report

import (
	"bytes"
	"cmp"
	"encoding/base64"
	"fmt"
	"image"
	"image/color"
	"image/png"
	"maps"
	"path/filepath"
	"slices"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/analysis/findings"
	"github.com/gpuwrap/gpuwrap/internal/base/text"
	"github.com/gpuwrap/gpuwrap/internal/base/units"
	"github.com/gpuwrap/gpuwrap/internal/stored/archive"
	"github.com/gpuwrap/gpuwrap/internal/stored/job"
	"github.com/gpuwrap/gpuwrap/internal/stored/series"
)

const (
	// maxLines is how many tasks or GPUs one chart shows.
	maxLines    = 8
	heatColumns = 128
)

var lineColours = [maxLines]string{"#3b78c4", "#ed8b3c", "#2e8b57", "#d1495b", "#8e6bbf", "#4cb8c4", "#a8683a", "#98a0a8"}

type chartLine struct {
	label  string
	points []series.Point
}

// loadLines reads the series of a few runs, those that findings name first.
func (r *Report) loadLines() (tasks, gpus []chartLine) {
	name := r.namer()
	runs := firstRows(r.runs, maxLines, func(run archive.Run) bool { return r.isBlamed(run.Task) })
	for _, run := range runs {
		set, _ := series.Read(filepath.Join(run.Dir, job.SeriesFile)) // a short run has none
		for _, source := range slices.Sorted(maps.Keys(set)) {
			if source == series.Task {
				tasks = append(tasks, chartLine{"task " + name(keyOf(run.Run)), set[source].Points})
			} else if len(gpus) < maxLines {
				gpus = append(gpus, chartLine{run.Manifest.Node + " " + text.Clip(source, 16), set[source].Points})
			}
		}
	}
	return tasks, gpus
}

func (r *Report) addCharts(d *document) {
	unit := func(suffix string) func(float64) string {
		return func(value float64) string { return fmt.Sprintf("%.3g%s", value, suffix) }
	}
	size := func(value float64) string { return units.Size(int64(value)) }
	tasks, gpus := r.loadLines()
	if len(gpus) > 0 {
		d.beginCharts("GPU usage over time", gpus, len(r.GPUs))
		d.chart(gpus, job.Utilization, "Load", 100, unit("%"))
		d.chart(gpus, job.SMActivity, "SM activity", 100, unit("%"))
		d.chart(gpus, job.TensorActivity, "Tensor activity", 100, unit("%"))
		d.chart(gpus, job.DRAMActivity, "DRAM activity", 100, unit("%"))
		d.chart(gpus, job.Memory, "Memory", 0, size)
		d.chart(gpus, job.Power, "Power", 0, func(watts float64) string { return fmt.Sprintf("%.0f W", watts) })
		d.chart(gpus, job.Temperature, "Temperature", 100, unit(" °C"))
		d.add("</div>\n")
	}
	if len(tasks) > 0 {
		d.beginCharts("CPU and memory over time", tasks, len(r.Tasks))
		d.chart(tasks, job.CPUCores, "CPUs in use", float64(r.Tasks[0].CPUs), unit(""))
		d.chart(tasks, job.Memory, "Memory", 0, size)
		d.add("</div>\n")
	}
}

func (d *document) beginCharts(title string, lines []chartLine, all int) {
	d.add(`<h2>%s</h2><p class="legend">`, title)
	for i, line := range lines {
		d.add(`<span><i style="background:%s"></i>%s</span> `, lineColours[i], line.label)
	}
	if all > len(lines) {
		d.add(`<span class="dim">and %d more, not drawn</span>`, all-len(lines))
	}
	d.add(`</p><div class="charts">`)
}

// chart draws each line's means, and faintly its peaks. Unknown stretches are gaps.
func (d *document) chart(lines []chartLine, metric job.Metric, title string, top float64, words func(float64) string) {
	var start, end time.Time
	var peak float64
	known := false
	for _, line := range lines {
		for i := range line.points {
			point := &line.points[i]
			if start.IsZero() || point.Start.Before(start) {
				start = point.Start
			}
			if point.End.After(end) {
				end = point.End
			}
			if value, ok := point.Get(metric); ok {
				known, peak = true, max(peak, value.Peak)
			}
		}
	}
	if !known {
		return
	}
	top = cmp.Or(max(top, 1.05*peak), 1)
	d.add(`<figure><h3>%s <span class="dim">peak %s</span></h3><svg role="img" aria-label="%s over time" viewBox="0 -4 1000 208" preserveAspectRatio="none">`, title, words(peak), title)
	x := func(t time.Time) int { return int(1000 * float64(t.Sub(start)) / float64(max(end.Sub(start), 1))) }
	for i, line := range lines {
		for _, class := range []string{"peak", "mean"} {
			var path []byte
			reached := -10
			for j := range line.points {
				value, ok := line.points[j].Get(metric)
				if !ok {
					continue
				}
				height, command := map[string]float64{"peak": value.Peak, "mean": value.Mean}[class], 'L'
				if x(line.points[j].Start) > reached+2 {
					command = 'M'
				}
				reached = x(line.points[j].End)
				path = fmt.Appendf(path, "%c%d %.0fH%d", command, x(line.points[j].Start), 200*(1-height/top), reached)
			}
			d.add(`<path class="%s" stroke="%s" d="%s"/>`, class, lineColours[i], string(path))
		}
	}
	d.add(`</svg><figcaption class="axis"><span>%s</span><span>0 to %s</span><span>+%s</span></figcaption></figure>`+"\n",
		start.UTC().Format("Jan 2 15:04:05 MST"), words(top), units.Duration(end.Sub(start)))
}

type heatRow struct {
	label   string
	profile job.Profile
}

func (r *Report) addHeatMaps(d *document) {
	var traced, sampled []heatRow
	for _, w := range slices.SortedStableFunc(slices.Values(r.workers), func(a, b *findings.Worker) int { return a.Rank - b.Rank }) {
		traced = append(traced, heatRow{fmt.Sprint("rank ", w.Rank), w.Profile})
	}
	for _, run := range r.runs {
		for _, gpu := range run.GPUUsage {
			if _, known := gpu.Load(); known {
				sampled = append(sampled, heatRow{fmt.Sprint("task ", run.Task), gpu.LoadProfile})
			}
		}
	}
	d.heatMap("Computing and copying, by rank and time, in the traces", traced)
	d.heatMap("GPU load, by task and time, over the whole run", sampled)
}

// heatMap is a picture with a pixel for each row and moment, which stays small at any rank count.
func (d *document) heatMap(title string, rows []heatRow) {
	rows = slices.DeleteFunc(rows, func(row heatRow) bool { return len(row.profile.Percent) == 0 })
	if rows = rows[:min(len(rows), 2*maxAccountRows)]; len(rows) == 0 {
		return
	}
	start, end, longest := rows[0].profile.Start, rows[0].profile.End(), int64(0)
	for _, row := range rows {
		start, end, longest = min(start, row.profile.Start), max(end, row.profile.End()), max(longest, row.profile.End()-row.profile.Start)
	}
	// Traces from different times would each be a sliver.
	axis, apart := "0", (end-start)/8 > longest
	if apart {
		axis, end = "each row from its own start", start+longest
	}
	const shades = 20
	palette := color.Palette{color.Transparent}
	for i := range shades + 1 {
		blend := func(idle, busy int) uint8 { return uint8(idle + (busy-idle)*i/shades) }
		palette = append(palette, color.RGBA{blend(250, 20), blend(226, 98), blend(214, 66), 255})
	}
	picture := image.NewPaletted(image.Rect(0, 0, heatColumns, len(rows)), palette)
	for y, row := range rows {
		if apart {
			row.profile.Start = start
		}
		for x := range heatColumns {
			if load := row.profile.At(start + (end-start)/(2*heatColumns)*int64(2*x+1)); load <= 100 {
				picture.SetColorIndex(x, y, uint8(1+(int(load)*shades+50)/100))
			}
		}
	}
	var encoded bytes.Buffer
	_ = (&png.Encoder{CompressionLevel: png.BestSpeed}).Encode(&encoded, picture) // a buffer takes anything
	const maxLabels, rowHeight = 16, 20
	labels := min(len(rows), maxLabels)
	d.add(`<h2>%s</h2><figure class="heat"><div class="rows">`, title)
	for i := range labels {
		d.add("<span>%s</span>", rows[i*(len(rows)-1)/max(labels-1, 1)].label)
	}
	d.add(`</div><img alt="%s" height="%d" src="data:image/png;base64,%s">`, title, labels*rowHeight, markup(base64.StdEncoding.EncodeToString(encoded.Bytes())))
	d.add(`<figcaption class="axis"><span>%s</span><span>pale is idle, dark is busy, blank is unknown</span><span>+%s</span></figcaption></figure>`+"\n", axis, duration(end-start))
}
