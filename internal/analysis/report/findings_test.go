package report_test

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/gpuwrap/gpuwrap/internal/analysis/report"
	"github.com/gpuwrap/gpuwrap/internal/analysis/summarize"
	"github.com/gpuwrap/gpuwrap/internal/stored/archive"
	"github.com/gpuwrap/gpuwrap/internal/stored/job"
	. "github.com/gpuwrap/gpuwrap/test/expect"
	. "github.com/gpuwrap/gpuwrap/test/testbed"
)

func on(t *testing.T, paths ...string) *report.Report {
	return report.Build(t.Context(), archive.Selection{Files: paths}, &summarize.Summarizer{})
}

func onPrograms(t *testing.T, programs ...*Program) *report.Report {
	var paths []string
	for _, p := range programs {
		paths = append(paths, WriteFile(t, filepath.Join(t.TempDir(), "trace.json"), p.JSON()))
	}
	return on(t, paths...)
}

func TestPlantedCausesAreFoundWithAndWithoutNVTX(t *testing.T) {
	for name, want := range map[string]string{
		"healthy": "", "graph": "", "graph-nodes": "", "counters": "", "whole-run": "", "starved": "input-starved", "sync": "host-sync",
		"tiny": "launch-bound", "pageable": "pageable-copy", "fp32": "no-tensor-cores", "malloc": "alloc-churn",
	} {
		t.Run(name, func(t *testing.T) {
			name = "train/" + name + ".sqlite"
			Equal(t, "findings", Findings(on(t, Capture(t, name))), want)
			Equal(t, "without NVTX", Findings(on(t, Edit(t, name, "DROP TABLE NVTX_EVENTS"))), want)
		})
	}
}

func TestRank2IsTheStraggler(t *testing.T) {
	for _, change := range []string{"SELECT 1", "DROP TABLE NVTX_EVENTS"} {
		var paths []string
		for rank := range 4 {
			paths = append(paths, Edit(t, fmt.Sprintf("ranks/rank%d.sqlite", rank), change))
		}
		r := on(t, paths...)
		Equal(t, change, fmt.Sprint(Findings(r), " ", r.Findings[0].Rank, r.Findings[1].Rank), "straggler input-starved 2 2")
		Equal(t, "without rank 2", strings.Contains(Findings(on(t, paths[0], paths[1], paths[3])), "straggler"), false)
	}
	Contains(t, on(t, Capture(t, "ranks/rank0.sqlite"), Capture(t, "ranks/rank1.sqlite"), Capture(t, "lost/killed.sqlite")).Verdict, "a straggler among the 1 task without a trace")
}

func TestATraceOfStartUpDrawsNoConclusions(t *testing.T) {
	for _, milliseconds := range []int{1500, 2500, 2700, 2850} {
		cut := fmt.Sprintf("CREATE TEMP TABLE cut AS SELECT min(start) + %d000000 AS at FROM CUPTI_ACTIVITY_KIND_MEMCPY;", milliseconds)
		for _, table := range []string{"KERNEL", "MEMCPY", "MEMSET", "RUNTIME"} {
			cut += "DELETE FROM CUPTI_ACTIVITY_KIND_" + table + " WHERE start > (SELECT at FROM cut);"
		}
		Equal(t, fmt.Sprint(milliseconds, " ms"), Findings(on(t, Edit(t, "train/whole-run.sqlite", cut))), "startup-only")
	}
}

func TestALostTraceIsNoIdleGPU(t *testing.T) {
	r := on(t, Capture(t, "lost/ray-actors.sqlite"))
	Equal(t, "findings", Findings(r), "")
	Contains(t, r.Verdict, "No verdict", "unflushed")
}

