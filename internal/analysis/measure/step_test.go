package measure_test

import (
	"fmt"
	"math"
	"math/rand/v2"
	"testing"

	"github.com/gpuwrap/gpuwrap/internal/analysis/measure"
	. "github.com/gpuwrap/gpuwrap/test/expect"
	"github.com/gpuwrap/gpuwrap/test/testbed"
)

// loop is a simulated program with a few words for what steps do.
type loop struct {
	testbed.Program
	random *rand.Rand
}

// layers launches the kernels, each of 200 µs, some times over.
func (l *loop) layers(times int, kernels ...string) {
	for range times {
		for _, name := range kernels {
			l.Launch(name, 200)
		}
	}
}

func (l *loop) sync() { l.Wait("cudaDeviceSynchronize", 0) }

// pause leaves the GPU idle, without any call that would tell.
func (l *loop) pause(microseconds float64) { l.Host = max(l.Host, l.GPU) + microseconds }

func (l *loop) model() {
	l.layers(4, "attention", "mlp")
	l.layers(1, "loss")
	l.layers(4, "mlp backward", "attention backward")
	l.layers(1, "adam")
}

func TestStepsAreFoundWithoutMarks(t *testing.T) {
	const steps = 24
	for _, c := range []struct {
		name string
		step func(l *loop, n int)
		// isUnknown means that there must be no figure.
		isUnknown bool
	}{
		{name: "layers within a step", step: func(l *loop, _ int) { l.model() }},
		{name: "a wait for data", step: func(l *loop, _ int) {
			l.pause(20e3)
			l.model()
		}},
		{name: "logging in every fourth step", step: func(l *loop, n int) {
			l.model()
			if n%4 == 0 {
				l.layers(1, "norm", "mean")
				l.sync()
			}
		}},
		{name: "a loader that stalls in every fourth step", step: func(l *loop, n int) {
			if n%4 == 3 {
				l.pause(2000)
			}
			l.Copy("HtoD (Pinned -> Device)", 50)
			l.model()
		}},
		{name: "a small step with logging", step: func(l *loop, n int) {
			l.layers(2, "forward", "backward", "update")
			l.layers(1, "adam")
			l.sync()
			if n%5 == 0 {
				l.layers(1, "log")
			}
		}},
		{name: "only layers and an optimizer", step: func(l *loop, _ int) {
			l.layers(12, "attention", "mlp")
			l.layers(1, "adam")
			l.sync()
		}},
		{name: "no name that comes only once", step: func(l *loop, _ int) {
			l.layers(8, "forward")
			l.layers(8, "backward")
		}},
		{name: "one name in bursts", step: func(l *loop, _ int) {
			l.layers(10, "gemm")
			l.pause(5000 + 500*l.random.Float64())
		}},
		{name: "one name, launched slowly, in bursts", step: func(l *loop, _ int) {
			for range 10 {
				l.pause(500)
				l.layers(1, "gemm")
			}
			l.pause(30e3)
		}},
		{name: "one kernel in each step", step: func(l *loop, _ int) {
			l.Launch("gemm", 5000)
			l.sync()
		}},
		{name: "a value read back many times in each step", step: func(l *loop, _ int) {
			for range 15 {
				l.layers(1, "reduce")
				l.sync()
			}
			l.layers(1, "adam")
			l.pause(400)
		}},
		{name: "one name without a pause", isUnknown: true, step: func(l *loop, _ int) { l.layers(10, "gemm") }},
		{name: "bursts of any length", isUnknown: true, step: func(l *loop, _ int) {
			l.layers(2+l.random.IntN(12), "attention", "mlp")
			l.pause(5000)
		}},
		{name: "a single pass through a deep model", isUnknown: true, step: func(l *loop, _ int) { l.layers(1, "a", "b", "c", "d") }},
		{name: "layers and an optimizer, or steps and logging", isUnknown: true, step: func(l *loop, _ int) {
			l.layers(8, "a", "b")
			l.layers(1, "c")
		}},
	} {
		t.Run(c.name, func(t *testing.T) {
			l := &loop{random: rand.New(rand.NewPCG(1, 2))}
			for n := range steps {
				c.step(l, n)
			}
			found := summarize(t, l.JSON()).Workers[0].StepNS
			if c.isUnknown {
				Equal(t, "the step", describeStep(found), "unknown")
				return
			}
			expectStep(t, found, 1000*max(l.Host, l.GPU)/steps)
		})
	}
}

func describeStep(step *int64) string {
	if step == nil {
		return "unknown"
	}
	return fmt.Sprint(*step, " ns")
}

func expectStep(t *testing.T, found *int64, want float64) {
	t.Helper()
	if found == nil || math.Abs(float64(*found)-want) > 0.03*want {
		t.Errorf("the step is %s, want about %.0f ns", describeStep(found), want)
	}
}

func TestAFewMarkedStepsEachIncludeTheirWaitForData(t *testing.T) {
	l := &loop{}
	for range 4 {
		l.Range("step", func() {
			l.pause(50e3)
			l.model()
			l.sync()
		})
	}
	expectStep(t, summarize(t, l.JSON()).Workers[0].StepNS, 1000*l.Host/4)
}

func TestEndlessNewNamesGiveNoStep(t *testing.T) {
	l := &loop{}
	for n := range Rounds(5000) {
		l.layers(1, fmt.Sprint("kernel ", n))
	}
	Equal(t, "the step", describeStep(summarize(t, l.JSON()).Workers[0].StepNS), "unknown")
}

func TestRealCapturesHaveTheSameStepWithoutTheirMarks(t *testing.T) {
	names := []string{"train/starved", "train/healthy", "train/sync", "train/graph", "train/tiny", "ranks/rank2"}
	for _, name := range names[:Rounds(len(names))] {
		t.Run(name, func(t *testing.T) {
			marked, err := measure.Summarize(t.Context(), Capture(t, name+".sqlite"), nil)
			Must(t, err)
			unmarked, err := measure.Summarize(t.Context(), testbed.Edit(t, name+".sqlite", "DELETE FROM NVTX_EVENTS"), nil)
			Must(t, err)
			Equal(t, "the marks that are left", unmarked.Workers[0].Steady.Steps, 0)
			expectStep(t, unmarked.Workers[0].StepNS, float64(*marked.Workers[0].StepNS))
		})
	}
}
