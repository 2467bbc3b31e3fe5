package findings_test

import (
	"math"
	"math/rand/v2"
	"strings"
	"testing"

	. "github.com/gpuwrap/gpuwrap/test/expect"
	"github.com/gpuwrap/gpuwrap/test/testbed"
	"github.com/gpuwrap/gpuwrap/test/traces/madeup"
)

// inLockstep runs four ranks, whose work in a step may differ. Each step ends when the last has finished, and then has
// a transfer of 1 ms: in a collective kernel, or else where the trace cannot see it.
func inLockstep(isTraced bool, work func(p *testbed.Program, step int)) []*testbed.Program {
	ranks := []*testbed.Program{{Rank: 0}, {Rank: 1}, {Rank: 2}, {Rank: 3}}
	for step := range 40 {
		var end float64
		for _, p := range ranks {
			work(p, step)
			end = max(end, p.GPU+1000)
		}
		for _, p := range ranks {
			if isTraced {
				p.KernelArgs = `"In msg nelems":1048576,"Out msg nelems":4194304,"dtype":"BFloat16"`
				p.Launch("ncclDevKernel_AllGather", end-p.GPU-1)
			}
			p.Wait("cudaDeviceSynchronize", 0)
			p.Host = end + 10
		}
	}
	return ranks
}

func TestCollectivesAreSplitIntoWaitingAndTransfer(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	r := onPrograms(t, inLockstep(true, func(p *testbed.Program, _ int) {
		launchLayers(p, gemm, 200+5*random.Float64()+150*float64(p.Rank/3))
	})...)
	Equal(t, "the findings", testbed.Findings(r), "straggler")
	Contains(t, r.Findings[0].Evidence, "69% of the time in collectives is waiting", "Rank 3 entered 40 of 40 last")
	c := r.Communication
	Equal(t, "the transfers in ms", math.Round(float64(c.Matched.TransferNS)/1e6), 40)
	Equal(t, "the calls in a step", math.Round(*c.CallsPerStep), 1)
	Equal(t, "the overlap", c.Overlap, 0)
	Equal(t, "the size", *c.MeanBytes, 8<<20)
}

func TestCollectivesAreMatchedWhateverTheClocksAndWindows(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	ranks := inLockstep(true, func(p *testbed.Program, step int) {
		p.LoseKernels = p.Rank == 1 && step >= 33
		launchLayers(p, gemm, 100+400*random.Float64())
	})
	var paths []string
	for _, p := range ranks {
		content := p.JSON()
		if p.Rank == 2 {
			content = strings.Replace(content, ":1800000000000000000", ":1800000000700000000", 1)
		}
		paths = append(paths, WriteFile(t, t.TempDir()+"/trace", content))
	}
	r := madeup.ReportOnTraces(paths...)
	Equal(t, "the collectives", r.Communication.Matched.Collectives, 33)
	Equal(t, "the transfers in ms", math.Round(float64(r.Communication.Matched.TransferNS)/1e6), 33)
	Equal(t, "ranks that are last in turns have a straggler", strings.Contains(testbed.Findings(r), "straggler"), false)
}

func TestARankWithMoreKernelsIsTheStragglerOfUnseenCollectives(t *testing.T) {
	r := onPrograms(t, inLockstep(false, func(p *testbed.Program, _ int) {
		for range 1 + p.Rank/3 {
			launchLayers(p, gemm, 600)
		}
		p.Launch("adam_step", 100)
	})...)
	Equal(t, "the findings", testbed.Findings(r), "straggler")
	Equal(t, "its rank", r.Findings[0].Rank, 3)
}

func TestARankWithRangesAndNoCUDAIsNamed(t *testing.T) {
	working := inSteps(10, func(p *testbed.Program) { launchLayers(p, gemm, 300) })
	onTheCPU := inSteps(10, func(p *testbed.Program) { p.Host += 6000 })
	onTheCPU.Rank = 5
	r := madeup.ReportOnTraces(WriteFile(t, t.TempDir()+"/0", working.JSON()), WriteFile(t, t.TempDir()+"/1", onTheCPU.JSON()))
	Equal(t, "the findings", testbed.Findings(r), "rank-without-cuda")
	Contains(t, r.Findings[0].Summary, "rank 5 left NVTX ranges and no CUDA records")
}

func TestOneLightRankWaitsForAllTheOthers(t *testing.T) {
	work := func(p *testbed.Program, _ int) {
		for range 4 - 3*(p.Rank/3) {
			launchLayers(p, gemm, 600)
		}
		p.Launch("adam_step", 100)
	}
	unseen := onPrograms(t, inLockstep(false, work)...)
	Equal(t, "the findings without collectives", testbed.Findings(unseen), "straggler")
	Contains(t, unseen.Findings[0].Summary, "Rank 3 waits")
	Contains(t, unseen.Findings[0].Evidence, "mending one rank alone would not help")
	seen := onPrograms(t, inLockstep(true, work)...)
	Equal(t, "the findings with them", testbed.Findings(seen), "exposed-communication")
	Contains(t, seen.Findings[0].Fix, "mostly wait for each other")
	// Even work would take 13 parts of 16 on each rank.
	Equal(t, "the saving without, in tenths", math.Round(10*unseen.Findings[0].Saving), 2)
	Equal(t, "the saving with, in tenths", math.Round(10*seen.Findings[0].Saving), 2)
}

func TestLongStallsAreNotAveragedWithTheGPUsOwnGaps(t *testing.T) {
	r := onPrograms(t, inSteps(10, func(p *testbed.Program) {
		for range 20 {
			launchLayers(p, gemm, 300)
		}
		p.GPU += 80e3
		p.Launch("adam_step", 100)
		p.Wait("cudaDeviceSynchronize", 0)
	}))
	Equal(t, "the findings", testbed.Findings(r), "unexplained-idle")
	Contains(t, r.Findings[0].Evidence, "10 times, for 80.0 ms")
}

func TestALightRankThatLoadsItsDataIsStarvedAndNotWaiting(t *testing.T) {
	r := onPrograms(t, inLockstep(false, func(p *testbed.Program, _ int) {
		if p.Rank == 3 {
			p.Range("load", func() { p.Host += 37e3 })
		}
		for range 4 - 3*(p.Rank/3) {
			launchLayers(p, gemm, 600)
		}
		p.Launch("adam_step", 100)
	})...)
	Equal(t, "the findings", testbed.Findings(r), "input-starved")
	Equal(t, "its rank", r.Findings[0].Rank, 3)
}