func TestRulesHoldForOtherPrograms(t *testing.T) {
	layers := func(p *Program, name string, length float64) {
		for layer := range 20 {
			p.Launch(fmt.Sprint(name, layer%4), length)
		}
	}
	for name, c := range map[string]struct {
		step func(p *Program, step int)
		want string
	}{
		"a solver that checks its residual rarely": {func(p *Program, _ int) { layers(p, "jacobi", 300); p.Copy("DtoH (Device -> Pageable)", 2) }, ""},
		"one long checkpoint": {func(p *Program, step int) {
			if layers(p, "k", 300); step == 20 {
				p.Wait("cudaDeviceSynchronize", 0)
				p.Host += 900e3
			}
		}, ""},
		"two checkpoints and a blip": {func(p *Program, step int) {
			layers(p, "k", 300)
			p.Wait("cudaDeviceSynchronize", 0)
			p.Host += map[int]float64{10: 1e6, 20: 1500, 30: 1e6}[step]
		}, ""},
		"a graph made in every step": {func(p *Program, _ int) { p.Host += 9000; p.Call("cudaGraphInstantiate", 50); layers(p, "k", 200) }, "input-starved"},
		"a range that only sounds like a collective": {func(p *Program, _ int) {
			p.Range("barrier_option_pricing", func() { p.Host += 9000; layers(p, "k", 200) })
		}, "input-starved"},
		"double complex":              {func(p *Program, _ int) { layers(p, "cutlass_80_simt_zgemm_", 400) }, ""},
		"a convolutional net in TF32": {func(p *Program, _ int) { layers(p, "sm80_xmma_fprop_implicit_gemm_tf32f32_tf32f32_f32_", 400) }, ""},
		"the same in FP32":            {func(p *Program, _ int) { layers(p, "ampere_scudnn_128x64_relu_", 400) }, "no-tensor-cores"},
		"double precision":            {func(p *Program, _ int) { layers(p, "cutlass_80_simt_dgemm_", 400) }, ""},
		"a sync after each kernel":    {func(p *Program, _ int) { p.Launch("k", 20); p.Wait("cudaDeviceSynchronize", 10) }, "host-sync"},
		"tiny kernels, one sync": {func(p *Program, _ int) {
			for range 10 {
				layers(p, "k", 1.5)
			}
			p.Wait("cudaDeviceSynchronize", 0)
		}, "launch-bound"},
		"a slow reader, and a sync": {func(p *Program, _ int) {
			p.Host += 9000
			p.Copy("HtoD (Pinned -> Device)", 100)
			layers(p, "k", 300)
			p.Wait("cudaStreamSynchronize", 0)
		}, "input-starved"},
		"a reader that keeps up": {func(p *Program, _ int) { p.Host += 5000; layers(p, "k", 300) }, ""},
		"a buffer for each call": {func(p *Program, _ int) { p.Call("cudaMalloc", 300); p.Launch("k", 900); p.Wait("cudaFree", 250) }, "alloc-churn"},
		"unpinned results":       {func(p *Program, _ int) { p.Launch("k", 900); p.Copy("DtoH (Device -> Pageable)", 2000) }, "pageable-copy"},
		"a long all-reduce":      {func(p *Program, _ int) { layers(p, "k", 300); p.Launch("ncclDevKernel_AllReduce", 4000) }, "exposed-communication"},
	} {
		p := &Program{}
		p.Copy("HtoD (Pageable -> Device)", 400e3)
		p.Call("cuModuleLoadData", 80e3)
		for step := range 40 {
			c.step(p, step)
		}
		p.Copy("DtoH (Device -> Pageable)", 400e3)
		Equal(t, name, Findings(onPrograms(t, p)), c.want)
	}
}

// lockstep runs ranks that meet after each step, in a collective that the trace shows or does not.
func lockstep(ranks int, visible bool, hostDelay, gpuFactor float64) (programs []*Program) {
	for rank := range ranks {
		programs = append(programs, &Program{Rank: rank})
	}
	for range 30 {
		met := 0.0
		for rank, p := range programs {
			length := 1000.0
			if rank == ranks-1 {
				p.Host, length = p.Host+hostDelay, gpuFactor*length
			}
			for range 20 {
				p.Launch("gemm", length)
			}
			met = max(met, p.GPU)
		}
		for _, p := range programs {
			if visible {
				p.Launch("ncclDevKernel_AllReduce_Sum_bf16_RING_LL", met+400-p.GPU)
			}
			p.Wait("cudaStreamSynchronize", 0)
			p.Host = max(p.Host, met+400)
		}
	}
	return programs
}

func TestStragglersOfEveryKind(t *testing.T) {
	for _, ranks := range []int{2, 8} {
		for _, visible := range []bool{true, false} {
			name := fmt.Sprintf("%d ranks, collective visible %v", ranks, visible)
			Equal(t, name+", balanced", Findings(onPrograms(t, lockstep(ranks, visible, 0, 1.02)...)), "")
			for why, programs := range map[string][]*Program{
				"late on the host": lockstep(ranks, visible, 12000, 1), "slow on the GPU": lockstep(ranks, visible, 0, 1.6),
			} {
				r := onPrograms(t, programs...)
				want := map[string]string{"late on the host": "straggler input-starved", "slow on the GPU": "straggler"}[why]
				if Equal(t, name+", "+why, Findings(r), want); len(r.Findings) > 0 {
					Contains(t, r.Findings[0].Summary+r.Findings[0].Evidence, fmt.Sprintf("rank %d: node node%[1]d, GPU %[1]d", ranks-1), why)
				}
			}
		}
	}
}

