package findings_test

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/gpuwrap/gpuwrap/internal/analysis/measure"
	. "github.com/gpuwrap/gpuwrap/test/expect"
	"github.com/gpuwrap/gpuwrap/test/testbed"
	"github.com/gpuwrap/gpuwrap/test/traces/madeup"
)

// lockstep simulates ranks that meet after each step. The last may be late.
type lockstep struct {
	ranks int
	// showsCollective means that the traces hold the kernel in which they meet.
	showsCollective bool
	// The last rank waits hostDelay on the host in each step, and its kernels are slower by the share gpuDelay.
	hostDelay, gpuDelay float64
}

func (l lockstep) programs() (programs []*testbed.Program) {
	for rank := range l.ranks {
		programs = append(programs, &testbed.Program{Rank: rank})
	}
	for range 30 {
		met := 0.0
		for rank, p := range programs {
			length := 5000.0
			if rank == l.ranks-1 {
				p.Host += l.hostDelay
				length *= 1 + l.gpuDelay
			}
			for range 4 {
				p.Launch("gemm", length)
			}
			met = max(met, p.GPU)
		}
		for _, p := range programs {
			if l.showsCollective {
				p.Launch("ncclDevKernel_AllReduce_Sum_bf16_RING_LL", met+400-p.GPU)
			}
			p.Wait("cudaStreamSynchronize", 0)
			p.Host = max(p.Host, met+400)
		}
	}
	return programs
}

func TestStragglersOfEveryKind(t *testing.T) {
	for _, c := range []struct {
		name                string
		hostDelay, gpuDelay float64
		want                string
	}{
		{"balanced", 0, 0.02, ""},
		{"late on the host", 12000, 0, "straggler input-starved"},
		{"slow on the GPU", 0, 0.6, "straggler"},
	} {
		for _, ranks := range []int{2, 8} {
			for _, showsCollective := range []bool{true, false} {
				t.Run(fmt.Sprintf("%s, %d ranks, collective shown %v", c.name, ranks, showsCollective), func(t *testing.T) {
					r := onPrograms(t, lockstep{ranks, showsCollective, c.hostDelay, c.gpuDelay}.programs()...)
					Equal(t, "the findings", testbed.Findings(r), c.want)
					if len(r.Findings) > 0 {
						Contains(t, r.Findings[0].Summary, fmt.Sprintf("rank %d: node node%[1]d, GPU %[1]d", ranks-1))
						Contains(t, r.Findings[0].Evidence, fmt.Sprintf("Rank %d is %s", ranks-1, c.name))
					}
				})
			}
		}
	}
}

func TestTheEvidenceSaysWhoWaitsHowLong(t *testing.T) {
	r := madeup.Source(func(task, _ int) (*measure.Summary, error) {
		if task == 2 {
			return madeup.Summary(99, measure.Communication), nil
		}
		return madeup.Summary(39, measure.Communication), nil
	}).ReportOnFiles("0", "1", "2")
	Contains(t, r.Findings[0].Evidence, "The others spend 61% of their time in communication, while rank 2 spends only 1%.")
}

func TestWhatIsAndIsNotAStraggler(t *testing.T) {
	// In each step a rank waits on the host, runs a kernel, and runs a collective.
	type lengths struct{ wait, compute, collective float64 }
	for _, c := range []struct {
		name, want   string
		usual        [2]lengths
		inCheckpoint [2]lengths
	}{
		{
			name: "a slow GPU under heavy communication", want: "exposed-communication straggler",
			usual: [2]lengths{{0, 45e3, 55e3}, {0, 62e3, 38e3}},
		},
		{
			name: "one checkpoint on rank 0", want: "",
			usual:        [2]lengths{{0, 48e3, 2e3}, {0, 48e3, 2e3}},
			inCheckpoint: [2]lengths{{1.5e6, 48e3, 2e3}, {0, 48e3, 2e3 + 1.5e6}},
		},
		{
			name: "two runs of a sweep", want: "input-starved",
			usual: [2]lengths{{0, 44e3, 0}, {6e3, 44e3, 0}},
		},
	} {
		t.Run(c.name, func(t *testing.T) {
			programs := []*testbed.Program{{}, {Rank: 1}}
			for rank, p := range programs {
				for step := range 100 {
					now := c.usual[rank]
					if step == 50 {
						now = cmp.Or(c.inCheckpoint[rank], now)
					}
					p.Host += now.wait
					p.Launch("k", now.compute)
					if now.collective > 0 {
						p.Launch("ncclKernel_AllReduce", now.collective)
					}
					p.Wait("cudaStreamSynchronize", 0)
				}
			}
			Equal(t, "the findings", testbed.Findings(onPrograms(t, programs...)), c.want)
		})
	}
}

func TestRanksThatStarveApartHaveNoStraggler(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	var programs []*testbed.Program
	for rank := range 4 {
		p := &testbed.Program{Rank: rank, Host: 20000 * random.Float64()}
		for range 40 {
			p.Host += 15000 + 2000*random.Float64()
			p.Launch("k", 6000)
		}
		programs = append(programs, p)
	}
	r := onPrograms(t, programs...)
	Equal(t, "the findings", testbed.Findings(r), "input-starved")
	Contains(t, r.Findings[0].Evidence, "3 other workers")
}

// With a single other rank, one that merely starts as the other ends is the likeliest to be taken for waiting.
func TestTwoRanksThatStarveApartHaveNoStraggler(t *testing.T) {
	const longestStep = 29000
	random := rand.New(rand.NewPCG(2, 2))
	rounds := Rounds(116)
	for round := range rounds {
		offset := float64(round * longestStep / rounds)
		programs := []*testbed.Program{{}, {Rank: 1, Host: offset}}
		for _, p := range programs {
			for range 50 {
				p.Host += 10000 + 20000*random.Float64()
				p.Launch("k", 9000)
				p.Wait("cudaDeviceSynchronize", 0)
			}
		}
		Equal(t, fmt.Sprint("the findings at an offset of ", offset, " µs"), testbed.Findings(onPrograms(t, programs...)), "input-starved")
	}
}

func TestAStragglerThatOnlyTimingShowsSaysSo(t *testing.T) {
	for _, showsCollective := range []bool{true, false} {
		r := onPrograms(t, lockstep{ranks: 2, showsCollective: showsCollective, hostDelay: 12000}.programs()...)
		evidence := r.Findings[0].Evidence
		Equal(t, "the caveat in "+evidence, strings.Contains(evidence, "timing alone"), !showsCollective)
	}
}
