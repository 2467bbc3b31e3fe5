package render

import (
	"io"
	"strconv"

	"github.com/gpuwrap/gpuwrap/internal/analysis/report"
	"github.com/gpuwrap/gpuwrap/internal/base/text"
	"github.com/gpuwrap/gpuwrap/internal/base/units"
)

// Jobs prints a line for each job.
func Jobs(out io.Writer, jobs []report.Job) error {
	table := text.NewTable("JOB", "CLUSTER", "NAME", "STATE", "STARTED", ">TIME", ">TASKS", ">GPUS", ">TRACES")
	for _, j := range jobs {
		table.Add(j.Job, j.Cluster, text.Clip(j.Name, 30), j.State, j.StartedAt.Local().Format("2006-01-02 15:04"),
			units.Duration(j.ElapsedNS), strconv.Itoa(j.Tasks), strconv.Itoa(j.GPUs), strconv.Itoa(j.Windows))
	}
	var s screen
	s.add("", table.Lines()...)
	return s.writeTo(out)
}
