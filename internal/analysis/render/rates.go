package render

import (
	"fmt"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/analysis/report"
	"github.com/gpuwrap/gpuwrap/internal/base/units"
)

func byteRate(perSecond float64) string { return units.Size(int64(perSecond)) + "/s" }

// flow adds up bytes in two directions, and the time that they were counted for.
type flow struct{ in, out, seconds float64 }

func (f *flow) add(in, out int64, span time.Duration) {
	if span > 0 {
		f.in += float64(in)
		f.out += float64(out)
		f.seconds += span.Seconds()
	}
}

func (f flow) describe(format string) string {
	return fmt.Sprintf(format, byteRate(f.in/f.seconds), byteRate(f.out/f.seconds))
}

// rateRemarks gives the mean rates of a task and of a node, over the tasks for which they are known.
func rateRemarks(tasks []report.Task) (remarks []string) {
	var disk, all, network flow
	for _, task := range tasks {
		if task.Disk != nil {
			disk.add(task.Disk.Read, task.Disk.Written, task.ElapsedNS)
			all.add(task.Disk.AllRead, task.Disk.AllWritten, task.ElapsedNS)
		}
		if task.NodeNetwork != nil {
			network.add(task.NodeNetwork.Received, task.NodeNetwork.Sent, task.NodeNetwork.Span)
		}
	}
	if disk.seconds > 0 {
		remarks = append(remarks, disk.describe("Disk, mean for a task: %s read, %s written"))
	}
	if all.in+all.out > 2*(disk.in+disk.out)+all.seconds*float64(units.MiB) {
		remarks = append(remarks, all.describe("With the cache, pipes and network file systems: %s read, %s written"))
	}
	if network.seconds > 0 {
		remarks = append(remarks, network.describe("Network, mean for a whole node: %s received, %s sent"))
	}
	return remarks
}
