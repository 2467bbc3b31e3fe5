package fleet

import (
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/base/units"
)

// Period is the time from Since up to, but not including, Until. A zero time leaves that side open.
type Period struct{ Since, Until time.Time }

// calendarForms are the ways to write a year, a month and a day, with the length of each.
var calendarForms = []struct {
	layout              string
	years, months, days int
}{
	{layout: "2006", years: 1},
	{layout: "2006-1", months: 1},
	{layout: "2006-1-2", days: 1},
}

var clockForms = []string{"2006-1-2T15:04", "2006-1-2T15:04:05", "2006-1-2T15:04Z07:00", "2006-1-2T15:04:05Z07:00", "2006-1-2T15:04:05Z0700"}

// ParsePeriod reads a year, a month or a day, in now's time zone.
func ParsePeriod(text string, now time.Time) (Period, error) {
	switch text {
	case "today":
		return ParsePeriod(now.Format(time.DateOnly), now)
	case "yesterday":
		return ParsePeriod(now.AddDate(0, 0, -1).Format(time.DateOnly), now)
	case "this-month":
		return ParsePeriod(now.Format("2006-01"), now)
	case "last-month":
		return ParsePeriod(now.AddDate(0, 0, -now.Day()).Format("2006-01"), now)
	}
	for _, form := range calendarForms {
		if first, err := time.Parse(form.layout, text); err == nil && isPlausible(first) {
			next := first.AddDate(form.years, form.months, form.days)
			return Period{Since: dayBegins(first, now.Location()), Until: dayBegins(next, now.Location())}, nil
		}
	}
	return Period{}, fmt.Errorf("%q is not a year, month or day such as 2026, 2026-03, 2026-03-14, yesterday or last-month", text)
}

// ParseTime reads the beginning of a period, a date with a time, or a duration before now.
func ParseTime(text string, now time.Time) (time.Time, error) {
	if text == "now" {
		return now, nil
	}
	if period, err := ParsePeriod(text, now); err == nil {
		return period.Since, nil
	}
	for _, layout := range clockForms {
		if moment, err := time.ParseInLocation(layout, strings.Replace(text, " ", "T", 1), now.Location()); err == nil && isPlausible(moment) {
			return moment, nil
		}
	}
	// ParseDuration would take 30 for seconds, 9:00 for minutes and 12-01 for days, where other things are likely meant.
	_, notANumber := strconv.ParseFloat(text, 64)
	if ago, err := units.ParseDuration(text); err == nil && notANumber != nil && !strings.ContainsAny(text, ":-") {
		return now.Add(-ago), nil
	}
	return time.Time{}, fmt.Errorf("%q is not a time such as 2026-03, 2026-03-14 or 2026-03-14T09:30, nor a time ago such as 12h or 30d", text)
}

// isPlausible keeps to the years that Unix nanoseconds can hold.
func isPlausible(moment time.Time) bool { return moment.Year() >= 1700 && moment.Year() <= 2250 }

// dayBegins returns the first moment, in a zone, of a date that is given in UTC.
func dayBegins(date time.Time, zone *time.Location) time.Time {
	midnight := time.Date(date.Year(), date.Month(), date.Day(), 0, 0, 0, 0, zone)
	// Where summer time skips midnight, time.Date may give an hour of the day before.
	if midnight.Day() != date.Day() {
		_, midnight = midnight.ZoneBounds()
	}
	return midnight
}

// touches reports whether a job has any time in the period. One that took no time belongs to the period of its start.
func (p Period) touches(start, end time.Time) bool {
	return (end.After(p.Since) || !start.Before(p.Since)) && (p.Until.IsZero() || start.Before(p.Until))
}

// span is a stretch of time, in Unix nanoseconds.
type span struct{ start, end int64 }

// clip returns the part of a span that lies in the period.
func (p Period) clip(s span) span {
	if !p.Since.IsZero() {
		s.start = max(s.start, p.Since.UnixNano())
	}
	if !p.Until.IsZero() {
		s.end = min(s.end, p.Until.UnixNano())
	}
	return s
}

// shareIn is the share of a span that a part of it makes up.
func (s span) shareIn(part span) float64 {
	if part == s {
		return 1
	}
	return float64(part.end-part.start) / float64(s.end-s.start)
}

// cover widens the span to take in another.
func (s *span) cover(other span) {
	s.start = min(s.start, other.start)
	s.end = max(s.end, other.end)
}