func TestWhatIsAndIsNotAStraggler(t *testing.T) {
	// Each of two ranks runs a kernel and a collective in each step, and may wait before them.
	pair := func(step func(rank, step int) (wait, compute, collective float64)) string {
		programs := []*Program{{}, {Rank: 1}}
		for _, p := range programs {
			for i := range 100 {
				wait, compute, collective := step(p.Rank, i)
				p.Host += wait
				if p.Launch("k", compute); collective > 0 {
					p.Launch("ncclKernel_AllReduce", collective)
				}
				p.Wait("cudaStreamSynchronize", 0)
			}
		}
		return Findings(onPrograms(t, programs...))
	}
	Equal(t, "a slow GPU under heavy communication", pair(func(rank, _ int) (float64, float64, float64) {
		return 0, 45e3 + 17e3*float64(rank), 55e3 - 17e3*float64(rank)
	}), "exposed-communication straggler")
	Equal(t, "one checkpoint on rank 0", pair(func(rank, step int) (float64, float64, float64) {
		if step != 50 {
			return 0, 48e3, 2e3
		}
		return 1.5e6 * float64(1-rank), 48e3, 2e3 + 1.5e6*float64(rank)
	}), "")
	Equal(t, "two runs of a sweep", pair(func(rank, _ int) (float64, float64, float64) { return 6e3 * float64(rank), 44e3, 0 }), "input-starved")
}

func TestRanksThatStarveApartHaveNoStraggler(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	var programs []*Program
	for rank := range 4 {
		p := &Program{Rank: rank, Host: 20000 * random.Float64()}
		for range 40 {
			p.Host += 15000 + 2000*random.Float64()
			p.Launch("k", 6000)
		}
		programs = append(programs, p)
	}
	r := onPrograms(t, programs...)
	Equal(t, "findings", Findings(r), "input-starved")
	Contains(t, r.Findings[0].Evidence, "3 other workers")
}

// With a single other rank, one that merely starts as the other ends is the likeliest to be taken for a victim.
func TestTwoRanksThatStarveApartHaveNoStraggler(t *testing.T) {
	random := rand.New(rand.NewPCG(2, 2))
	for offset := 0.0; offset < 29000; offset += 250 {
		programs := []*Program{{}, {Rank: 1, Host: offset}}
		for _, p := range programs {
			for range 50 {
				p.Host += 10000 + 20000*random.Float64()
				p.Launch("k", 9000)
				p.Wait("cudaDeviceSynchronize", 0)
			}
		}
		Equal(t, fmt.Sprint("findings at an offset of ", offset, " µs"), Findings(onPrograms(t, programs...)), "input-starved")
	}
}

func TestAStragglerThatOnlyTimingShowsSaysSo(t *testing.T) {
	for _, hasCollective := range []bool{true, false} {
		evidence := onPrograms(t, lockstep(2, hasCollective, 12000, 1)...).Findings[0].Evidence
		Equal(t, "the caveat in "+evidence, strings.Contains(evidence, "timing alone"), !hasCollective)
	}
}

