package fleetview

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/analysis/fleet"
)

// A chart's coordinates, as in page.html.
const (
	chartWidth  = 1000
	chartHeight = 200
)

// A chart has a bar for each day, or for several if there would be more than mostBars.
const (
	mostBars   = 400
	fewestBars = 7
	day        = 24 * time.Hour
)

type chart struct {
	Title string
	// Values label the top, middle and bottom, and Dates the left, middle and right.
	Values, Dates []string
	Bars          []bar
}

type bar struct {
	X, Width float64
	Hover    string
	Layers   []layer
}

// layer is one part of a stacked bar. Its class gives its colour.
type layer struct {
	Class     string
	Y, Height float64
}

// stretch is the sums of the days that one bar stands for.
type stretch struct {
	first                       time.Time
	used, idle, unknown, joules float64
	isMetered                   bool
}

// amount is one layer's value.
type amount struct {
	class string
	value float64
}

func chartsOf(days []fleet.Day) []chart {
	if len(days) == 0 {
		return nil
	}
	stretches, daysEach := stretchesOf(days)
	each := "a day"
	if daysEach > 1 {
		each = fmt.Sprintf("in each %d days", daysEach)
	}
	charts := []chart{
		newChart("GPU-hours "+each, 0, stretches, func(s stretch) []amount {
			return []amount{{"used", s.used / secondsPerHour}, {"idle", s.idle / secondsPerHour}, {unknown, s.unknown / secondsPerHour}}
		}),
		newChart("Load, in percent of the measured time", 100, stretches, func(s stretch) []amount {
			if s.used+s.idle == 0 {
				return nil
			}
			return []amount{{"used", 100 * (s.used / (s.used + s.idle))}}
		}),
		newChart("Known energy, in kWh "+each, 0, stretches, func(s stretch) []amount {
			if !s.isMetered {
				return nil
			}
			return []amount{{"energy", s.joules / joulesPerKWh}}
		}),
	}
	return slices.DeleteFunc(charts, func(c chart) bool { return len(c.Bars) == 0 })
}

func stretchesOf(days []fleet.Day) (stretches []stretch, daysEach int) {
	dateOf := func(d fleet.Day) time.Time {
		date, _ := time.Parse(time.DateOnly, d.Date) // the report wrote it
		return date
	}
	first := dateOf(days[0])
	length := int(dateOf(days[len(days)-1]).Sub(first)/day) + 1
	daysEach = (length + mostBars - 1) / mostBars
	stretches = make([]stretch, max((length+daysEach-1)/daysEach, fewestBars))
	for i := range stretches {
		stretches[i].first = first.AddDate(0, 0, i*daysEach)
	}
	for _, d := range days {
		s := &stretches[int(dateOf(d).Sub(first)/day)/daysEach]
		s.used += orZero(d.Used)
		s.idle += orZero(d.Idle)
		s.unknown += d.Unknown
		s.joules += orZero(d.Energy)
		s.isMetered = s.isMetered || d.Energy != nil
	}
	return stretches, daysEach
}

// orZero is for drawing, where an unknown figure takes no room.
func orZero(figure *float64) float64 {
	if figure == nil {
		return 0
	}
	return *figure
}

// newChart makes a scale that reaches at least highest.
func newChart(title string, highest float64, stretches []stretch, amountsOf func(stretch) []amount) chart {
	for _, s := range stretches {
		var sum float64
		for _, a := range amountsOf(s) {
			sum += a.value
		}
		highest = max(highest, sum)
	}
	top := roundUp(highest)
	c := chart{Title: title, Values: []string{number(top), number(top / 2), "0"}}
	for _, at := range []int{0, len(stretches) / 2, len(stretches) - 1} {
		c.Dates = append(c.Dates, stretches[at].first.Format(time.DateOnly))
	}
	step := chartWidth / float64(len(stretches))
	// Narrow bars with gaps between them would shimmer.
	gap := 0.0
	if step >= 10 {
		gap = step / 8
	}
	for i, s := range stretches {
		b := bar{X: float64(i)*step + gap/2, Width: step - gap}
		var words []string
		y := float64(chartHeight)
		for _, a := range amountsOf(s) {
			height := a.value / top * chartHeight
			y -= height
			b.Layers = append(b.Layers, layer{Class: a.class, Y: y, Height: height})
			words = append(words, a.class+" "+number(a.value))
		}
		if len(b.Layers) > 0 {
			b.Hover = s.first.Format(time.DateOnly) + ": " + strings.Join(words, ", ")
			c.Bars = append(c.Bars, b)
		}
	}
	return c
}

// roundUp returns the next value whose half is round too.
func roundUp(value float64) float64 {
	if value <= 0 {
		return 1
	}
	step := math.Pow(10, math.Floor(math.Log10(value)))
	if value < 3*step {
		step /= 5
	}
	return math.Ceil(value/step) * step
}
