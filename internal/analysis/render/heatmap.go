package render

import (
	"bytes"
	"cmp"
	"encoding/base64"
	"fmt"
	"html/template"
	"image"
	"image/color"
	"image/png"
	"slices"

	"github.com/gpuwrap/gpuwrap/internal/analysis/report"
	"github.com/gpuwrap/gpuwrap/internal/stored/job"
)

const (
	heatColumns   = 128
	heatShades    = 20
	maxHeatRows   = 2 * maxAccountRows
	maxHeatLabels = 16
	labelHeight   = 20 // in pixels, as in page.css
)

// heatMap is a picture with a pixel for each row and moment, which stays small at any rank count.
type heatMap struct {
	Title          string
	Labels         []string
	Height         int
	Picture        template.URL
	Origin, Length string
}

type heatRow struct {
	// number is a rank or a task.
	number  int
	profile job.Profile
}

func tracedHeatMap(r *report.Report) *heatMap {
	var rows []heatRow
	for _, w := range r.Workers {
		rows = append(rows, heatRow{w.Rank, w.Profile})
	}
	slices.SortStableFunc(rows, func(a, b heatRow) int { return cmp.Compare(a.number, b.number) })
	return newHeatMap("Computing and copying, by rank and time, in the traces", "rank", rows)
}

func sampledHeatMap(r *report.Report) *heatMap {
	var rows []heatRow
	for _, run := range r.Runs {
		for _, gpu := range run.GPUUsage {
			if _, known := gpu.Load(); known {
				rows = append(rows, heatRow{run.Task, gpu.LoadProfile})
			}
		}
	}
	return newHeatMap("GPU load, by task and time, over the whole run", "task", rows)
}

// newHeatMap returns nil if no row has anything to show. noun is what a row is called.
func newHeatMap(title, noun string, rows []heatRow) *heatMap {
	rows = slices.DeleteFunc(rows, func(row heatRow) bool { return len(row.profile.Percent) == 0 })
	rows = first(rows, maxHeatRows)
	if len(rows) == 0 {
		return nil
	}
	start := rows[0].profile.Start
	end := start
	var longest int64
	for _, row := range rows {
		start = min(start, row.profile.Start)
		end = max(end, row.profile.End())
		longest = max(longest, row.profile.End()-row.profile.Start)
	}
	origin := "0"
	// On one time axis, rows from very different times would each be a sliver.
	if (end-start)/8 > longest {
		origin = "each row from its own start"
		end = start + longest
		for i := range rows {
			rows[i].profile.Start = start
		}
	}
	labels := min(len(rows), maxHeatLabels)
	m := &heatMap{
		Title: title, Height: labels * labelHeight, Picture: paintRows(rows, start, end),
		Origin: origin, Length: duration(end - start),
	}
	for i := range labels {
		row := rows[i*(len(rows)-1)/max(labels-1, 1)]
		m.Labels = append(m.Labels, fmt.Sprint(noun, " ", row.number))
	}
	return m
}

// paintRows returns a PNG. Its first colour is transparent, for what is unknown.
func paintRows(rows []heatRow, start, end int64) template.URL {
	palette := color.Palette{color.Transparent}
	for shade := range heatShades + 1 {
		blend := func(idle, busy int) uint8 { return uint8(idle + (busy-idle)*shade/heatShades) }
		palette = append(palette, color.RGBA{blend(250, 20), blend(226, 98), blend(214, 66), 255})
	}
	picture := image.NewPaletted(image.Rect(0, 0, heatColumns, len(rows)), palette)
	halfColumn := (end - start) / (2 * heatColumns)
	for y, row := range rows {
		for x := range heatColumns {
			if load := row.profile.At(start + halfColumn*int64(2*x+1)); load <= 100 {
				shade := (int(load)*heatShades + 50) / 100
				picture.SetColorIndex(x, y, uint8(1+shade))
			}
		}
	}
	var encoded bytes.Buffer
	encoder := png.Encoder{CompressionLevel: png.BestSpeed}
	_ = encoder.Encode(&encoded, picture) // writing to a buffer cannot fail
	return template.URL("data:image/png;base64," + base64.StdEncoding.EncodeToString(encoded.Bytes()))
}
