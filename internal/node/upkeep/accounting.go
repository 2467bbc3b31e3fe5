package upkeep

import (
	"math"
	"slices"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/base/text"
	"github.com/gpuwrap/gpuwrap/internal/stored/job"
	"github.com/gpuwrap/gpuwrap/internal/system/gpu"
)

// maxNamedGPUs keeps the line short enough for any syslog.
const maxNamedGPUs = 16

// accountingLine is logged once for each GPU job.
type accountingLine struct {
	Format   int       `json:"format"`
	Event    string    `json:"event"`
	Job      string    `json:"job"`
	User     string    `json:"user"`
	UID      int       `json:"uid"`
	Node     string    `json:"node"`
	GPUCount int       `json:"gpu_count"`
	GPUs     []string  `json:"gpus"`
	Start    time.Time `json:"start"`
	End      time.Time `json:"end"`
	Seconds  float64   `json:"seconds"`
	// Energy is null unless every card's meter could be read at both ends.
	Energy *float64 `json:"energy_joules"`
	// Shared means that the cards, and so the energy, were not this job's alone.
	Shared  bool   `json:"shared"`
	EndedBy string `json:"ended_by"`
}

// Account logs the GPU jobs among ended. devices is what NVML shows now, or nil.
func (n Node) Account(ended []Ended, devices []gpu.Device) {
	for _, e := range ended {
		if len(e.GPUs) > 0 {
			n.record(accountFor(e, devices))
		}
	}
}

func accountFor(e Ended, devices []gpu.Device) accountingLine {
	line := accountingLine{
		Format:   1,
		Event:    "job-end",
		Job:      e.Job,
		User:     text.Clip(e.User, 64),
		UID:      e.UID,
		Node:     text.Clip(e.Node, 64),
		GPUCount: len(e.GPUs),
		Start:    e.StartedAt,
		End:      e.EndedAt,
		Seconds:  float64(e.EndedAt.Sub(e.StartedAt).Milliseconds()) / 1000,
		Shared:   slices.ContainsFunc(e.GPUs, func(g job.GPU) bool { return g.Shared || g.Parent != "" }),
		EndedBy:  e.How,
	}
	for _, g := range e.GPUs[:min(len(e.GPUs), maxNamedGPUs)] {
		line.GPUs = append(line.GPUs, text.Clip(g.Label(), 48))
	}
	// After a missed Epilog, nobody knows when the job stopped drawing power.
	if e.How == ByEpilog {
		line.Energy = energy(e.Manifest, devices)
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
