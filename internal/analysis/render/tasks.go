package render

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/gpuwrap/gpuwrap/internal/analysis/report"
	"github.com/gpuwrap/gpuwrap/internal/base/units"
	"github.com/gpuwrap/gpuwrap/internal/stored/archive"
)

var taskHeadings = []string{"TASK", "NODE", "END", ">TIME", "CPUS USED", "PEAK MEMORY", "GPUS"}

func taskCells(t report.Task, labels runLabels) []string {
	return []string{labels.of(t.Key), t.Node, ending(t), units.Duration(t.ElapsedNS), cpuUse(t), memoryUse(t), gpuModels(t)}
}

func hasNotSucceeded(t report.Task) bool { return t.ExitCode == nil || *t.ExitCode != 0 }

// taskRemarks gives each distinct remark once.
func taskRemarks(tasks []report.Task) (remarks []string) {
	for _, task := range tasks {
		if task.GPUNote != "" && len(task.GPUs) > 0 {
			remarks = append(remarks, "GPUs not identified: "+task.GPUNote)
		}
		if task.Ray != nil && task.Ray.Failure != "" {
			remarks = append(remarks, "Ray failed: "+task.Ray.Failure)
		}
		if task.Untraced != "" {
			remarks = append(remarks, "Not traced: "+task.Untraced)
		}
	}
	return append(rateRemarks(tasks), sortedSet(remarks)...)
}

func ending(t report.Task) string {
	var how string
	switch {
	case t.Signal != "":
		how = t.Signal
	case t.ExitCode != nil:
		how = fmt.Sprint("exit ", *t.ExitCode)
	case t.State == archive.Running:
		how = "running"
	case t.ByNode && t.State == archive.Finished:
		how = unknown
	default:
		how = "killed"
	}
	if t.OOMKills != nil && *t.OOMKills > 0 {
		how += ", " + units.Plural(*t.OOMKills, "OOM kill")
	}
	return how
}

func cpuUse(t report.Task) string {
	wasNeverSampled := t.ExitCode == nil && t.CPUNS == 0 || t.CPUUnknown
	if t.ElapsedNS <= 0 || wasNeverSampled {
		return fmt.Sprintf("%s of %d", unknown, t.CPUs)
	}
	return fmt.Sprintf("%.2f of %d", float64(t.CPUNS)/float64(t.ElapsedNS), t.CPUs)
}

func memoryUse(t report.Task) string {
	use := unknown
	if t.PeakMemoryBytes != nil {
		use = units.Size(*t.PeakMemoryBytes)
	}
	switch {
	case t.MemoryLimitBytes == nil && t.ByNode:
		use += ", limit unknown"
	case t.MemoryLimitBytes == nil:
		use += ", no limit"
	case t.MemorySharedBy > 1:
		use += fmt.Sprintf(" of %s shared by %d", units.Size(*t.MemoryLimitBytes), t.MemorySharedBy)
	default:
		use += " of " + units.Size(*t.MemoryLimitBytes)
	}
	if t.NeededMoreMemory {
		use += ", needed more"
	}
	return use
}

func gpuModels(t report.Task) string {
	if len(t.GPUs) == 0 {
		return "none"
	}
	var models []string
	for _, gpu := range t.GPUs {
		models = append(models, cmp.Or(strings.TrimPrefix(gpu.Name, "NVIDIA "), "GPU"))
	}
	return fmt.Sprintf("%d × %s", len(t.GPUs), strings.Join(sortedSet(models), ", "))
}
