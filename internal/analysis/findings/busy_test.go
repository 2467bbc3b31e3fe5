package findings_test

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/analysis/kernels"
	"github.com/gpuwrap/gpuwrap/internal/analysis/measure"
	"github.com/gpuwrap/gpuwrap/internal/analysis/report"
	"github.com/gpuwrap/gpuwrap/internal/base/units"
	. "github.com/gpuwrap/gpuwrap/test/expect"
	"github.com/gpuwrap/gpuwrap/test/testbed"
	"github.com/gpuwrap/gpuwrap/test/traces/madeup"
)

const (
	gemm        = "nvjet_sm90_tst_"
	elementwise = "void at::native::vectorized_elementwise_kernel<4, Functor"
)

func inSteps(count int, step func(*testbed.Program)) *testbed.Program {
	p := &testbed.Program{}
	for n := range count {
		p.Range(fmt.Sprint("ProfilerStep#", 5+n), func() { step(p) })
	}
	return p
}

func TestWhatABusyGPUIsBusyWith(t *testing.T) {
	for _, c := range []struct {
		name, want, says string
		step             func(p *testbed.Program)
	}{
		{"16-bit products", "", "GPU-bound: in steady state the GPU is busy 100% of the time, and its kernels are 80% GEMM, 20% elementwise.",
			func(p *testbed.Program) {
				launchLayers(p, gemm, 400)
				launchLayers(p, elementwise, 100)
			}},
		{"FP32 attention", "full-precision", "FP32 attention takes 80%", func(p *testbed.Program) {
			launchLayers(p, "fmha_cutlassF_f32_aligned_", 400)
			launchLayers(p, gemm, 100)
		}},
		{"TF32 with some plain FP32", "full-precision", "take 100% of the time", func(p *testbed.Program) {
			launchLayers(p, "sm80_xmma_fprop_implicit_gemm_tf32f32_", 400)
			launchLayers(p, "implicit_convolve_sgemm", 200)
		}},
		{"chains of elementwise operations", "unfused-kernels", "torch.compile", func(p *testbed.Program) {
			launchLayers(p, gemm, 100)
			launchLayers(p, elementwise, 200)
		}},
		{"those that a compiler has fused", "", "67% elementwise", func(p *testbed.Program) {
			launchLayers(p, gemm, 100)
			launchLayers(p, "triton_poi_fused_add_", 200)
		}},
		{"pinned uploads", "exposed-copy", "stream of its own", func(p *testbed.Program) {
			p.Copy("HtoD (Pinned -> Device)", 2000)
			launchLayers(p, gemm, 400)
		}},
		{"copies on the GPU", "exposed-copy", "clone()", func(p *testbed.Program) {
			p.Copy("DtoD (Device -> Device)", 2000)
			launchLayers(p, gemm, 400)
		}},
		{"one block", "small-grid", "with 1 block for 108 SMs", func(p *testbed.Program) {
			p.KernelArgs = `"grid":[1,1,1]`
			launchLayers(p, "relax", 400)
		}},
		{"a block for each SM", "", "GPU-bound", func(p *testbed.Program) {
			p.KernelArgs = `"grid":[54,2,1]`
			launchLayers(p, "relax", 400)
		}},
		{"one block that only waits", "", "GPU-bound", func(p *testbed.Program) {
			p.KernelArgs = `"grid":[1,1,1]`
			launchLayers(p, "spin_kernel", 400)
		}},
		{"small kernels side by side", "", "GPU-bound", func(p *testbed.Program) {
			p.KernelArgs = `"grid":[8,1,1]`
			start := p.GPU
			for range 12 {
				p.GPU = start
				p.Launch("relax", 4000)
			}
		}},
		{"many small all-reduces", "small-collectives", "about 60 a step", func(p *testbed.Program) {
			launchLayers(p, gemm, 1000)
			p.KernelArgs = `"In msg nelems":256,"dtype":"Float"`
			for range 60 {
				p.Launch("ncclDevKernel_AllReduce", 40)
			}
		}},
		{"late kernels, and a short wait for data", "input-starved", "The GPU idles 7", func(p *testbed.Program) {
			p.Latency = 8000
			p.Host += 1500
			launchLayers(p, gemm, 50)
			p.Wait("cudaDeviceSynchronize", 0)
		}},
	} {
		t.Run(c.name, func(t *testing.T) {
			r := onPrograms(t, inSteps(20, c.step))
			said := r.Verdict
			var warnings []string
			for _, f := range r.Warnings() {
				warnings = append(warnings, f.ID)
				said += f.Evidence + f.Fix
				Contains(t, f.Evidence, units.Duration(time.Duration(f.CostNS))+" of the")
				Equal(t, "it is less sure", f.LessSure, false)
			}
			Equal(t, "the warnings", strings.Join(warnings, " "), c.want)
			Contains(t, said, c.says)
		})
	}
}

