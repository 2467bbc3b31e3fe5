package slurm

import (
	"context"
	"fmt"
	"iter"
	"strconv"
	"strings"
)

// Both commands print the same first columns. squeue gives the array and its elements apart, and sacct as 12_[4-9].
const (
	listedByQueue      = "--Format=ArrayJobID:_,ArrayTaskID:|,UserID:|,State:|,Reason:|"
	listedByAccounting = "--format=JobID,UID,State"
)

// Listed is a job, or those elements of an array that share a state.
type Listed struct {
	// Job is the array's number, for an array.
	Job string
	// Elements is "" outside an array, and otherwise like 4 or 4-20:2,31.
	Elements string
	UID      int
	State    string
	// Reason says why it is pending. Only squeue gives it.
	Reason string
}

// Name is as squeue writes it: 12, 12_4 or 12_[4-9].
func (l Listed) Name() string {
	switch {
	case l.Elements == "":
		return l.Job
	case isDigits(l.Elements):
		return l.Job + "_" + l.Elements
	}
	return l.Job + "_[" + l.Elements + "]"
}

// Indexes yields the elements one by one. There may be millions.
func (l Listed) Indexes() iter.Seq[int] {
	return func(yield func(int) bool) {
		for span := range strings.SplitSeq(l.Elements, ",") {
			first, last, stride := parseSpan(span)
			for index := first; index <= last; index += stride {
				if !yield(index) {
					return
				}
			}
		}
	}
}

// Includes reports whether a job, 12 or 12_4, is among those listed.
func (l Listed) Includes(job string) bool {
	array, element, inArray := strings.Cut(job, "_")
	if array != l.Job || !inArray {
		return job == l.Name()
	}
	index, err := strconv.Atoi(element)
	for span := range strings.SplitSeq(l.Elements, ",") {
		first, last, stride := parseSpan(span)
		if err == nil && first <= index && index <= last && (index-first)%stride == 0 {
			return true
		}
	}
	return false
}

// parseSpan reads 4, 4-9 or 4-20:2. Anything else is an empty span.
func parseSpan(span string) (first, last, stride int) {
	number := func(digits string, otherwise int) int {
		value, err := strconv.ParseUint(digits, 10, 30)
		if err != nil {
			return otherwise
		}
		return int(value)
	}
	span, step, _ := strings.Cut(span, ":")
	from, to, isRange := strings.Cut(span, "-")
	if !isRange {
		to = from
	}
	if number(from, -1) < 0 {
		return 0, -1, 1
	}
	return number(from, 0), number(to, -1), max(number(step, 1), 1)
}

func isDigits(text string) bool { return text != "" && strings.Trim(text, "0123456789") == "" }

// Waiting lists a user's pending jobs. It is empty if Slurm is absent or down.
func (c Client) Waiting(ctx context.Context, uid int) []Listed {
	if Env(c.Env.Get).FindConf().Path() == "" {
		return nil
	}
	return c.list(ctx, "squeue", "--noheader", "--all", "--states=PENDING", listedByQueue, fmt.Sprint("--user=", uid))
}

// Elements lists what the site's database, and then the controller, know of an array. The later entry is the newer.
func (c Client) Elements(ctx context.Context, array string) []Listed {
	recorded := c.list(ctx, "sacct", "--noheader", "--parsable2", "--allocations", listedByAccounting, "--jobs="+array)
	return append(recorded, c.list(ctx, "squeue", "--noheader", "--all", "--states=all", listedByQueue, "--jobs="+array)...)
}

func (c Client) list(ctx context.Context, program string, args ...string) []Listed {
	// Without this, both cut a list of elements short.
	c.Env = c.Env.With("SLURM_BITSTR_LEN=0")
	output, _ := c.output(ctx, program, args...)
	return parseListing(output)
}

// parseListing skips the lines that are no jobs, such as a site's banner.
func parseListing(output string) (all []Listed) {
	for line := range strings.Lines(output) {
		columns := strings.SplitN(strings.TrimSpace(line), "|", 4)
		job, elements, _ := strings.Cut(columns[0], "_")
		if len(columns) < 3 || !isDigits(job) {
			continue
		}
		listed := Listed{Job: job, UID: -1}
		// What follows a % is how many may run at once.
		listed.Elements, _, _ = strings.Cut(strings.Trim(elements, "[]"), "%")
		if elements == "N/A" {
			listed.Elements = ""
		}
		if uid, err := strconv.Atoi(columns[1]); err == nil {
			listed.UID = uid
		}
		listed.State, _, _ = strings.Cut(columns[2], " ")
		if len(columns) > 3 {
			listed.Reason = strings.TrimSuffix(columns[3], "|")
		}
		all = append(all, listed)
	}
	return all
}
