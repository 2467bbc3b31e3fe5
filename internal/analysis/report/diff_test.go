package report_test

import (
	"errors"
	"fmt"
	"math"
	"path/filepath"
	"testing"

	"github.com/gpuwrap/gpuwrap/internal/analysis/measure"
	"github.com/gpuwrap/gpuwrap/internal/analysis/report"
	"github.com/gpuwrap/gpuwrap/internal/stored/job"
	. "github.com/gpuwrap/gpuwrap/test/expect"
	"github.com/gpuwrap/gpuwrap/test/testbed"
	"github.com/gpuwrap/gpuwrap/test/traces/madeup"
)

// withSteps reports on one run whose traced second holds this many marked steps.
func withSteps(steps int64, summary func() *measure.Summary) *report.Report {
	return madeup.Always(func() *measure.Summary {
		s := summary()
		s.Workers[0].Steady.Steps = steps
		return s
	}).Report(madeup.Run(0))
}

func TestDiffIsPerStep(t *testing.T) {
	// Both compute for 40 ms a step, and the starved one also waits for 60.
	busy := withSteps(25, func() *measure.Summary { return madeup.Summary(100, measure.IdleLaunch) })
	d := report.Compare(withSteps(10, madeup.Starved), busy)
	Equal(t, "the verdict", d.Verdict,
		"A step takes 100 ms in A and 40.0 ms in B (-60%). The largest change is in idle time (host outside CUDA).")
	Equal(t, "the number fixed", len(d.Fixed), 1)
	Equal(t, "what was fixed", d.Fixed[0].ID, "input-starved")
	Equal(t, "the number introduced", len(d.Introduced), 0)
	Equal(t, "the kernel", d.Kernels[0].Name, "gemm<4>")
	Equal(t, "its time in A", *d.Kernels[0].A, 40e6)
	Equal(t, "its time in B", *d.Kernels[0].B, 40e6)
}

func TestDiffOfTracesCountsTheOutermostSteps(t *testing.T) {
	traced := func(steps int, wait float64) *report.Report {
		p := &testbed.Program{}
		for step := range steps {
			p.Range(fmt.Sprint("train_step ", step), func() {
				p.Range("step", func() { p.Launch("k", 5000) })
				p.Range("step", func() { p.Launch("k", 5000) })
				p.Wait("cudaDeviceSynchronize", 0)
				p.Host += wait
			})
		}
		return madeup.ReportOnTraces(WriteFile(t, filepath.Join(t.TempDir(), "trace.json"), p.JSON()))
	}
	Contains(t, report.Compare(traced(100, 10000), traced(30, 0)).Verdict, "A step takes 20.0 ms in A and 10.0 ms in B (-50%)")
}

func TestDiffWithoutSteps(t *testing.T) {
	unmarked := withSteps(0, madeup.Healthy)
	longer := withSteps(0, madeup.Healthy)
	longer.Tasks[0].ElapsedNS *= 2
	lostFile := madeup.Failing(errors.New("damaged")).ReportOnFiles("0")
	for _, c := range []struct {
		name string
		b    *report.Report
		want string
	}{
		{"the same", unmarked, "no real change"},
		{"a longer run", longer, "(+100%)"},
		{"nothing to compare", lostFile, "cannot be compared"},
	} {
		t.Run(c.name, func(t *testing.T) {
			d := report.Compare(unmarked, c.b)
			Equal(t, "it is per step", d.PerStep, false)
			Contains(t, d.Verdict, c.want)
		})
	}
}

func TestLosingTheTraceFixesOnlyWhatUsageShows(t *testing.T) {
	hot := madeup.Run(0)
	hot.GPUUsage[0].Stats[job.ThermalThrottle] = madeup.Steady(50)
	before := madeup.Always(madeup.Starved).Report(hot)
	Equal(t, "the findings before", testbed.Findings(before), "input-starved throttling")
	d := report.Compare(before, madeup.Failing(measure.ErrNoFile).Report(madeup.Run(0)))
	Equal(t, "the number fixed", len(d.Fixed), 1)
	Equal(t, "what was fixed", d.Fixed[0].ID, "throttling")
}

func reportOnProgram(t *testing.T, p *testbed.Program) *report.Report {
	t.Helper()
	return madeup.ReportOnTraces(WriteFile(t, filepath.Join(t.TempDir(), "trace.json"), p.JSON()))
}

