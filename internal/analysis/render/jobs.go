package render

import (
	"cmp"
	"io"
	"strconv"
	"strings"

	"github.com/gpuwrap/gpuwrap/internal/analysis/report"
	"github.com/gpuwrap/gpuwrap/internal/base/text"
	"github.com/gpuwrap/gpuwrap/internal/base/units"
)

// Jobs prints a line for each job.
func Jobs(out io.Writer, jobs []report.Job) error {
	// Scripts count the columns, so new ones go last.
	table := text.NewTable("JOB", "CLUSTER", "NAME", "STATE", "STARTED", ">TIME", ">TASKS", ">GPUS", ">TRACES", "ENDED BY", "LABEL")
	for _, j := range jobs {
		labels := cmp.Or(strings.Join(j.Labels, ", "), j.Label)
		traces := "unknown"
		if j.Traces != nil {
			traces = strconv.Itoa(*j.Traces)
		}
		state := j.State
		if j.EndUnknown {
			state = "ended"
		}
		if j.Pending != "" {
			state = report.StatePending
		}
		table.Add(j.Job, j.Cluster, text.Clip(j.Name, 30), state, j.StartedAt.Local().Format("2006-01-02 15:04"),
			units.Duration(j.ElapsedNS), strconv.Itoa(j.Tasks), strconv.Itoa(j.GPUs), traces, j.Ending(), text.Clip(labels, 30))
	}
	var s screen
	s.add("", table.Lines()...)
	return s.writeTo(out)
}
