package testbed

import (
	"fmt"
	"iter"
	"math"
	"math/rand/v2"
	"strconv"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/stored/records"
)

// SiteYear is when SiteLines begins.
var SiteYear = time.Date(2025, 1, 1, 0, 0, 0, 0, time.UTC)

var siteModels = []string{"NVIDIA H100 80GB HBM3", "NVIDIA A100-SXM4-80GB", "NVIDIA L40S", "NVIDIA H200"}

// SiteLines makes up the records of a site's year, the same each time. There is a node for each 10,000 lines. Most jobs are
// small; some have many nodes, are requeued, or share a card; and a few nodes have faults. No line is repeated.
func SiteLines(count int) iter.Seq[records.Line] {
	return func(yield func(records.Line) bool) {
		s := site{random: rand.New(rand.NewPCG(1, 2)), nodes: max(count/10_000, 16)}
		made := 0
		for job := 1_000_000; made < count; job++ {
			start := SiteYear.Add(time.Duration(float64(made) / float64(count) * float64(365*24*time.Hour)))
			for _, line := range s.job(job, start) {
				if made == count || !yield(line) {
					return
				}
				made++
			}
		}
	}
}

type site struct {
	random *rand.Rand
	nodes  int
}

func (s site) oneIn(n int) bool { return s.random.IntN(n) == 0 }

func (s site) job(id int, start time.Time) (lines []records.Line) {
	// A few users run most of the jobs.
	user := int(math.Pow(s.random.Float64(), 3) * float64(3*s.nodes))
	gpus := []int{1, 1, 1, 1, 1, 2, 2, 4, 4, 8}[s.random.IntN(10)]
	nodes := 1
	if s.oneIn(25) {
		gpus = 8
		nodes = 2 << s.random.IntN(3)
	}
	attempts := 1
	if s.oneIn(30) {
		attempts = 2
	}
	load := min(float64(20+user*37%70)*2*s.random.Float64(), 100)
	for attempt := range attempts {
		length := time.Duration(20 * math.Pow(3000, s.random.Float64()) * float64(time.Second))
		firstNode := s.random.IntN(s.nodes)
		for n := range nodes {
			line := records.Line{
				Format: records.Format, Event: records.JobEnd, Job: strconv.Itoa(id), Attempt: attempt, Cluster: "main",
				User: fmt.Sprint("user", user), UID: 7000 + user, Account: fmt.Sprint("project", user/8),
				GPUCount: gpus, Start: start.Add(time.Duration(s.random.IntN(1e9))), End: start.Add(length), EndedBy: records.ByEpilog,
			}
			s.runOnNode(&line, (firstNode+n)%s.nodes, load)
			lines = append(lines, line)
		}
		start = start.Add(length + 3*time.Minute)
	}
	return lines
}

func (s site) runOnNode(line *records.Line, node int, load float64) {
	line.Node = fmt.Sprintf("gpu%04d", node)
	line.Partition = []string{"batch", "batch", "interactive", "long"}[s.random.IntN(4)]
	line.Seconds = float64(line.End.Sub(line.Start).Milliseconds()) / 1000
	line.Energy = new(math.Round(line.Seconds * float64(line.GPUCount) * (70 + 6*load)))
	line.CPUs = new(12 * line.GPUCount)
	line.MemoryLimit = new(int64(line.GPUCount) << 37)
	line.PeakMemory = new(s.random.Int64N(*line.MemoryLimit))
	line.CPUMeasuredSeconds = math.Floor(line.Seconds - 1)
	line.CPUSeconds = new(math.Round(s.random.Float64()*float64(*line.CPUs)*line.CPUMeasuredSeconds*100) / 100)
	if s.oneIn(500) {
		line.EndedBy = "reboot"
		line.Energy = nil
	}
	firstGPU := s.random.IntN(9 - line.GPUCount)
	for minor := firstGPU; minor < firstGPU+line.GPUCount; minor++ {
		line.GPUs = append(line.GPUs, fmt.Sprintf("GPU-%08x-1f2e-4d3c-8b7a-%012x", node, minor))
		line.GPUUsage = append(line.GPUUsage, s.gpuUse(node, minor, line.CPUMeasuredSeconds, load))
	}
	if line.GPUCount == 1 && node%8 == 1 {
		line.Shared = true
		line.GPUs[0] = "MIG" + line.GPUs[0][len("GPU"):]
		line.GPUUsage[0].MIG = "3g.40gb"
	}
	if line.GPUCount == 1 && node%8 == 2 {
		line.Shared = true
		line.GPUUsage[0].Shared = true
	}
}

func (s site) gpuUse(node, minor int, seconds, load float64) records.GPUUse {
	const cardBytes = 85_520_809_984
	peak := s.random.Int64N(cardBytes)
	use := records.GPUUse{
		Model: siteModels[node%len(siteModels)], Minor: &minor, MeasuredSeconds: seconds,
		MeanLoad: new(math.Round(load*(9+s.random.Float64())) / 10), PeakLoad: new(100.0), IdleSeconds: new(math.Round(seconds * (100 - load) / 200)),
		MeanMemory: new(peak / 2), PeakMemory: &peak, TotalMemory: new(int64(cardBytes)),
	}
	switch {
	case node%50 == 3 && minor == 2 && s.oneIn(20):
		use.Faults = &records.Faults{XidErrors: 1 + s.random.IntN(3), Xids: []int{48}, ECCUncorrected: 1}
	case node%50 == 7 && s.oneIn(10):
		use.Faults = &records.Faults{ThermalThrottleSeconds: math.Round(seconds / 4)}
	case load > 90:
		use.Faults = &records.Faults{PowerThrottleSeconds: math.Round(seconds / 2)}
	}
	return use
}
