// Package render shows a report or a diff to people, as text or as one HTML page. It judges nothing.
//
// Names in a report come from users and their traces. Both forms show control characters as escapes.
package render

import (
	"fmt"
	"slices"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/base/units"
)

const unknown = "unknown"

func duration(ns int64) string { return units.Duration(time.Duration(ns)) }

func percent(part, whole int64) string {
	if whole <= 0 {
		return unknown
	}
	return fmt.Sprintf("%.0f%%", 100*float64(part)/float64(whole))
}

func energy(joules float64) string {
	const wattHour = 3600
	if joules < 1000*wattHour {
		return fmt.Sprintf("%.3g Wh", joules/wattHour)
	}
	return fmt.Sprintf("%.1f kWh", joules/(1000*wattHour))
}

func first[T any](all []T, limit int) []T { return all[:min(len(all), limit)] }

// pickRows chooses at most limit rows, and keeps their order. Rows that matter get their places first.
func pickRows[T any](rows []T, limit int, matters func(T) bool) []T {
	placesForOthers := limit
	for _, row := range rows {
		if matters(row) {
			placesForOthers--
		}
	}
	var picked []T
	for _, row := range rows {
		switch {
		case len(picked) == limit:
			return picked
		case matters(row):
			picked = append(picked, row)
		case placesForOthers > 0:
			placesForOthers--
			picked = append(picked, row)
		}
	}
	return picked
}

// leftOut is the line that counts the rows that are not shown, if there are any.
func leftOut(count int) []string {
	if count <= 0 {
		return nil
	}
	return []string{fmt.Sprintf("and %s more; --json lists all", units.Count(int64(count)))}
}

func sortedSet(lines []string) []string {
	slices.Sort(lines)
	return slices.Compact(lines)
}
