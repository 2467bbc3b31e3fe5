package measure_test

import (
	"fmt"
	"math"
	"testing"

	"github.com/gpuwrap/gpuwrap/internal/analysis/measure"
	. "github.com/gpuwrap/gpuwrap/test/expect"
)

// modelNS is the GPU's time for loop.model: 18 kernels, with a microsecond between them.
const modelNS = 18 * 201e3

func stepsOf(t *testing.T, l *loop) *measure.Steps {
	t.Helper()
	steps := summarize(t, l.JSON()).Workers[0].Steps
	if steps == nil {
		t.Fatal("no steps were found")
	}
	return steps
}

func TestMarkedStepsFollowTheirWork(t *testing.T) {
	for _, c := range []struct {
		name   string
		steps  int
		wantNS float64
		step   func(l *loop, n int)
	}{
		{"the host runs far ahead", 20, modelNS, func(l *loop, n int) { l.Range(fmt.Sprint("step ", n), l.model) }},
		{"the wait for data lies between the ranges", 20, modelNS + 9e6, func(l *loop, n int) {
			l.pause(9000)
			l.Range(fmt.Sprint("step ", n), l.model)
		}},
		{"the previous step's kernels are in the trace", 2, modelNS, func(l *loop, n int) {
			l.Range(fmt.Sprint("ProfilerStep#", 5+n), l.model)
			if n == 0 {
				l.ForgetHost()
			}
		}},
		{"the last kernels are lost", 20, modelNS, func(l *loop, n int) {
			l.LoseKernels = n >= 8
			l.Range("step", func() {
				l.model()
				l.sync()
			})
		}},
		{"the first step holds start-up", 20, modelNS, func(l *loop, n int) {
			l.Range("step", func() {
				l.layers(1, "attention")
				if n == 0 {
					l.Call("cuModuleLoadData", 500e3)
				}
				l.layers(17, "mlp")
			})
		}},
	} {
		t.Run(c.name, func(t *testing.T) {
			l := &loop{}
			for n := range c.steps {
				c.step(l, n)
			}
			expectStep(t, &stepsOf(t, l).MeanNS, c.wantNS)
		})
	}
}

func TestASlowStepIsNamed(t *testing.T) {
	for mark, want := range map[string]string{"train_step %d": "train_step 37", "no mark %d": "step "} {
		l := &loop{}
		for n := 30; n < 70; n++ {
			l.Range(fmt.Sprintf(mark, n), func() {
				l.model()
				l.sync()
				if n == 37 {
					l.pause(40e3)
				}
			})
		}
		steps := stepsOf(t, l)
		expectStep(t, &steps.MedianNS, modelNS)
		expectStep(t, &steps.P95NS, modelNS)
		expectStep(t, &steps.MeanNS, modelNS+1e6)
		Equal(t, "the outliers", steps.OutlierCount, 1)
		Contains(t, steps.Name(steps.Outliers[0]), want)
		expectStep(t, &steps.Outliers[0].NS, modelNS+40e6)
	}
}

func TestTheSteadyStateIsChosenByTime(t *testing.T) {
	for name, pause := range map[string]float64{"with a pause before the loop": 50e3, "without one": 0} {
		t.Run(name, func(t *testing.T) {
			l := &loop{}
			for range 1500 {
				l.Launch("fill", 2)
				l.sync()
			}
			l.pause(pause)
			for range 30 {
				l.Launch("relax", 70e3)
				l.Launch("norm", 10e3)
				l.sync()
			}
			expectStep(t, &stepsOf(t, l).MeanNS, 80e6)
		})
	}
}

func TestTheOnlyStepsWaitForDataCounts(t *testing.T) {
	l := &loop{}
	l.Range("ProfilerStep#6", func() {
		l.pause(3 * modelNS / 1000)
		l.model()
		l.sync()
	})
	times := summarize(t, l.JSON()).Workers[0].Steady.Times
	Equal(t, "the percent of idle time", math.Round(100*float64(times[measure.IdleHostWork])/float64(times.Sum())), 75)
}

func TestARangeAroundTheOptimizerMarksWholeSteps(t *testing.T) {
	l := &loop{}
	for range 4 {
		l.model()
		l.Range("step", func() { l.Launch("adam_kernel", 100) })
	}
	l.sync()
	expectStep(t, &stepsOf(t, l).MeanNS, modelNS+101e3)
}

func TestAValidationsBatchesAreNotTheSteps(t *testing.T) {
	l := &loop{}
	for range 40 {
		l.Range("step", l.model)
	}
	l.sync()
	for range 5 {
		l.Range("batch", func() { l.layers(3, "mlp") })
	}
	steps := stepsOf(t, l)
	Equal(t, "the range", steps.Range, "step")
	expectStep(t, &steps.MedianNS, modelNS)
}

func TestUploadsWithinAStepDoNotDivideIt(t *testing.T) {
	l := &loop{}
	for range 30 {
		for range 4 {
			l.Copy("HtoD (Pinned -> Device)", 1)
			l.model()
		}
		l.Launch("adam_kernel", 100)
		l.sync()
	}
	expectStep(t, &stepsOf(t, l).MeanNS, 4*modelNS+110e3)
}

func TestCollectivesFromBeforeTheFirstStepAreNotItsOwn(t *testing.T) {
	l := &loop{}
	for n := range 3 {
		l.Range(fmt.Sprint("ProfilerStep#", 5+n), func() {
			l.model()
			l.Launch("ncclDevKernel_AllReduce", 300)
		})
		if n == 0 {
			l.ForgetHost()
		}
	}
	Equal(t, "the collectives in a step", stepsOf(t, l).Collectives, 1)
}
