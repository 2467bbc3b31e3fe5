package slurm

import (
	"fmt"
	"strconv"
	"strings"
)

// maxNames bounds the expansion of a list that comes from the environment.
const maxNames = 1 << 17

// ExpandList expands Slurm's bracket notation, as in "n[01-03,7]-ib,login".
func ExpandList(list string) ([]string, error) {
	var names []string
	depth := 0 // of brackets
	start := 0 // of the current name
	for i, c := range list + "," {
		switch {
		case c == '[':
			depth++
		case c == ']':
			depth--
		case depth == 0 && (c == ',' || c == ' '):
			if i > start {
				expanded, err := expandName(list[start:i], maxNames-len(names))
				if err != nil {
					return nil, fmt.Errorf("list %q: %w", list, err)
				}
				names = append(names, expanded...)
			}
			start = i + 1
		}
		if depth < 0 || depth > 1 {
			break
		}
	}
	if depth != 0 {
		return nil, fmt.Errorf("list %q: unbalanced brackets", list)
	}
	return names, nil
}

// expandName expands one entry of a list, into at most room names.
func expandName(pattern string, room int) ([]string, error) {
	names := []string{""}
	for pattern != "" {
		literal, rest, bracketed := strings.Cut(pattern, "[")
		numbers := []string{""}
		pattern = ""
		if bracketed {
			var ranges string
			var err error
			ranges, pattern, _ = strings.Cut(rest, "]")
			numbers, err = ExpandRanges(ranges)
			if err != nil {
				return nil, err
			}
		}
		if len(names)*len(numbers) > room {
			return nil, fmt.Errorf("more than %d names", maxNames)
		}
		longer := make([]string, 0, len(names)*len(numbers))
		for _, name := range names {
			for _, number := range numbers {
				longer = append(longer, name+literal+number)
			}
		}
		names = longer
	}
	return names, nil
}

// ExpandRanges expands "01-03,7", keeping each range's zero padding.
func ExpandRanges(ranges string) ([]string, error) {
	var numbers []string
	for span := range strings.SplitSeq(ranges, ",") {
		first, last, isRange := strings.Cut(span, "-")
		if !isRange {
			last = first
		}
		low, lowErr := strconv.ParseUint(first, 10, 62)
		high, highErr := strconv.ParseUint(last, 10, 62)
		if lowErr != nil || highErr != nil || low > high {
			return nil, fmt.Errorf("%q is not a number or a range such as 0-3", span)
		}
		if uint64(len(numbers))+high-low >= maxNames {
			return nil, fmt.Errorf("more than %d numbers", maxNames)
		}
		for n := low; n <= high; n++ {
			numbers = append(numbers, fmt.Sprintf("%0*d", len(first), n))
		}
	}
	return numbers, nil
}

// ParseNumbers reads a list such as "0,2-3".
func ParseNumbers(list string) ([]int, error) {
	words, err := ExpandRanges(list)
	numbers := make([]int, len(words))
	for i, word := range words {
		numbers[i], _ = strconv.Atoi(word) // ExpandRanges wrote it
	}
	return numbers, err
}

// ExpandCounts reads a per-node list such as "72(x2),36".
func ExpandCounts(list string) ([]int, error) {
	var counts []int
	for item := range strings.SplitSeq(list, ",") {
		number, times, repeated := strings.Cut(item, "(x")
		closed := true
		if repeated {
			times, closed = strings.CutSuffix(times, ")")
		} else {
			times = "1"
		}
		count, countErr := strconv.ParseUint(number, 10, 31)
		repeats, repeatsErr := strconv.ParseUint(times, 10, 31)
		if !closed || countErr != nil || repeatsErr != nil || repeats == 0 || len(counts)+int(repeats) > maxNames {
			return nil, fmt.Errorf("%q is not a list of counts such as 72(x2),36", list)
		}
		for range repeats {
			counts = append(counts, int(count))
		}
	}
	return counts, nil
}
