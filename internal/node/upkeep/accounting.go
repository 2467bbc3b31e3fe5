package upkeep

import (
	"encoding/json"
	"math"
	"slices"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/base/text"
	"github.com/gpuwrap/gpuwrap/internal/stored/job"
	"github.com/gpuwrap/gpuwrap/internal/stored/records"
	"github.com/gpuwrap/gpuwrap/internal/stored/spool"
	"github.com/gpuwrap/gpuwrap/internal/system/gpu"
)

// These keep the log's copy of a line within the 8 KB that syslog servers take by default.
const (
	maxNamedGPUs  = 16
	maxLoggedLine = 7800
)

// Account logs and files the GPU jobs among ended. devices is what NVML shows now, or nil.
func (n Node) Account(ended []Ended, devices []gpu.Device) {
	var lines []records.Line
	for _, e := range ended {
		if len(e.GPUs) == 0 {
			continue
		}
		// The clock may have been set back.
		if e.EndedAt.Before(e.StartedAt) {
			e.EndedAt = e.StartedAt
		}
		line := accountFor(e, devices)
		sums, whyUnseen := n.sumsOf(e.Manifest)
		sums.AddLastECC(e.Manifest, devices)
		sums.FillIn(&line, e.Manifest, whyUnseen)
		n.record(forLog(line))
		lines = append(lines, line)
	}
	if len(lines) > 0 {
		n.file(lines)
	}
}

// accountLostInReboot records a job of which a reboot has left only the spool, as that is about to be closed.
func (n Node) accountLostInReboot(one spool.Spool) {
	manifest, err := one.Manifest()
	if err != nil || !manifest.EndedAt.IsZero() || manifest.BootID == "" || manifest.BootID == n.Proc.BootID() {
		return
	}
	manifest.EndedAt = time.Now().UTC()
	if boot := n.Proc.BootTime(); boot.After(manifest.StartedAt) {
		manifest.EndedAt = boot.UTC()
	}
	n.Account([]Ended{{manifest, byReboot}}, nil)
}

// accountFor is the part of a line that needs no sampler.
func accountFor(e Ended, devices []gpu.Device) records.Line {
	line := records.Line{
		Format:    records.Format,
		Event:     records.JobEnd,
		Job:       e.Job,
		User:      text.Clip(e.User, 64),
		UID:       e.UID,
		Node:      text.Clip(e.Node, 64),
		GPUCount:  len(e.GPUs),
		GPUs:      labelsOf(e.GPUs),
		Start:     e.StartedAt,
		End:       e.EndedAt,
		Seconds:   float64(e.EndedAt.Sub(e.StartedAt).Milliseconds()) / 1000,
		Shared:    slices.ContainsFunc(e.GPUs, func(g job.GPU) bool { return g.Shared || g.Parent != "" }),
		EndedBy:   e.How,
		Cluster:   text.Clip(e.Cluster, 64),
		Attempt:   e.Attempt,
		Partition: text.Clip(e.Partition, 64),
		Account:   text.Clip(e.Account, 64),
	}
	if e.CPUs > 0 {
		line.CPUs = &e.CPUs
	}
	// After a missed Epilog, nobody knows when the job stopped drawing power.
	if e.How == ByEpilog {
		line.Energy = energy(e.Manifest, devices)
	}
	return line
}

func labelsOf(gpus []job.GPU) (labels []string) {
	for _, g := range gpus {
		labels = append(labels, text.Clip(g.Label(), 48))
	}
	return labels
}

// forLog keeps only the first GPUs, and leaves out the use of more if the line is still too long.
func forLog(line records.Line) records.Line {
	line.GPUs = line.GPUs[:min(len(line.GPUs), maxNamedGPUs)]
	line.GPUUsage = line.GPUUsage[:min(len(line.GPUUsage), len(line.GPUs))]
	for len(line.GPUUsage) > 0 {
		if encoded, _ := json.Marshal(line); len(encoded) <= maxLoggedLine {
			break
		}
		line.GPUUsage = line.GPUUsage[:len(line.GPUUsage)-1]
	}
	return line
}

// energy is what the job's cards have used since its Prolog, in joules, or nil if that is unknown for any.
func energy(manifest job.Manifest, devices []gpu.Device) *float64 {
	var joules float64
	counted := map[string]bool{}
	for _, g := range manifest.GPUs {
		card := g.Physical()
		if counted[card] {
			continue // another slice of the same card
		}
		counted[card] = true
		start, knownAtStart := manifest.StartEnergy[card]
		end, knownAtEnd := gpu.EnergyOf(devices, card)
		// A meter starts over when the driver is reloaded.
		if !knownAtStart || !knownAtEnd || end < start {
			return nil
		}
		joules += end - start
	}
	joules = math.Round(joules)
	return &joules
}
