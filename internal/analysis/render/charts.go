package render

import (
	"cmp"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/analysis/report"
	"github.com/gpuwrap/gpuwrap/internal/base/text"
	"github.com/gpuwrap/gpuwrap/internal/base/units"
	"github.com/gpuwrap/gpuwrap/internal/stored/archive"
	"github.com/gpuwrap/gpuwrap/internal/stored/job"
	"github.com/gpuwrap/gpuwrap/internal/stored/series"
)

const (
	// maxSources is how many tasks or GPUs one chart shows.
	maxSources = 8
	// The size of a chart, in the units of its viewBox in page.html.
	chartWidth  = 1000
	chartHeight = 200
	// leastRateTop keeps a trickle of bytes from filling a chart.
	leastRateTop = float64(units.MiB)
)

var sourceColours = [maxSources]string{"#3b78c4", "#ed8b3c", "#2e8b57", "#d1495b", "#8e6bbf", "#4cb8c4", "#a8683a", "#98a0a8"}

// chartGroup is several charts of the same tasks or GPUs.
type chartGroup struct {
	Title    string
	Legend   []legendEntry
	NotDrawn int
	Charts   []chart
	// Start is the moment from which the charts' times count.
	Start      string
	HasWindows bool
}

type chart struct {
	Title, Peak string
	// Values labels the vertical axis from the top, and Times the other from the left, at even distances.
	Values, Times []string
	Curves        []curve
	Windows       []band
}

// band marks a time that was traced.
type band struct {
	X, Width int
	Title    string
}

// curve holds the SVG paths of one task or GPU.
type curve struct{ Colour, Peaks, Means string }

// chartSource is one task's or one GPU's usage over time.
type chartSource struct {
	label  string
	points []series.Point
	// run is the one that it was sampled by.
	run *job.Run
	// memoryLimit is a task's, or 0.
	memoryLimit float64
}

// value keeps a task's memory within its limit, which the series of an earlier release may pass.
func (s chartSource) value(point int, metric job.Metric) (series.Value, bool) {
	value, sampled := s.points[point].Get(metric)
	if limit := s.limitOf(metric); limit > 0 {
		value.Mean = min(value.Mean, limit)
		value.Peak = min(value.Peak, limit)
	}
	return value, sampled
}

func (s chartSource) limitOf(metric job.Metric) float64 {
	if metric == job.Memory || metric == job.SharedMemory {
		return s.memoryLimit
	}
	return 0
}

// chartSpec says how to draw a metric.
type chartSpec struct {
	metric job.Metric
	title  string
	// leastTop is where the vertical axis ends, unless the values go higher.
	leastTop float64
	format   func(float64) string
}

func withUnit(unit string) func(float64) string {
	return func(value float64) string { return fmt.Sprintf("%.3g%s", value, unit) }
}

func chartGroups(r *report.Report, labels runLabels) (groups []chartGroup) {
	size := func(value float64) string { return units.Size(int64(value)) }
	memory := chartSpec{job.Memory, "Memory", 0, size}
	tasks, gpus := readChartSources(r, labels)
	if len(gpus) > 0 {
		groups = append(groups, newChartGroup("GPU usage over time", gpus, len(r.GPUs), []chartSpec{
			{job.Utilization, "Load", 100, withUnit("%")},
			{job.SMActivity, "SM activity", 100, withUnit("%")},
			{job.TensorActivity, "Tensor activity", 100, withUnit("%")},
			{job.DRAMActivity, "DRAM activity", 100, withUnit("%")},
			memory,
			{job.Power, "Power", 0, func(watts float64) string { return fmt.Sprintf("%.0f W", watts) }},
			{job.Temperature, "Temperature", 100, withUnit(" °C")},
		}))
	}
	if len(tasks) > 0 {
		groups = append(groups, newChartGroup("CPU and memory over time", tasks, len(r.Tasks), []chartSpec{
			{job.CPUCores, "CPUs in use", float64(r.Tasks[0].CPUs), withUnit("")},
			memory,
			{job.SharedMemory, "Shared memory, as part of that", float64(units.MiB), size},
		}))
	}
	rates := newChartGroup("Disk and network over time", tasks, len(r.Tasks), []chartSpec{
		{job.DiskRead, "Read from disk", leastRateTop, byteRate},
		{job.DiskWrite, "Written to disk", leastRateTop, byteRate},
		{job.AllRead, "All reads: also cache, pipes and network file systems", leastRateTop, byteRate},
		{job.AllWrite, "All writes: also pipes and network file systems", leastRateTop, byteRate},
		{job.NetworkReceive, "Received by the whole node", leastRateTop, byteRate},
		{job.NetworkSend, "Sent by the whole node", leastRateTop, byteRate},
	})
	if len(rates.Charts) > 0 {
		groups = append(groups, rates)
	}
	return groups
}

