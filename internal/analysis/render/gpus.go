package render

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/gpuwrap/gpuwrap/internal/analysis/report"
	"github.com/gpuwrap/gpuwrap/internal/base/units"
	"github.com/gpuwrap/gpuwrap/internal/stored/job"
)

var gpuHeadings = []string{"JOB", "TASK", "RANK", "NODE", "GPU", "UUID", "MODEL", ">LOAD", ">SM", ">TENSOR", ">PEAK MEMORY", ">POWER", ">ENERGY"}

// metricLabels names the metrics whose absence needs a remark: those with a column, and Xids, where silence means none.
var metricLabels = map[job.Metric]string{
	job.Utilization:    "load",
	job.SMActivity:     "SM",
	job.TensorActivity: "tensor",
	job.Memory:         "memory",
	job.Power:          "power",
	job.Energy:         "energy",
	job.XidErrors:      "Xid errors",
}

func gpuCells(g report.GPU) []string {
	meanPercent := func(s job.Stat) string { return fmt.Sprintf("%.0f%%", s.Mean) }
	ranks := ""
	if !slices.Equal(g.Ranks, g.Tasks) {
		ranks = numberList(g.Ranks)
	}
	return []string{
		ownerCell(g.Run, g.RunLabel),
		numberList(g.Tasks),
		ranks,
		g.Node,
		indexCell(g.NodeIndex),
		shortUUID(g.UUID),
		cmp.Or(modelCell(g.GPU), unknown),
		metricCell(g, job.Utilization, meanPercent),
		metricCell(g, job.SMActivity, meanPercent),
		metricCell(g, job.TensorActivity, meanPercent),
		metricCell(g, job.Memory, func(s job.Stat) string { return units.Size(int64(s.Peak)) + " of " + units.Size(g.MemoryBytes) }),
		metricCell(g, job.Power, func(s job.Stat) string { return fmt.Sprintf("%.0f W", s.Mean) }),
		metricCell(g, job.Energy, func(s job.Stat) string { return energy(s.Peak) }),
	}
}

// metricCell puts a star after a figure that includes other jobs' work.
func metricCell(g report.GPU, metric job.Metric, format func(job.Stat) string) string {
	stat, known := g.Stats[metric]
	switch {
	case !known:
		return unknown
	case slices.Contains(g.WholeCard, metric):
		return format(stat) + "*"
	}
	return format(stat)
}

// gpuRemarks gives each reason for a missing figure once.
func gpuRemarks(gpus []report.GPU) (remarks []string) {
	missingByReason := map[string][]string{}
	for _, gpu := range gpus {
		for _, metric := range job.Metrics {
			reason := gpu.Unknown[metric]
			if reason != "" && metricLabels[metric] != "" && !slices.Contains(missingByReason[reason], metricLabels[metric]) {
				missingByReason[reason] = append(missingByReason[reason], metricLabels[metric])
			}
		}
		if gpu.Note != "" {
			remarks = append(remarks, "Sampling: "+gpu.Note)
		}
		if len(gpu.WholeCard) > 0 {
			remarks = append(remarks, "* For the whole card, which other jobs share")
		}
	}
	for reason, labels := range missingByReason {
		remarks = append(remarks, fmt.Sprintf("Unknown for all or part of the run (%s): %s", strings.Join(labels, ", "), reason))
	}
	return sortedSet(remarks)
}

// gpuRows has a row for each run that used a GPU.
func gpuRows(gpus []report.GPU) []report.GPU {
	if !slices.ContainsFunc(gpus, func(gpu report.GPU) bool { return len(gpu.ByRun) > 0 }) {
		return gpus
	}
	var rows []report.GPU
	for _, gpu := range gpus {
		if len(gpu.ByRun) == 0 {
			rows = append(rows, gpu)
		}
		rows = append(rows, gpu.ByRun...)
	}
	return rows
}

// pickGPUs prefers those that a finding names.
func pickGPUs(r *report.Report, rows []report.GPU, limit int) []report.GPU {
	return pickRows(rows, limit, func(gpu report.GPU) bool {
		label := gpu.Label()
		return slices.ContainsFunc(r.Findings, func(f report.Finding) bool { return f.GPU == label })
	})
}
