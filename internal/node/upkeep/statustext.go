package upkeep

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/base/text"
	"github.com/gpuwrap/gpuwrap/internal/base/units"
	"github.com/gpuwrap/gpuwrap/internal/stored/job"
)

// Lines is the text form of the status.
func (s Status) Lines() []string {
	lines := append(s.jobLines(), s.pauseLine())
	if len(s.Waiting) > 0 {
		lines = append(lines, "", "Waiting to be archived:")
		lines = append(lines, s.waitingLines()...)
	}
	for _, problem := range s.Problems {
		lines = append(lines, text.Printable(problem))
	}
	return lines
}

func (s Status) jobLines() []string {
	if len(s.Jobs) == 0 {
		return []string{"No job holds a GPU here."}
	}
	table := text.NewTable("JOB", "USER", "SINCE", "GPUS", "COUNTER LEASE", "NOTE")
	for _, h := range s.Jobs {
		lease := "none"
		if h.Lease != nil {
			lease = "until " + localTime(h.Lease.Until)
		}
		var gpus []string
		for _, gpu := range h.GPUs {
			gpus = append(gpus, gpu.Label())
		}
		table.Add(h.Job, h.User, localTime(h.Since), strings.Join(gpus, ","), lease, strings.Join(h.notes(), "; "))
	}
	return table.Lines()
}

func (h Holding) notes() (notes []string) {
	if slices.ContainsFunc(h.GPUs, func(g job.GPU) bool { return g.Shared }) {
		notes = append(notes, "may be shared")
	}
	if h.Foreign.Processes > 0 {
		notes = append(notes, fmt.Sprintf("foreign processes at its start: %d, %s", h.Foreign.Processes, units.Size(h.Foreign.MemoryBytes)))
	}
	if h.Stale != "" {
		notes = append(notes, "stale: "+h.Stale)
	} else if h.LeaseOverdue() {
		notes = append(notes, "stale: the lease's time is up")
	}
	return notes
}

func (s Status) pauseLine() string {
	if s.PausedSince == nil {
		return "gpuwrap has not paused DCGM."
	}
	paused := "DCGM has been paused since " + localTime(*s.PausedSince)
	if s.ResumeDue {
		return paused + ", and its resume has failed so far."
	}
	return paused + "."
}

func (s Status) waitingLines() []string {
	table := text.NewTable("JOB", "USER", "ENDED", ">SIZE", ">TRIES", "LAST ERROR")
	for _, w := range s.Waiting {
		size := ""
		if w.Bytes > 0 {
			size = units.Size(w.Bytes)
		}
		table.Add(w.Job, w.User, localTime(w.Since), size, strconv.Itoa(w.Tries), text.Clip(w.Error, 200))
	}
	return table.Lines()
}

func localTime(t time.Time) string { return t.Local().Format(time.DateTime) }
