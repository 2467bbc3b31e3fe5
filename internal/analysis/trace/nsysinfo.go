package trace

import (
	"cmp"
	"math"
	"path"
	"strconv"
	"strings"

	"github.com/gpuwrap/gpuwrap/internal/analysis/sqlite"
)

func (e *export) readInfo() Info {
	info := newInfo()
	info.Profiler = Nsys
	e.scan("ANALYSIS_DETAILS", "duration", func(row *sqlite.Row) { info.Duration = row.Int(0) })
	e.scan("TARGET_INFO_SESSION_START_TIME", "utcEpochNs", func(row *sqlite.Row) { info.Epoch = row.Int(0) })
	e.scan("TARGET_INFO_GPU", "id name uuid computeMajor smCount", func(row *sqlite.Row) {
		info.GPUs[int(row.Int(0))] = GPU{Name: row.Text(1), UUID: row.Text(2), Major: int(row.Int(3)), SMs: int(row.Int(4))}
	})
	e.scan("TARGET_INFO_CUDA_CONTEXT_INFO", "processId", func(row *sqlite.Row) {
		info.Contexts = append(info.Contexts, int(row.Int(0)))
	})
	e.scan("DIAGNOSTIC_EVENT", "globalPid text", func(row *sqlite.Row) {
		info.Diagnostics = append(info.Diagnostics, Diagnostic{pidOf(max(row.Int(0), 0)), row.Text(1)})
	})
	e.scan("PROCESSES", "pid name", func(row *sqlite.Row) {
		info.Labels[[2]string{strconv.FormatInt(row.Int(0), 10)}] = path.Base(row.Text(1))
	})
	e.scan("ThreadNames", "globalTid nameId", func(row *sqlite.Row) {
		thread := row.Int(0)
		label, _ := e.name(row.Int(1))
		info.Labels[[2]string{strconv.Itoa(pidOf(thread)), strconv.Itoa(tidOf(thread))}] = label
	})
	e.readEnvironment(&info)
	e.readMetrics(&info)
	return info
}

// readEnvironment finds the host, and the rank in the launcher's variables.
func (e *export) readEnvironment(info *Info) {
	numbers := map[string]*int{}
	e.scan("TARGET_INFO_SYSTEM_ENV", "name value", func(row *sqlite.Row) {
		switch row.Text(0) {
		case "Hostname":
			info.Host = row.Text(1)
		case "DeviceEnvironment":
			for variable := range strings.SplitSeq(row.Text(1), ";") {
				name, value, _ := strings.Cut(variable, "=")
				if number, err := strconv.Atoi(value); err == nil && number >= 0 {
					numbers[name] = &number
				}
			}
		}
	})
	info.Rank = cmp.Or(numbers["RANK"], numbers["OMPI_COMM_WORLD_RANK"], numbers["PMI_RANK"])
	// Outside a step, SLURM_PROCID is the batch script's, which is 0 whatever it runs.
	if info.Rank == nil && numbers["SLURM_STEP_ID"] != nil {
		info.Rank = numbers["SLURM_PROCID"]
	}
}

// keptMetrics maps the start of a counter's name to gpuwrap's name for it.
var keptMetrics = map[string]string{
	"SMs Active": "sm_active", "SM Active": "sm_active", "Tensor Active": "tensor_active",
	"DRAM Read": "dram_read", "DRAM Write": "dram_write",
}

// keptMetric returns gpuwrap's name for a counter, or "". Some counters come in several
// units, as in "SMs Active [Throughput %]", of which only the percentage is kept.
func keptMetric(counter string) string {
	if strings.Contains(counter, "[") && !strings.HasSuffix(counter, "%]") {
		return ""
	}
	for prefix, name := range keptMetrics {
		if strings.HasPrefix(counter, prefix) {
			return name
		}
	}
	return ""
}

// readMetrics gives each GPU the means of its hardware counters.
func (e *export) readMetrics(info *Info) {
	type mean struct {
		name       string
		sum, count float64
	}
	means := map[[2]int64]*mean{}
	e.scan("TARGET_INFO_GPU_METRICS", "typeId metricId metricName", func(row *sqlite.Row) {
		if name := keptMetric(row.Text(2)); name != "" {
			means[[2]int64{row.Int(0), row.Int(1)}] = &mean{name: name}
		}
	})
	e.scan("GPU_METRICS", "typeId metricId value", func(row *sqlite.Row) {
		if m := means[[2]int64{row.Int(0), row.Int(1)}]; m != nil {
			m.sum += float64(row.Int(2))
			m.count++
		}
	})
	for key, m := range means {
		device := int(key[0] & 0xff) // the low byte of typeId
		gpu := info.GPUs[device]
		if gpu.Metrics == nil {
			gpu.Metrics = map[string]float64{}
		}
		if m.count > 0 {
			gpu.Metrics[m.name] = math.Round(10*m.sum/m.count) / 10
		}
		info.GPUs[device] = gpu
	}
}