func TestTheNoiseFollowsTheSpreadOfTheSteps(t *testing.T) {
	traced := func(length, spread float64) *report.Report {
		p := &testbed.Program{}
		for step := range 16 {
			p.Range("step", func() { p.Launch("k", length+spread*float64(step%2*2-1)) })
		}
		return reportOnProgram(t, p)
	}
	uneven := report.Compare(traced(10e3, 2e3), traced(10.5e3, 2e3))
	Equal(t, "5% between uneven steps is within the noise", uneven.WithinNoise, true)
	Contains(t, uneven.Verdict, "within the noise of 1.46 ms")
	Contains(t, uneven.Verdict, "the steps vary too much to tell: trace more of them. The median step takes")
	Contains(t, report.Compare(traced(10e3, 0), traced(10.1e3, 0)).Verdict, "no real change")
	Contains(t, report.Compare(traced(10e3, 0), traced(10.5e3, 0)).Verdict, "(+5%)")
}

func TestDiffWithoutStepsGoesByAUnitOfWork(t *testing.T) {
	traced := func(kernels int, gap float64) *report.Report {
		p := &testbed.Program{}
		for range kernels {
			p.Host = p.GPU + gap
			p.Launch("relax", 1000)
		}
		return reportOnProgram(t, p)
	}
	d := report.Compare(traced(50, -100), traced(400, -100))
	Equal(t, "the unit", d.PerKernel, "relax")
	Equal(t, "a longer trace of the same work is within the noise", d.WithinNoise, true)
}

func stepsThen(steps int, during func(p *testbed.Program, step int)) *testbed.Program {
	p := &testbed.Program{}
	for step := range steps {
		p.Range("step", func() {
			during(p, step)
			for range 10 {
				p.Launch("gemm", 1000)
			}
			p.Wait("cudaDeviceSynchronize", 0)
		})
	}
	return p
}

func TestTimeAfterTheLastStepDoesNotMakeKernelsSeemQuicker(t *testing.T) {
	traced := func(loading float64) *report.Report {
		p := stepsThen(20, func(p *testbed.Program, _ int) { p.Host += loading })
		p.Host += 400e3
		p.Launch("gemm", 1000)
		return reportOnProgram(t, p)
	}
	d := report.Compare(traced(30e3), traced(10e3))
	Contains(t, d.Verdict, "(-50%)")
	Equal(t, "the change in "+d.Account[1].Name, d.Account[1].Ratio(), "+0%")
	Equal(t, "that in the kernel", d.Kernels[0].Ratio(), "+0%")
}

func TestMarkedStepsAreComparedThoughRecordsAreLost(t *testing.T) {
	holed := reportOnProgram(t, stepsThen(30, func(p *testbed.Program, step int) { p.LoseKernels = step/10 == 1 }))
	Contains(t, holed.Verdict, "No verdict")
	Equal(t, "its steps", holed.Steps.Count, 30)
	whole := reportOnProgram(t, stepsThen(30, func(*testbed.Program, int) {}))
	slower := reportOnProgram(t, stepsThen(30, func(p *testbed.Program, _ int) { p.Host += 5000 }))
	Equal(t, "the same step is within the noise", report.Compare(holed, whole).WithinNoise, true)
	Contains(t, report.Compare(holed, slower).Verdict, "(+50%)")
}

func TestProgramsWithoutALoopAreComparedWhole(t *testing.T) {
	traced := func(length float64) *report.Report {
		p := &testbed.Program{}
		p.Launch("saxpy", length)
		return reportOnProgram(t, p)
	}
	Contains(t, report.Compare(traced(50), traced(10e3)).Verdict, "takes 50.0 µs in A and 10.0 ms in B (×200)")
}

func TestKernelsAfterTheLastStepAreNotTakenForSteps(t *testing.T) {
	traced := func(validations int) *report.Report {
		p := stepsThen(20, func(p *testbed.Program, _ int) { p.Host += 5000 })
		for range 10 * validations {
			p.Launch("gemm", 200)
		}
		return reportOnProgram(t, p)
	}
	d := report.Compare(traced(0), traced(20))
	for _, change := range []report.Change{d.Account[1], d.Kernels[0]} {
		Equal(t, change.Name+" is within 1%", math.Abs(change.Delta()) < 0.01**change.A, true)
	}
}
