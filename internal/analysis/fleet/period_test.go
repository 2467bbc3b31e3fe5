package fleet

import (
	"testing"
	"time"
	_ "time/tzdata" // for hosts without zone files

	. "github.com/gpuwrap/gpuwrap/test/expect"
)

var now = time.Date(2026, 3, 31, 10, 0, 0, 0, time.FixedZone("", 3600))

func TestTimesAreReadInTheLocalZone(t *testing.T) {
	for text, want := range map[string]string{
		"2025":                      "2025-01-01T00:00:00+01:00",
		"2026-03":                   "2026-03-01T00:00:00+01:00",
		"2026-3-4":                  "2026-03-04T00:00:00+01:00",
		"2026-03-14 09:30":          "2026-03-14T09:30:00+01:00",
		"2026-03-14T09:30:15Z":      "2026-03-14T09:30:15Z",
		"2026-03-14T09:30:15-05:00": "2026-03-14T09:30:15-05:00",
		"30d":                       "2026-03-01T10:00:00+01:00",
		"1h30m":                     "2026-03-31T08:30:00+01:00",
		"yesterday":                 "2026-03-30T00:00:00+01:00",
		"now":                       "2026-03-31T10:00:00+01:00",
	} {
		got, err := ParseTime(text, now)
		Must(t, err)
		Equal(t, text, got.Format(time.RFC3339), want)
	}
}

func TestAnAmbiguousTimeIsRefused(t *testing.T) {
	for _, text := range []string{"", "30", "9:00", "12-01", "01/02/2026", "20260314", "2026-02-30", "2026-13", "-3d", "0001", "9999"} {
		_, err := ParseTime(text, now)
		Fails(t, err, "is not a time such as")
	}
}

func TestAPeriodIsAWholeYearMonthOrDay(t *testing.T) {
	for text, want := range map[string]string{
		"2025":       "2025-01-01 2026-01-01",
		"2025-12":    "2025-12-01 2026-01-01",
		"today":      "2026-03-31 2026-04-01",
		"this-month": "2026-03-01 2026-04-01",
		"last-month": "2026-02-01 2026-03-01",
	} {
		period, err := ParsePeriod(text, now)
		Must(t, err)
		Equal(t, text, period.Since.Format(time.DateOnly)+" "+period.Until.Format(time.DateOnly), want)
	}
}

func TestADayWithNoMidnightBeginsAtOne(t *testing.T) {
	santiago, err := time.LoadLocation("America/Santiago")
	Must(t, err)
	period, err := ParsePeriod("2024-09-08", now.In(santiago))
	Must(t, err)
	Equal(t, "its start", period.Since.Format(time.DateTime), "2024-09-08 01:00:00")
	Equal(t, "its length", period.Until.Sub(period.Since), 23*time.Hour)
}
