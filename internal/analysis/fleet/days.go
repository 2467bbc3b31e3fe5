package fleet

import (
	"maps"
	"slices"
	"time"
)

const nanosecondsPerDay = int64(24 * time.Hour)

// calendar sums by the day. Its keys count days since 1970, by the date in its zone.
type calendar struct {
	zone *time.Location
	days map[int64]*day
}

// day remembers its bounds, as a zone's rules are too slow to ask for each line.
type day struct {
	span
	amounts
	hasJobs bool
}

func (c calendar) day(number int64) *day {
	d := c.days[number]
	if d == nil {
		d = &day{span: span{start: dayBegins(dateOf(number), c.zone).UnixNano(), end: dayBegins(dateOf(number+1), c.zone).UnixNano()}}
		c.days[number] = d
	}
	return d
}

func dateOf(dayNumber int64) time.Time { return timeIn(time.UTC, dayNumber*nanosecondsPerDay) }

// spread shares amounts out among the days of a span. Rounding their running sum, and not each share, loses nothing.
func (c calendar) spread(s span, sum *amounts) {
	// No zone is a whole day behind UTC.
	number := s.start/nanosecondsPerDay - 1
	d := c.day(number)
	for d.end <= s.start {
		number++
		d = c.day(number)
	}
	var given amounts
	for {
		upToHere := *sum
		if d.end < s.end {
			upToHere.scale(s.shareIn(span{start: s.start, end: d.end}))
		}
		for i := range upToHere {
			d.amounts[i] += upToHere[i] - given[i]
		}
		d.hasJobs = true
		if d.end >= s.end {
			return
		}
		given = upToHere
		number++
		d = c.day(number)
	}
}

func (c calendar) absorb(other calendar) {
	for number, more := range other.days {
		d := c.day(number)
		d.add(&more.amounts)
		d.hasJobs = d.hasJobs || more.hasJobs
	}
}

func (c calendar) list() []Day {
	days := []Day{}
	for _, number := range slices.Sorted(maps.Keys(c.days)) {
		if d := c.days[number]; d.hasJobs {
			days = append(days, Day{Date: dateOf(number).Format(time.DateOnly), Figures: d.figures()})
		}
	}
	return days
}