func TestFewStepsGetALessSureVerdict(t *testing.T) {
	waits := []float64{40e3, 9e3, 8e3}
	starved := inSteps(3, func(p *testbed.Program) {
		p.Range("enumerate(DataLoader)#_SingleProcessDataLoaderIter.__next__", func() { p.Host += waits[0] })
		waits = waits[1:]
		launchLayers(p, gemm, 300)
		p.Wait("cudaDeviceSynchronize", 0)
	})
	r := onPrograms(t, starved)
	Equal(t, "the findings", testbed.Findings(r), "input-starved")
	Equal(t, "it is less sure", r.Findings[0].LessSure, true)
	Contains(t, r.Verdict+r.Findings[0].Evidence, "less sure, as it rests on 3 steps", "DataLoader")
	Contains(t, onPrograms(t, inSteps(3, func(p *testbed.Program) { launchLayers(p, gemm, 300) })).Verdict, "GPU-bound", "less sure")
}

func TestAProgramThatRunsOnceIsJudged(t *testing.T) {
	once := func(copying, computing float64) *report.Report {
		p := &testbed.Program{}
		p.Copy("HtoD (Pageable -> Device)", copying)
		p.Launch("saxpy", computing)
		p.Copy("DtoH (Device -> Pageable)", copying)
		return madeup.ReportOnTraces(WriteFile(t, filepath.Join(t.TempDir(), "once.json"), p.JSON()))
	}
	Equal(t, "the findings", testbed.Findings(once(100e3, 5e3)), "pageable-copy")
	Contains(t, once(100e3, 5e3).Verdict, "98% of the time", "less sure, as the work does not repeat")
	Contains(t, once(100, 500e3).Verdict, "GPU-bound", "less sure")
}

func TestAdviceFitsTheProgram(t *testing.T) {
	categories := []measure.Category{measure.IdleHostWork, measure.IdleSync, measure.IdleLaunch, measure.Copy, measure.PlainMath, measure.Communication}
	for _, program := range []measure.Program{
		{Origin: kernels.Compiled}, {Origin: kernels.OpenMP}, {Origin: kernels.OpenACC}, {Origin: kernels.JAX}, {Origin: kernels.Python, UsesMPI: true},
	} {
		for _, category := range categories {
			summary := madeup.Summary(40, category)
			summary.Program = &program
			fix := madeup.Always(func() *measure.Summary { return summary }).ReportOnFiles("0").Findings[0].Fix
			for _, foreign := range []string{"num_workers", "torch", ".item()", "DDP", "pin_memory"} {
				if fix == "" || strings.Contains(fix, foreign) {
					t.Errorf("the advice for %v is %q", program, fix)
				}
			}
		}
	}
}

func TestAPyTorchFileGetsNoTalkOfNsys(t *testing.T) {
	cpuOnly := &testbed.Program{}
	cpuOnly.Operator("aten::mm", func() { cpuOnly.Host += 100 })
	noKernels := &testbed.Program{LoseKernels: true}
	launchLayers(noKernels, gemm, 100)
	once := &testbed.Program{}
	once.Launch(gemm, 100)
	for _, p := range []*testbed.Program{cpuOnly, noKernels, once} {
		r := madeup.ReportOnTraces(WriteFile(t, filepath.Join(t.TempDir(), "a.json"), p.JSON()))
		said := fmt.Sprint(r.Verdict, r.Traces[0].Explanation, r.Traces[0].Remedy)
		for _, f := range r.Findings {
			said += f.Fix
		}
		if strings.Contains(said, "nsys") || strings.Contains(said, "gpuwrap") || strings.Contains(said, "--") {
			t.Error("it says:", said)
		}
	}
}
