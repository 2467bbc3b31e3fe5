package findings

import (
	"fmt"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/base/units"
	"github.com/gpuwrap/gpuwrap/internal/stored/job"
	. "github.com/gpuwrap/gpuwrap/test/expect"
)

func TestUsageRules(t *testing.T) {
	steady := func(value float64) job.Stat { return job.Stat{Mean: value, Peak: value, Known: time.Hour} }
	for want, change := range map[string]func(*job.Run, *GPU){
		"":                                         func(*job.Run, *GPU) {},
		"warning out-of-memory: --mem=32G":         func(r *job.Run, _ *GPU) { r.Usage.OOMKills, r.Exit.Code = new(int64(1)), 137 },
		"note near-memory-limit: --mem=20G":        func(r *job.Run, _ *GPU) { r.Usage.PeakMemory = 15 * units.GiB },
		"note too-much-memory: --mem=4G":           func(r *job.Run, _ *GPU) { r.Usage.PeakMemory = 2 * units.GiB },
		"note too-many-cpus: --cpus-per-task=3":    func(r *job.Run, _ *GPU) { r.Usage.CPU = time.Hour },
		"warning too-few-cpus: --cpus-per-task=16": func(r *job.Run, g *GPU) { r.Usage.CPU, g.Stats[job.Utilization] = 8*time.Hour, steady(30) },
		"warning idle-gpu: --gres=gpu:N":           func(_ *job.Run, g *GPU) { g.Stats[job.Utilization] = steady(0) },
		"warning idle-gpu: MIG slice":              func(_ *job.Run, g *GPU) { g.Stats[job.Utilization] = steady(4) },
		"warning throttling: cooling":              func(_ *job.Run, g *GPU) { g.Stats[job.ThermalThrottle] = steady(40) },
		"note throttling: usual":                   func(_ *job.Run, g *GPU) { g.Stats[job.PowerThrottle] = steady(90) },
		"warning gpu-errors: --exclude=n1":         func(_ *job.Run, g *GPU) { g.Xids = []int{13, 79} },
		"warning gpu-errors: compute-sanitizer":    func(_ *job.Run, g *GPU) { g.Xids = []int{31} },
		"note foreign-processes: admins":           func(r *job.Run, _ *GPU) { r.Manifest.Foreign.Processes = 2 },
		": an unknown load is no idle GPU":         func(_ *job.Run, g *GPU) { clear(g.Stats) },
	} {
		start := time.Now()
		gpu := GPU{job.GPUUsage{GPU: job.GPU{UUID: "GPU-a"}, Stats: map[job.Metric]job.Stat{job.Utilization: steady(95)}}, "n1", 0}
		run := &job.Run{
			Manifest: job.Manifest{Cluster: "c", Node: "n1"}, StartedAt: start, Exit: &job.Exit{At: start.Add(time.Hour)},
			Limits: job.Limits{CPUs: 8, MemoryBytes: new(16 * units.GiB), GPUs: []job.GPU{gpu.GPU}}, Usage: job.Usage{CPU: 4 * time.Hour, PeakMemory: 8 * units.GiB},
		}
		change(run, &gpu)
		var ids, fixes string
		for _, f := range Find(Evidence{Runs: []*job.Run{run}, GPUs: []GPU{gpu}}) {
			ids, fixes = ids+f.Severity+" "+f.ID, fixes+f.Fix
		}
		id, fix, _ := strings.Cut(want, ": ")
		if Equal(t, want, ids, id); id != "" {
			Contains(t, fixes, fix)
		}
	}
}

func TestEveryFindingIsInTheManual(t *testing.T) {
	manual, count := Content(t, InCheckout("docs/findings.md")), 0
	for _, path := range append(Glob("*.go"), "../report/evidence.go") {
		for _, id := range regexp.MustCompile(`(?:ID: |[fF]inding\([^"\n]*|warning\(|\t\{)"([a-z]+(?:-[a-z]+)*)"`).FindAllStringSubmatch(Content(t, path), -1) {
			if count++; filepath.Base(path) != "evidence.go" || strings.Contains(id[1], "-") {
				Contains(t, manual, "`"+id[1]+"`")
			}
		}
	}
	Equal(t, "the search finds them", count >= 19, true)
}

func TestRunsThatGoOnAtOnceAddUp(t *testing.T) {
	for gap, want := range map[time.Duration]int{0: 0, 2 * time.Hour: 2} {
		var runs []*job.Run
		for i := range 8 {
			start := time.Unix(0, 0).Add(time.Duration(i) * gap)
			runs = append(runs, &job.Run{
				Manifest: job.Manifest{Cluster: "c"}, StartedAt: start, Exit: &job.Exit{At: start.Add(time.Hour)},
				Limits: job.Limits{CPUs: 16, MemoryBytes: new(100 * units.GiB)}, Usage: job.Usage{CPU: 2 * time.Hour, PeakMemory: 11 * units.GiB},
			})
		}
		Equal(t, fmt.Sprint("advice to ask for less, with runs ", gap, " apart"), len(Find(Evidence{Runs: runs})), want)
	}
}