// readChartSources reads the series of a few runs, and prefers those that a warning names.
func readChartSources(r *report.Report, labels runLabels) (tasks, gpus []chartSource) {
	for _, run := range pickRows(r.Runs, maxSources, func(run archive.Run) bool { return isWarnedOf(r, run.Task) }) {
		set, _ := series.Read(filepath.Join(run.Dir, job.SeriesFile)) // a short run has none
		for _, source := range slices.Sorted(maps.Keys(set)) {
			if source == series.Task {
				task := chartSource{label: "task " + labels.of(report.KeyOf(run.Run)), points: set[source].Points, run: run.Run}
				if run.Limits.MemoryBytes != nil {
					task.memoryLimit = float64(*run.Limits.MemoryBytes)
				}
				tasks = append(tasks, task)
			} else if len(gpus) < maxSources {
				gpus = append(gpus, chartSource{label: run.Manifest.Node + " " + text.Clip(source, 16), points: set[source].Points, run: run.Run})
			}
		}
	}
	return tasks, gpus
}

// newChartGroup draws some sources out of a total. A metric that none of them has gets no chart.
func newChartGroup(title string, sources []chartSource, total int, specs []chartSpec) chartGroup {
	group := chartGroup{Title: title, NotDrawn: max(total-len(sources), 0)}
	for i, source := range sources {
		group.Legend = append(group.Legend, legendEntry{sourceColours[i], source.label})
	}
	start, length := extent(sources)
	group.Start = start.UTC().Format("Jan 2 15:04:05 MST")
	windows := axes{start: start, length: length}.bands(sources)
	group.HasWindows = len(windows) > 0
	for _, spec := range specs {
		peak, known := peakOf(sources, spec.metric)
		if !known {
			continue
		}
		axes := axes{start: start, length: length, top: topOf(sources, spec, peak)}
		c := chart{
			Title: spec.title, Peak: spec.format(peak), Windows: windows,
			Values: []string{spec.format(axes.top), spec.format(axes.top / 2), "0"},
			Times:  []string{"0", units.Duration(length / 2), units.Duration(length)},
		}
		for i, source := range sources {
			peaks, means := axes.paths(source, spec.metric)
			c.Curves = append(c.Curves, curve{sourceColours[i], peaks, means})
		}
		group.Charts = append(group.Charts, c)
	}
	return group
}

// topOf leaves a margin above the peak, but ends the axis at a limit that lies within that.
func topOf(sources []chartSource, spec chartSpec, peak float64) float64 {
	top := cmp.Or(max(spec.leastTop, 1.05*peak), 1)
	for _, source := range sources {
		if limit := source.limitOf(spec.metric); limit > 0 && limit >= peak {
			top = min(top, limit)
		}
	}
	return top
}

func extent(sources []chartSource) (start time.Time, length time.Duration) {
	var end time.Time
	for _, source := range sources {
		for _, point := range source.points {
			if start.IsZero() || point.Start.Before(start) {
				start = point.Start
			}
			if point.End.After(end) {
				end = point.End
			}
		}
	}
	return start, end.Sub(start)
}

func peakOf(sources []chartSource, metric job.Metric) (peak float64, known bool) {
	for _, source := range sources {
		for i := range source.points {
			if value, sampled := source.value(i, metric); sampled {
				peak = max(peak, value.Peak)
				known = true
			}
		}
	}
	return peak, known
}

// axes places times and values in a chart.
type axes struct {
	start  time.Time
	length time.Duration
	top    float64
}

func (a axes) x(moment time.Time) int {
	return int(chartWidth * float64(moment.Sub(a.start)) / float64(max(a.length, 1)))
}

func (a axes) y(value float64) float64 { return chartHeight * (1 - value/a.top) }

// bands has one for each window. Those of several tasks at the same time are drawn once.
func (a axes) bands(sources []chartSource) (bands []band) {
	const narrowest, most = 4, 32
	for _, source := range sources {
		for _, window := range cmp.Or(source.run.Tracing, &job.Tracing{}).Windows {
			from := max(a.x(window.OpenedAt), 0)
			to := min(a.x(cmp.Or(window.ClosedAt, a.start.Add(a.length))), chartWidth)
			isDrawn := slices.ContainsFunc(bands, func(b band) bool { return b.X <= (from+to)/2 && (from+to)/2 <= b.X+b.Width })
			if !window.OpenedAt.IsZero() && to >= from && !isDrawn && len(bands) < most {
				bands = append(bands, band{from, max(to-from, narrowest), fmt.Sprintf("window %d (%s)", window.Index, window.Kind)})
			}
		}
	}
	return bands
}

// paths draws a level step for each point, and leaves a gap where the metric is unknown.
func (a axes) paths(source chartSource, metric job.Metric) (peaks, means string) {
	const widestJoin = 2
	points := source.points
	var peakPath, meanPath []byte
	reached := 0
	for i := range points {
		value, sampled := source.value(i, metric)
		if !sampled {
			continue
		}
		from := a.x(points[i].Start)
		command := 'L'
		if peakPath == nil || from > reached+widestJoin {
			command = 'M'
		}
		reached = a.x(points[i].End)
		peakPath = fmt.Appendf(peakPath, "%c%d %.0fH%d", command, from, a.y(value.Peak), reached)
		meanPath = fmt.Appendf(meanPath, "%c%d %.0fH%d", command, from, a.y(value.Mean), reached)
	}
	return string(peakPath), string(meanPath)
}
