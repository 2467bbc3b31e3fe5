package jobstats

import (
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"math"
	"strconv"

	"github.com/gpuwrap/gpuwrap/internal/stored/records"
	"github.com/gpuwrap/gpuwrap/internal/system/slurm"
)

// Summary is a job in jobstats's format. The format cannot say "unknown", so such a figure is left out.
type Summary struct {
	GPUs int `json:"gpus"`
	// Seconds is the job's wall time.
	Seconds int64           `json:"total_time"`
	Nodes   map[string]Node `json:"nodes"`
}

// Node is a job's use of one node. Readers divide by CPUs and by the totals, so each comes only with its figure.
type Node struct {
	CPUs        int      `json:"cpus,omitempty"`
	CPUSeconds  *float64 `json:"total_time,omitempty"`
	TotalMemory int64    `json:"total_memory,omitempty"`
	PeakMemory  *int64   `json:"used_memory,omitempty"`
	// These are by gpuName.
	GPUTotalMemory map[string]int64   `json:"gpu_total_memory,omitempty"`
	GPUPeakMemory  map[string]int64   `json:"gpu_used_memory,omitempty"`
	GPULoad        map[string]float64 `json:"gpu_utilization,omitempty"`
}

// summarize merges one line for each node. A node with no figures is left out, as jobstats fails on an empty one.
func summarize(job slurm.Allocation, lines map[string]records.Line) Summary {
	wall := job.End.Sub(job.Start).Seconds()
	summary := Summary{Seconds: int64(wall), Nodes: map[string]Node{}}
	for name, line := range lines {
		node := describeNode(line, wall)
		if node.CPUSeconds != nil || node.PeakMemory != nil || len(node.GPULoad) > 0 {
			summary.Nodes[name] = node
		}
	}
	summary.GPUs = max(job.GPUs, countGPUs(lines))
	return summary
}

func countGPUs(lines map[string]records.Line) (count int) {
	for _, line := range lines {
		count += line.GPUCount
	}
	return count
}

func describeNode(line records.Line, wall float64) Node {
	node := Node{GPUTotalMemory: map[string]int64{}, GPUPeakMemory: map[string]int64{}, GPULoad: map[string]float64{}}
	// A node holds a job a little longer than Slurm counts, and far longer if it missed the end.
	held := min(line.Seconds, wall)
	if isPositive(line.CPUs) && line.CPUSeconds != nil && speaksFor(line.CPUMeasuredSeconds, held) {
		// Readers divide by the wall time, and would take the time that was not measured for idle.
		seconds := *line.CPUSeconds * max(held/line.CPUMeasuredSeconds, 1)
		node.CPUs = *line.CPUs
		node.CPUSeconds = new(tenths(seconds))
	}
	if isPositive(line.MemoryLimit) && line.PeakMemory != nil {
		node.TotalMemory = *line.MemoryLimit
		node.PeakMemory = line.PeakMemory
	}
	for place, gpu := range line.GPUUsage {
		// reportseff shows a load of 0 for a GPU that has only its memory. A shared card's figures are not this job's.
		if gpu.Shared || gpu.MeanLoad == nil || !speaksFor(gpu.MeasuredSeconds, held) || outlasts(gpu.MeasuredSeconds, wall) {
			continue
		}
		name := gpuName(gpu, place)
		node.GPULoad[name] = tenths(*gpu.MeanLoad)
		if isPositive(gpu.TotalMemory) && gpu.PeakMemory != nil {
			node.GPUTotalMemory[name] = *gpu.TotalMemory
			node.GPUPeakMemory[name] = *gpu.PeakMemory
		}
	}
	return node
}

// speaksFor reports whether enough of a job was measured for its mean to stand without a remark.
func speaksFor(measured, held float64) bool { return measured > 0 && measured >= held/2 }

// outlasts reports whether a mean takes in much time from outside the job, as it does when the Epilog was missed.
func outlasts(measured, wall float64) bool {
	const hooksSeconds = 15
	return measured > 1.25*wall+hooksSeconds
}

func isPositive[N int | int64](number *N) bool { return number != nil && *number > 0 }

func tenths(value float64) float64 { return math.Round(value*10) / 10 }

// gpuName is the card's minor number. Slices share that, so each also gets its place among the job's GPUs on the node.
func gpuName(gpu records.GPUUse, place int) string {
	switch {
	case gpu.Minor == nil:
		return fmt.Sprint("?", place)
	case gpu.MIG != "":
		return fmt.Sprintf("%d.%d", *gpu.Minor, place)
	}
	return strconv.Itoa(*gpu.Minor)
}

// Comment is the summary as AdminComment holds it.
func (s Summary) Comment() (string, error) {
	encoded, err := json.Marshal(s)
	if err != nil {
		return "", err
	}
	var packed bytes.Buffer
	// Neither a valid level nor a buffer can fail.
	packer, _ := gzip.NewWriterLevel(&packed, gzip.BestCompression)
	_, _ = packer.Write(encoded)
	_ = packer.Close()
	return "JS1:" + base64.StdEncoding.EncodeToString(packed.Bytes()), nil
}
