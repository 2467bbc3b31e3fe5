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
	e.scan("ANALYSIS_DETAILS", "duration", func(row *sqlite.Row) { info.Duration = row.Int(0) })
	e.scan("TARGET_INFO_SESSION_START_TIME", "utcEpochNs", func(row *sqlite.Row) { info.Epoch = row.Int(0) })
	e.scan("TARGET_INFO_GPU", "id name uuid computeMajor", func(row *sqlite.Row) {
		info.GPUs[int(row.Int(0))] = GPU{Name: row.Text(1), UUID: row.Text(2), Major: int(row.Int(3))}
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
		info.Labels[[2]string{strconv.Itoa(pidOf(row.Int(0))), strconv.Itoa(tidOf(row.Int(0)))}], _ = e.name(row.Int(1))
	})
	e.readEnvironment(&info)
	e.readMetrics(&info)
	return info
}

func (e *export) readEnvironment(info *Info) {
	ranks := map[string]*int{}
	e.scan("TARGET_INFO_SYSTEM_ENV", "name value", func(row *sqlite.Row) {
		switch row.Text(0) {
		case "Hostname":
			info.Host = row.Text(1)
		case "DeviceEnvironment":
			for variable := range strings.SplitSeq(row.Text(1), ";") {
				name, value, _ := strings.Cut(variable, "=")
				if rank, err := strconv.Atoi(value); err == nil && rank >= 0 {
					ranks[name] = &rank
				}
			}
		}
	})
	info.Rank = cmp.Or(ranks["RANK"], ranks["OMPI_COMM_WORLD_RANK"], ranks["PMI_RANK"])
	// A batch script is task 0 of its job, whatever it runs.
	if info.Rank == nil && ranks["SLURM_STEP_ID"] != nil {
		info.Rank = ranks["SLURM_PROCID"]
	}
}

// keptMetrics maps the start of a counter's name to gpuwrap's name for it.
var keptMetrics = map[string]string{
	"SMs Active": "sm_active", "SM Active": "sm_active", "Tensor Active": "tensor_active",
	"DRAM Read": "dram_read", "DRAM Write": "dram_write",
}

func (e *export) readMetrics(info *Info) {
	type mean struct {
		name       string
		sum, count float64
	}
	means := map[[2]int64]*mean{}
	e.scan("TARGET_INFO_GPU_METRICS", "typeId metricId metricName", func(row *sqlite.Row) {
		for prefix, name := range keptMetrics {
			if full := row.Text(2); strings.HasPrefix(full, prefix) && (strings.HasSuffix(full, "%]") || !strings.Contains(full, "[")) {
				means[[2]int64{row.Int(0), row.Int(1)}] = &mean{name: name}
			}
		}
	})
	e.scan("GPU_METRICS", "typeId metricId value", func(row *sqlite.Row) {
		if m := means[[2]int64{row.Int(0), row.Int(1)}]; m != nil {
			m.sum, m.count = m.sum+float64(row.Int(2)), m.count+1
		}
	})
	for key, m := range means {
		device := int(key[0] & 0xff)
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