// A torchrun task is one trace of eight processes, whose ranks only the wrapper knows.
func TestTheStragglerAmongOneTasksWorkers(t *testing.T) {
	script := `CREATE TEMP TABLE w AS WITH RECURSIVE n(i) AS (SELECT 0 UNION ALL SELECT i+1 FROM n WHERE i < 7) SELECT i FROM n;
		CREATE TEMP TABLE s AS WITH RECURSIVE n(j) AS (SELECT 0 UNION ALL SELECT j+1 FROM n WHERE j < 19) SELECT j FROM n;
		DROP TABLE NVTX_EVENTS; DROP TABLE DIAGNOSTIC_EVENT; DROP TABLE TARGET_INFO_CUDA_CONTEXT_INFO;
		INSERT INTO StringIds VALUES (9001, 'gemm'), (9002, 'ncclDevKernel_AllReduce');`
	for _, table := range []string{"KERNEL", "MEMCPY", "MEMSET", "RUNTIME"} {
		script += "DROP TABLE CUPTI_ACTIVITY_KIND_" + table + ";"
	}
	path := Edit(t, "train/healthy.sqlite", script+`CREATE TABLE CUPTI_ACTIVITY_KIND_KERNEL AS
		SELECT j*1e7 AS start, j*1e7 + iif(i=5, 9e6, 5e6) AS end, (500+i)<<24 AS globalPid, i AS deviceId, 9001 AS demangledName FROM w, s UNION ALL
		SELECT j*1e7 + iif(i=5, 9e6, 5e6), (j+1)*1e7, (500+i)<<24, i, 9002 FROM w, s`)
	run := &job.Run{Manifest: job.Manifest{Job: "9", Node: "n3"}, Task: 1, Finished: true, Tracing: &job.Tracing{Windows: []job.Window{{}}}}
	for i := range 8 {
		run.Tracing.Processes = append(run.Tracing.Processes, job.GPUProcess{PID: 500 + i, Rank: new(8 + i)})
	}
	dir := t.TempDir()
	run.Archive = filepath.Dir(filepath.Dir(dir))
	Must(t, os.Rename(path, filepath.Join(dir, "window-0.nsys-rep")))
	r := report.Build(t.Context(), archive.Selection{Contents: archive.Contents{Runs: []archive.Run{{Run: run, Dir: dir}}}}, &summarize.Summarizer{})
	Equal(t, "findings", Findings(r), "straggler")
	Contains(t, r.Verdict+r.Findings[0].Show, "wait 40% of the time for rank 13: node n3, GPU 5, pid 505", "--ranks 8,13 9")
}

func TestTheAccountAddsUpWhateverOverlaps(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	kinds := [][2]string{
		{"kernel", "a"}, {"kernel", "b"}, {"kernel", "sgemm"}, {"kernel", "ncclKernel"}, {"gpu_memcpy", "HtoD Pageable"}, {"gpu_memcpy", "DtoD"},
		{"cuda_runtime", "cudaFree"}, {"cuda_runtime", "cudaLaunchKernel"}, {"cuda_runtime", "cudaMemcpy"}, {"cuda_runtime", "cuModuleLoad"},
		{"cuda_runtime", "cudaStreamSynchronize"}, {"user_annotation", "barrier"},
	}
	for range 300 {
		events, busy := []string{`{"ph":"X","cat":"kernel","name":"a","ts":0,"dur":100}`}, map[int]bool{0: true}
		for range random.IntN(60) {
			kind, start, length := random.IntN(len(kinds)), random.IntN(600), 1+random.IntN(25)
			events = append(events, fmt.Sprintf(`{"ph":"X","cat":%q,"name":%q,"ts":%d00,"dur":%d00,"args":{"bytes":1e6,"correlation":%d}}`,
				kinds[kind][0], kinds[kind][1], start+1, length, random.IntN(9)))
			for at := start + 1; kind < 6 && at <= start+length; at++ {
				busy[at] = true
			}
		}
		r := on(t, WriteFile(t, filepath.Join(t.TempDir(), "t.json"), "["+strings.Join(events, ",")+"]"))
		account := r.Account.Steady
		account.Add(&r.Account.Startup)
		span := int64(slices.Max(slices.Collect(maps.Keys(busy)))+1) * 1e5
		Equal(t, "busy, its account, the span and its account", [4]int64{r.Totals.BusyNS, account.Busy(), r.Totals.SpanNS, account.Sum()},
			[4]int64{int64(len(busy)) * 1e5, int64(len(busy)) * 1e5, span, span})
	}
}

func TestDiffIsPerStep(t *testing.T) {
	program := func(steps int, wait float64) *Program {
		p := &Program{}
		for step := range steps {
			p.Range(fmt.Sprint("train_step ", step), func() {
				p.Range("step", func() { p.Launch("k", 10000) })
				p.Wait("cudaDeviceSynchronize", 0)
				p.Host += wait
			})
		}
		return p
	}
	diff := report.Compare(onPrograms(t, program(100, 10000)), onPrograms(t, program(30, 0)))
	Contains(t, diff.Verdict, "A step takes 19.9 ms in A and 10.0 ms in B (-50%)", "host outside CUDA")
	Equal(t, "fixed, and the kernel", fmt.Sprint(diff.Fixed[0].ID, len(diff.Introduced), *diff.Kernels[0].A == *diff.Kernels[0].B), "input-starved0 true")
}
