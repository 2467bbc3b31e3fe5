// Package units reads and prints sizes and durations the way Slurm users write them.
package units

import (
	"cmp"
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"
)

// Binary multiples of a byte.
const (
	KiB int64 = 1 << (10 * (iota + 1))
	MiB
	GiB
	TiB
)

// ParseSize reads 4G, 4GB and 4GiB alike as binary multiples, as Slurm does.
// A bare number is bytes.
func ParseSize(text string) (int64, error) {
	number := strings.ToLower(strings.TrimSpace(text))
	number = strings.TrimSuffix(number, "b")
	multiple := int64(1)
	for i, letter := range []string{"k", "m", "g", "t"} {
		if rest, ok := strings.CutSuffix(strings.TrimSuffix(number, "i"), letter); ok {
			number = rest
			multiple = KiB << (10 * i)
			break
		}
	}
	value, err := strconv.ParseFloat(strings.TrimSpace(number), 64)
	bytes := value * float64(multiple)
	if err != nil || !isBelow(bytes, math.MaxInt64) {
		return 0, fmt.Errorf("%q is not a size such as 200M or 4GiB", text)
	}
	return int64(bytes), nil
}

// ParseDuration reads 90, 90s, 1m30s, 1:30 and 0:01:30 alike, and days as 2d or 2-00:00:00.
func ParseDuration(text string) (time.Duration, error) {
	duration, ok := parseDuration(strings.ToLower(strings.ReplaceAll(text, " ", "")))
	if !ok {
		return 0, fmt.Errorf("%q is not a duration such as 90s, 5m or 1:30", text)
	}
	return duration, nil
}

func parseDuration(text string) (time.Duration, bool) {
	text = strings.TrimSpace(text)
	if duration, err := time.ParseDuration(text); err == nil && duration >= 0 {
		return duration, true
	}
	// The dash in 1e-3 is an exponent's.
	if at := strings.IndexAny(text, "d-"); at > 0 && text[at-1] != 'e' {
		return parseDays(text[:at], text[at], text[at+1:])
	}
	return parseClock(text)
}

// parseDays reads a number of days and the rest, which must be under a day.
func parseDays(number string, separator byte, rest string) (time.Duration, bool) {
	const day, maxDays = 24 * time.Hour, 1e5
	days, err := strconv.ParseFloat(number, 64)
	if err != nil || !isBelow(days, maxDays) || strings.ContainsAny(rest, "d-") {
		return 0, false
	}
	// Slurm's days are followed by hours, and perhaps minutes and seconds.
	if colons := strings.Count(rest, ":"); separator == '-' && colons < 2 {
		rest += strings.Repeat(":0", 2-colons)
	}
	more, ok := parseDuration(cmp.Or(rest, "0"))
	if !ok || more >= day {
		return 0, false
	}
	return time.Duration(days*24*float64(time.Hour)) + more, true
}

// parseClock reads [[HOURS:]MINUTES:]SECONDS.
func parseClock(text string) (time.Duration, bool) {
	fields := strings.Split(text, ":")
	if len(fields) > 3 {
		return 0, false
	}
	var seconds float64
	for i, field := range fields {
		value, err := strconv.ParseFloat(field, 64)
		if err != nil || value < 0 || i > 0 && value >= 60 {
			return 0, false
		}
		seconds = seconds*60 + value
	}
	if !isBelow(seconds, math.MaxInt64/float64(time.Second)) {
		return 0, false
	}
	return time.Duration(math.Round(seconds * float64(time.Second))), true
}

// isBelow reports whether value is from 0 up to limit, which NaN is not.
func isBelow(value, limit float64) bool { return value >= 0 && value < limit }

// Size prints bytes with three significant digits.
func Size(bytes int64) string {
	if bytes < KiB {
		return fmt.Sprintf("%d B", bytes)
	}
	value := float64(bytes) / 1024
	unit := 0
	names := []string{"KiB", "MiB", "GiB", "TiB", "PiB", "EiB"}
	for ; value >= 1024; unit++ {
		value /= 1024
	}
	return threeDigits(value) + " " + names[unit]
}

// Duration prints a duration with about three significant digits.
func Duration(d time.Duration) string {
	switch {
	case d == 0:
		return "0 s"
	case d < time.Microsecond:
		return fmt.Sprintf("%d ns", d)
	case d < time.Millisecond:
		return threeDigits(float64(d)/1e3) + " µs"
	case d < time.Second:
		return threeDigits(float64(d)/1e6) + " ms"
	case d < 100*time.Second:
		return threeDigits(d.Seconds()) + " s"
	case d < time.Hour:
		return fmt.Sprintf("%dm%02ds", d/time.Minute, d%time.Minute/time.Second)
	}
	return fmt.Sprintf("%dh%02dm", d/time.Hour, d%time.Hour/time.Minute)
}

// Count prints n with its thousands separated.
func Count(n int64) string {
	digits := strconv.FormatInt(n, 10)
	for i := len(digits) - 3; i > 0 && digits[i-1] != '-'; i -= 3 {
		digits = digits[:i] + "," + digits[i:]
	}
	return digits
}

// Plural prints a count and its noun.
func Plural[N int | int64](n N, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return Count(int64(n)) + " " + noun
}

func threeDigits(value float64) string {
	decimals := 0
	switch {
	case value < 10:
		decimals = 2
	case value < 100:
		decimals = 1
	}
	return strconv.FormatFloat(value, 'f', decimals, 64)
}
