package render

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/gpuwrap/gpuwrap/internal/analysis/findings"
	"github.com/gpuwrap/gpuwrap/internal/analysis/report"
	"github.com/gpuwrap/gpuwrap/internal/base/text"
	"github.com/gpuwrap/gpuwrap/internal/stored/job"
)

// ownerCell names a run in a table that has many other columns. A local run's long id is cut to its random end.
func ownerCell(name, label string) string {
	if strings.HasPrefix(name, job.LocalCluster+"-") {
		name = job.LocalCluster + "-…" + name[strings.LastIndex(name, "-")+1:]
	}
	return report.RunTitle(name, text.Clip(label, 24))
}

// numberList writes sorted numbers as Slurm does: 0-3,8.
func numberList(numbers []int) string {
	var ranges []string
	for start := 0; start < len(numbers); {
		end := start
		for end+1 < len(numbers) && numbers[end+1] == numbers[end]+1 {
			end++
		}
		span := strconv.Itoa(numbers[start])
		if end > start {
			span += "-" + strconv.Itoa(numbers[end])
		}
		ranges = append(ranges, span)
		start = end + 1
	}
	return text.Clip(strings.Join(ranges, ","), 20)
}

// shortUUID keeps the first group of digits, which CUDA_VISIBLE_DEVICES accepts for the whole.
func shortUUID(uuid string) string {
	length := len("1a2b3c4d")
	if strings.HasPrefix(uuid, "GPU-") || strings.HasPrefix(uuid, "MIG-") {
		length += len("GPU-")
	}
	return uuid[:min(len(uuid), length)]
}

func modelCell(gpu job.GPU) string {
	model := text.Clip(strings.TrimPrefix(gpu.Name, "NVIDIA "), 30)
	if gpu.Profile != "" && !strings.Contains(model, gpu.Profile) {
		model += " " + text.Clip(gpu.Profile, 16)
	}
	return strings.TrimSpace(model)
}

func indexCell(index *int) string {
	if index == nil {
		return ""
	}
	return strconv.Itoa(*index)
}

// gpuCell names a GPU in one cell.
func gpuCell(index *int, gpu job.GPU) string {
	return strings.Join(strings.Fields(indexCell(index)+" "+modelCell(gpu)+" "+shortUUID(gpu.UUID)), " ")
}

// workerGPUCell falls back on the trace's own number for the GPU, which counts only those that the process saw.
func workerGPUCell(w *findings.Worker) string {
	traced := job.GPU{Name: w.GPU.Name, UUID: w.GPU.UUID}
	gpu, found := report.GPUOf(w)
	if !found {
		return gpuCell(&w.Device, traced)
	}
	gpu.Name = cmp.Or(gpu.Name, traced.Name)
	return gpuCell(cmp.Or(report.IndexOnNode(w.Run, gpu), &w.Device), gpu)
}

// traceGPUCell names the GPUs of a trace's task, or else those in its file.
func traceGPUCell(t report.Trace, run *job.Run) string {
	var gpus []job.GPU
	var indexes []int
	if run != nil {
		gpus = run.Limits.GPUs
	}
	for position, gpu := range gpus {
		indexes = append(indexes, *cmp.Or(report.IndexOnNode(run, gpu), &position))
	}
	if len(gpus) == 0 {
		for _, gpu := range t.GPUs {
			gpus = append(gpus, job.GPU{Name: gpu.Name, UUID: gpu.UUID})
			indexes = append(indexes, gpu.Device)
		}
	}
	switch len(gpus) {
	case 0:
		return ""
	case 1:
		return gpuCell(&indexes[0], gpus[0])
	}
	slices.Sort(indexes)
	return fmt.Sprint(numberList(slices.Compact(indexes)), " ", modelCell(gpus[0]))
}
