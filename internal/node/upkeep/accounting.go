package upkeep

import (
	"math"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/base/text"
	"github.com/gpuwrap/gpuwrap/internal/stored/job"
	"github.com/gpuwrap/gpuwrap/internal/system/gpu"
)

// namedGPUs keeps the line within what every syslog carries.
const namedGPUs = 16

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

// Account logs the GPU jobs among ended. devices is NVML's view now, if it has one.
func (s Node) Account(ended []Ended, devices []gpu.Device) {
	for _, e := range ended {
		if len(e.GPUs) == 0 {
			continue
		}
		line := accountingLine{
			Format: 1, Event: "job-end", Job: e.Job, User: text.Clip(e.User, 64), UID: e.UID, Node: text.Clip(e.Node, 64),
			GPUCount: len(e.GPUs), Start: e.StartedAt, End: e.EndedAt, EndedBy: e.How,
			Seconds: float64(e.EndedAt.Sub(e.StartedAt).Milliseconds()) / 1000,
		}
		for i, g := range e.GPUs {
			if line.Shared = line.Shared || g.Shared || g.Parent != ""; i < namedGPUs {
				line.GPUs = append(line.GPUs, text.Clip(g.Label(), 48))
			}
		}
		// After a missed Epilog, nobody knows when the job stopped drawing power.
		if e.How == ByEpilog {
			line.Energy = energy(e.Manifest, devices)
		}
		s.Record(line)
	}
}

func energy(manifest job.Manifest, devices []gpu.Device) *float64 {
	var joules float64
	counted := map[string]bool{}
	for _, g := range manifest.GPUs {
		card := g.Physical()
		start, read := manifest.StartEnergy[card]
		at := slices.IndexFunc(devices, func(d gpu.Device) bool { return d.UUID == card && d.Energy != nil })
		// A meter starts over when the driver is reloaded.
		if !read || at < 0 || *devices[at].Energy < start {
			return nil
		}
		if !counted[card] {
			joules, counted[card] = joules+*devices[at].Energy-start, true
		}
	}
	joules = math.Round(joules)
	return &joules
}

// ListGPUs asks NVML. It passes on what a site's own script has set, but not
// Slurm's variables, since the job's user chooses some of their values.
func ListGPUs(timeout time.Duration) ([]gpu.Device, error) {
	return gpu.List(gpu.Within(timeout), slices.DeleteFunc(os.Environ(), func(entry string) bool {
		return strings.HasPrefix(entry, "SLURM") || strings.HasPrefix(entry, "SPANK") || strings.HasPrefix(entry, "CUDA_")
	}))
}
