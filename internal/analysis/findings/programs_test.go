package findings_test

import (
	"fmt"
	"path/filepath"
	"strconv"
	"testing"

	"github.com/gpuwrap/gpuwrap/internal/analysis/measure"
	"github.com/gpuwrap/gpuwrap/internal/analysis/report"
	. "github.com/gpuwrap/gpuwrap/test/expect"
	"github.com/gpuwrap/gpuwrap/test/testbed"
	"github.com/gpuwrap/gpuwrap/test/traces/madeup"
)

// onPrograms reports on the traces of simulated programs, one for each rank.
func onPrograms(t *testing.T, programs ...*testbed.Program) *report.Report {
	t.Helper()
	dir := t.TempDir()
	var paths []string
	for rank, p := range programs {
		paths = append(paths, WriteFile(t, filepath.Join(dir, fmt.Sprint(rank, ".json")), p.JSON()))
	}
	r := madeup.ReportOnTraces(paths...)
	if r.Account.Workers != len(programs) {
		t.Fatalf("%d of %d programs have a steady state", r.Account.Workers, len(programs))
	}
	return r
}

func launchLayers(p *testbed.Program, name string, length float64) {
	for layer := range 20 {
		p.Launch(fmt.Sprint(name, layer%4), length)
	}
}

func TestRulesHoldForOtherPrograms(t *testing.T) {
	only := func(kernel string) func(*testbed.Program, int) {
		return func(p *testbed.Program, _ int) { launchLayers(p, kernel, 400) }
	}
	for _, c := range []struct {
		name, want string
		step       func(p *testbed.Program, step int)
	}{
		{"a solver that checks its residual rarely", "", func(p *testbed.Program, _ int) {
			launchLayers(p, "jacobi", 300)
			p.Copy("DtoH (Device -> Pageable)", 2)
		}},
		{"one long checkpoint", "", func(p *testbed.Program, step int) {
			launchLayers(p, "k", 300)
			if step == 20 {
				p.Wait("cudaDeviceSynchronize", 0)
				p.Host += 900e3
			}
		}},
		{"two checkpoints and a short pause", "", func(p *testbed.Program, step int) {
			launchLayers(p, "k", 300)
			p.Wait("cudaDeviceSynchronize", 0)
			p.Host += map[int]float64{10: 1e6, 20: 1500, 30: 1e6}[step]
		}},
		{"a graph made in every step", "input-starved", func(p *testbed.Program, _ int) {
			p.Host += 9000
			p.Call("cudaGraphInstantiate", 50)
			launchLayers(p, "k", 200)
		}},
		{"a range that only sounds like a collective", "input-starved", func(p *testbed.Program, _ int) {
			p.Range("barrier_option_pricing", func() {
				p.Host += 9000
				launchLayers(p, "k", 200)
			})
		}},
		{"double complex", "", only("cutlass_80_simt_zgemm_")},
		{"double precision", "", only("cutlass_80_simt_dgemm_")},
		{"a convolutional net in TF32", "full-precision", only("sm80_xmma_fprop_implicit_gemm_tf32f32_tf32f32_f32_")},
		{"a convolutional net in FP32", "no-tensor-cores", only("ampere_scudnn_128x64_relu_")},
		{"a sync after each kernel", "host-sync", func(p *testbed.Program, _ int) {
			p.Launch("k", 20)
			p.Wait("cudaDeviceSynchronize", 10)
		}},
		{"tiny kernels, one sync", "launch-bound", func(p *testbed.Program, _ int) {
			for range 10 {
				launchLayers(p, "k", 1.5)
			}
			p.Wait("cudaDeviceSynchronize", 0)
		}},
		{"a slow reader, and a sync", "input-starved", func(p *testbed.Program, _ int) {
			p.Host += 9000
			p.Copy("HtoD (Pinned -> Device)", 100)
			launchLayers(p, "k", 300)
			p.Wait("cudaStreamSynchronize", 0)
		}},
		{"a reader that keeps up", "", func(p *testbed.Program, _ int) {
			p.Host += 5000
			launchLayers(p, "k", 300)
		}},
		{"a buffer for each call", "alloc-churn", func(p *testbed.Program, _ int) {
			p.Call("cudaMalloc", 300)
			p.Launch("k", 900)
			p.Wait("cudaFree", 250)
		}},
		{"unpinned results", "pageable-copy", func(p *testbed.Program, _ int) {
			p.Launch("k", 900)
			p.Copy("DtoH (Device -> Pageable)", 2000)
		}},
		{"a long all-reduce", "exposed-communication", func(p *testbed.Program, _ int) {
			launchLayers(p, "k", 300)
			p.Launch("ncclDevKernel_AllReduce", 4000)
		}},
	} {
		t.Run(c.name, func(t *testing.T) {
			p := &testbed.Program{}
			p.Copy("HtoD (Pageable -> Device)", 400e3)
			p.Call("cuModuleLoadData", 80e3)
			for step := range 40 {
				c.step(p, step)
			}
			p.Copy("DtoH (Device -> Pageable)", 400e3)
			Equal(t, "the findings", testbed.Findings(onPrograms(t, p)), c.want)
		})
	}
}

func TestAWaitInsideTheStepIsNotBlamedOnTheLoader(t *testing.T) {
	for hostRange, wantFix := range map[string]string{"data": "loader workers", "Optimizer.step": "inside the step"} {
		t.Run(hostRange, func(t *testing.T) {
			summary := madeup.Starved()
			summary.Workers[0].Steady.HostRange = hostRange
			f := madeup.Always(func() *measure.Summary { return summary }).ReportOnFiles("0").Findings[0]
			Contains(t, f.Evidence, strconv.Quote(hostRange))
			Contains(t, f.Fix, wantFix)
		})
	}
}

func TestTimeThatAnotherProcessUsesIsNotLost(t *testing.T) {
	summary := madeup.Starved()
	summary.Workers = append(summary.Workers, madeup.Starved().Workers[0])
	summary.Workers[1].PID++
	summary.GPUs[0].BusyNS = summary.GPUs[0].SpanNS * 95 / 100
	r := madeup.Always(func() *measure.Summary { return summary }).ReportOnFiles("0")
	Equal(t, "the workers", r.Account.Workers, 2)
	Equal(t, "the findings", testbed.Findings(r), "")
}
