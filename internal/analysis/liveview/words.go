package liveview

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/gpuwrap/gpuwrap/internal/base/units"
	"github.com/gpuwrap/gpuwrap/internal/stored/job"
	"github.com/gpuwrap/gpuwrap/internal/stored/stacks"
)

const (
	// listWidth is how much of a sentence a list of numbers may take.
	listWidth = 32
	// maxNamedNodes is how many nodes are named, and not just counted.
	maxNamedNodes = 3
)

func distinct(numbers []int) []int {
	slices.Sort(numbers)
	return slices.Compact(numbers)
}

// distinctNames puts n2 before n10.
func distinctNames(names []string) []string {
	slices.SortFunc(names, compareNames)
	return slices.Compact(names)
}

func compareNames(a, b string) int { return cmp.Or(len(a)-len(b), strings.Compare(a, b)) }

// ranges writes sorted numbers as in "0-1023,1025-4095". What does not fit in width becomes "…".
func ranges(numbers []int, width int) string {
	var parts []string
	length := 0
	for start := 0; start < len(numbers); {
		end := start
		for end+1 < len(numbers) && numbers[end+1] == numbers[end]+1 {
			end++
		}
		part := strconv.Itoa(numbers[start])
		if end > start {
			part += "-" + strconv.Itoa(numbers[end])
		}
		length += len(part) + 1
		if len(parts) > 0 && length >= width {
			return strings.Join(parts, ",") + ",…"
		}
		parts = append(parts, part)
		start = end + 1
	}
	return strings.Join(parts, ",")
}

// numbered is as in "rank 3", "ranks 0-2" or "4,095 ranks (0-1023,1025-4095)".
func numbered(noun string, numbers []int, width int) string {
	const countedFrom = 5
	switch {
	case len(numbers) == 1:
		return noun + " " + ranges(numbers, width)
	case len(numbers) < countedFrom:
		return noun + "s " + ranges(numbers, width)
	}
	return fmt.Sprintf("%s (%s)", units.Plural(len(numbers), noun), ranges(numbers, width))
}

func nodeList(nodes []string) string {
	if len(nodes) > maxNamedNodes {
		return units.Plural(len(nodes), "node")
	}
	return strings.Join(nodes, ", ")
}

func stateWords(state stacks.State) string {
	switch state {
	case stacks.Disk:
		return "waiting for disk"
	case "":
		return "not read"
	}
	return string(state)
}

// roughly prints a time to the second.
func roughly(d time.Duration) string {
	switch {
	case d < 100*time.Second:
		return fmt.Sprintf("%d s", max(d, 0)/time.Second)
	case d < 48*time.Hour:
		return units.Duration(d)
	}
	return fmt.Sprintf("%d days", d/(24*time.Hour))
}

// libraryPath is a file's path below the directory that Python imports it from.
func libraryPath(file string) string {
	if at := strings.LastIndex(file, "-packages/"); at >= 0 {
		return file[at+len("-packages/"):]
	}
	if _, below, found := strings.Cut(file, "/lib/python3"); found {
		_, below, _ = strings.Cut(below, "/")
		return cmp.Or(below, file)
	}
	return file
}

// libraryName is the package or module that a library's file belongs to.
func libraryName(file string) string {
	if module, isFrozen := strings.CutPrefix(file, "<frozen "); isFrozen {
		name, _, _ := strings.Cut(strings.TrimSuffix(module, ">"), ".")
		return name
	}
	name, _, _ := strings.Cut(libraryPath(file), "/")
	return strings.TrimSuffix(cmp.Or(name, path.Base(file)), ".py")
}

// frameLine is as in "/home/u/train.py:12 in load". The path loses its start if the line is wider than width.
func frameLine(frame job.Frame, file string, width int) string {
	const shortestPath = 16
	rest := fmt.Sprintf(":%d in %s", frame.Line, frame.Function)
	room := max(width-utf8.RuneCountInString(rest), shortestPath)
	if runes := []rune(file); len(runes) > room {
		file = "…" + string(runes[len(runes)-room+1:])
	}
	return file + rest
}
