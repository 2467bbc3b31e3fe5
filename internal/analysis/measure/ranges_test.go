package measure_test

import (
	"fmt"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/gpuwrap/gpuwrap/internal/analysis/measure"
	. "github.com/gpuwrap/gpuwrap/test/expect"
)

func describeTallies(tallies []measure.Tally) string {
	var parts []string
	for _, tally := range tallies {
		parts = append(parts, fmt.Sprint(tally.Name, "=", tally.TotalNS/1e6))
	}
	return strings.Join(parts, " ")
}

func TestGPUTimeGoesToTheRangeThatLaunchedIt(t *testing.T) {
	l := &loop{}
	for n := range 10 {
		l.Range(fmt.Sprint("step ", n), func() {
			l.Range("forward", func() {
				l.Operator("aten::linear", func() {
					l.Operator("aten::addmm", func() { l.Launch("gemm", 2000) })
					l.Host++
				})
			})
			l.Range("backward", func() {
				l.Thread = 1
				l.Range(fmt.Sprint("aten::mm, op_id = ", n), func() { l.Launch("gemm", 5000) })
				l.Thread = 0
			})
			l.Range(fmt.Sprint("layer ", n%2), func() { l.Launch("relu", 100+100*float64(n%2)) })
			l.Range(fmt.Sprint("log ", n), l.sync)
		})
	}
	summary := summarize(t, l.JSON())
	Equal(t, "the ranges' GPU time", describeTallies(summary.RangeWork), "step N=71 backward=50 forward=20 layer 1=1 layer 0=0")
	Equal(t, "the operators' GPU time", describeTallies(summary.OperatorWork), "aten::mm=50 aten::addmm=20")
	Equal(t, "the ranges' host time", describeTallies(summary.TopRanges[:2]), "step N=71 log N=71")
}

func TestTheRangeWithMostOfTheIdleTimeIsNamed(t *testing.T) {
	l := &loop{}
	l.Range("epoch", func() {
		for n := range 30 {
			l.Range("load", func() { l.Range("decode", func() { l.pause(4000) }) })
			l.model()
			l.sync()
			if n == 12 {
				l.Range("checkpoint", func() { l.pause(40e3) })
			}
		}
	})
	steady := summarize(t, l.JSON()).Workers[0].Steady
	Equal(t, "the number of ranges", len(steady.HostRanges), 2)
	Contains(t, fmt.Sprint(steady.HostRanges), "{load 116000000}", "{decode 116000000}")
}

func TestIdlenessAfterALaunchIsNotTheHosts(t *testing.T) {
	l := &loop{}
	l.Latency = 900
	for range 20 {
		l.Launch("k", 80)
		l.sync()
	}
	times := summarize(t, l.JSON()).Workers[0].Steady.Times
	Equal(t, "the percent unexplained", 100*times[measure.IdleQueued]/times.Sum(), 90)
	Equal(t, "the percent blamed on synchronising", 100*times[measure.IdleSync]/times.Sum(), 0)
}

func TestExcerptsShowTypicalStepsAndTheWorstWait(t *testing.T) {
	l := &loop{}
	for n := range 200 {
		l.Range(fmt.Sprint("step ", n), func() {
			l.model()
			l.sync()
			if n == 20 {
				l.Range("save", func() { l.pause(200e3) })
			}
		})
	}
	summary, err := measure.SummarizeWith(t.Context(), WriteFile(t, filepath.Join(t.TempDir(), "a.json"), l.JSON()), measure.Options{Excerpts: true})
	Must(t, err)
	excerpts, err := measure.ReadExcerpts(summary.Excerpts)
	Must(t, err)
	Equal(t, "the excerpts", len(excerpts), 2)
	typical := excerpts[0]
	Equal(t, "the first lane", typical.Lanes[0].Title, "GPU stream 1")
	Equal(t, "its kernels", len(typical.Lanes[0].Spans)/4/18, 3)
	Contains(t, strings.Join(typical.Names, ","), "step 100", "attention", "cudaDeviceSynchronize")
	Contains(t, strings.Join(excerpts[1].Names, ","), "save", "idle_host_work")
	Equal(t, "the wait in ms", excerpts[1].Idle[measure.IdleHostWork]/1e6, 200)

	_, err = measure.ReadExcerpts(summary.Excerpts[:len(summary.Excerpts)/2])
	Fails(t, err)
}

func TestARangeThatLaunchesTheWorkMayHoldTheIdleTimeToo(t *testing.T) {
	l := &loop{}
	for range 30 {
		l.Range("load and forward", func() {
			l.pause(12e3)
			l.model()
			l.sync()
		})
		l.Range("log", func() { l.pause(5000) })
	}
	Equal(t, "the range", summarize(t, l.JSON()).Workers[0].Steady.HostRange, "load and forward")
}

func TestASummaryKeepsFewOfItsTracesNamesInMemory(t *testing.T) {
	l := &loop{}
	for n := range 5000 {
		name := fmt.Sprintf("k%x_%s", n, strings.Repeat("x", 500))
		l.Range(name, func() { l.Launch(name, 10) })
	}
	content := l.JSON()
	liveBytes := func() int64 {
		var stats runtime.MemStats
		runtime.GC()
		runtime.GC() // the first only ages what the pools hold
		runtime.ReadMemStats(&stats)
		return int64(stats.HeapAlloc)
	}
	summary := summarize(t, content)
	Equal(t, "its kernels", summary.Kernels, 5000)
	with := liveBytes()
	runtime.KeepAlive(summary)
	Equal(t, "it holds under 1 MiB", with-liveBytes() < 1<<20, true)
}
