package measure_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/gpuwrap/gpuwrap/internal/analysis/measure"
	"github.com/gpuwrap/gpuwrap/internal/stored/job"
	. "github.com/gpuwrap/gpuwrap/test/expect"
	"github.com/gpuwrap/gpuwrap/test/testbed"
)

func TestLaunchesWithoutKernels(t *testing.T) {
	for _, c := range []struct {
		name      string
		step      func(l *loop, n int)
		wantLost  int64
		isGapless bool
	}{
		{"a lost tail", func(l *loop, n int) {
			l.LoseKernels = n >= 15
			l.model()
			l.sync()
		}, 5 * 18, true},
		{"a hole", func(l *loop, n int) {
			l.LoseKernels = n >= 5 && n < 10
			l.model()
			l.sync()
		}, 5 * 18, false},
		{"few launches, and most of the time", func(l *loop, _ int) {
			l.model()
			l.LoseKernels = true
			l.Launch("attention", 15e3)
			l.LoseKernels = false
			l.Launch("adam", 100)
			l.sync()
		}, 20, false},
		{"a short kernel between two waits for data", func(l *loop, _ int) {
			l.model()
			l.sync()
			l.pause(30e3)
			l.LoseKernels = true
			l.Launch("scale", 5)
			l.LoseKernels = false
			l.sync()
			l.pause(30e3)
			l.Launch("adam", 100)
		}, 20, true},
		{"still in the queue at the end", func(l *loop, n int) {
			l.LoseKernels = n >= 15
			l.model()
		}, 0, true},
		{"captured for a graph", func(l *loop, _ int) {
			l.Call("cudaStreamBeginCapture", 5)
			l.LoseKernels = true
			l.model()
			l.LoseKernels = false
			l.Call("cudaStreamEndCapture", 5)
			l.model()
			l.sync()
		}, 0, true},
		{"the GPU's clock lies behind", func(l *loop, _ int) {
			l.Latency = -300
			l.pause(1000)
			l.model()
		}, 0, true},
	} {
		t.Run(c.name, func(t *testing.T) {
			l := &loop{}
			l.Host = 1000
			for n := range 20 {
				c.step(l, n)
			}
			summary := summarize(t, l.JSON())
			judgement := measure.JudgeFile(summary, nil)
			Equal(t, "the lost launches", summary.Doubts.Lost, c.wantLost)
			Equal(t, "it is partial", judgement.State == measure.Partial && judgement.Cause == job.CauseRecordsMissing, c.wantLost > 0)
			Equal(t, "it can be judged", judgement.Gapless, c.isGapless)
		})
	}
}

func summarizeEdited(t *testing.T, statements string) *measure.Summary {
	t.Helper()
	summary, err := measure.Summarize(t.Context(), testbed.Edit(t, "train/healthy.sqlite", statements), nil)
	Must(t, err)
	return summary
}

func TestAnExportWithOnlyLaunchesIsPartial(t *testing.T) {
	var statements string
	for _, table := range []string{"CUPTI_ACTIVITY_KIND_KERNEL", "CUPTI_ACTIVITY_KIND_MEMCPY", "CUPTI_ACTIVITY_KIND_MEMSET", "NVTX_EVENTS"} {
		statements += "DROP TABLE " + table + ";"
	}
	summary := summarizeEdited(t, statements)
	Equal(t, "the state and cause", fmt.Sprint(summary.State, " ", summary.Cause), "partial records-missing")
}

func TestImpossibleTimesAreSetAside(t *testing.T) {
	const kernels = "UPDATE CUPTI_ACTIVITY_KIND_KERNEL SET "
	whole := summarizeEdited(t, "SELECT 1")
	for name, change := range map[string]string{
		"a kernel without times":        kernels + "start = 0, end = 0 WHERE rowid = 1",
		"a kernel without a start":      kernels + "start = 0 WHERE rowid = 900",
		"a kernel before the boot":      kernels + "start = start - 1e18, end = end - 1e18 WHERE rowid = 900",
		"a kernel an hour late":         kernels + "start = start + 3600e9, end = end + 3600e9 WHERE rowid = 900",
		"a kernel of an hour":           kernels + "end = end + 3600e9 WHERE rowid = 900",
		"a kernel that never ends":      kernels + "end = 1e18 WHERE rowid = 900",
		"a range with the uptime added": "UPDATE NVTX_EVENTS SET end = end + 90e9 WHERE rowid = (SELECT max(rowid) FROM NVTX_EVENTS WHERE text = 'data')",
	} {
		t.Run(name, func(t *testing.T) {
			summary := summarizeEdited(t, change)
			Equal(t, "those set aside", summary.Doubts.SetAside, 1)
			Equal(t, "the records left", summary.Kernels+summary.NVTXRanges, whole.Kernels+whole.NVTXRanges-1)
			Equal(t, "the span", summary.SpanNS/1e6, whole.SpanNS/1e6)
			Equal(t, "the costliest range", summary.TopRanges[0], whole.TopRanges[0])
			Equal(t, "the state", summary.State, measure.Complete)
		})
	}
	t.Run("an end before the start", func(t *testing.T) {
		summary := summarizeEdited(t, kernels+"end = start - 1000 WHERE rowid = 900")
		Equal(t, "those set aside", summary.Doubts.SetAside, 1)
		Equal(t, "the kernels", summary.Kernels, whole.Kernels)
	})
	t.Run("but not a long last kernel", func(t *testing.T) {
		summary := summarizeEdited(t, kernels+"end = end + 45e9 WHERE start = (SELECT max(start) FROM CUPTI_ACTIVITY_KIND_KERNEL)")
		Equal(t, "those set aside", summary.Doubts.SetAside, 0)
	})
	t.Run("in JSON", func(t *testing.T) {
		l := &loop{}
		l.Host = 5e9
		l.model()
		summary := summarize(t, strings.Replace(l.JSON(), `"traceEvents":[`, `"traceEvents":[{"ph":"X","cat":"kernel","name":"a","ts":0,"dur":3},`, 1))
		Equal(t, "those set aside", summary.Doubts.SetAside, 1)
		Equal(t, "the percent busy", 100*summary.BusyNS/summary.SpanNS, 99)
	})
}

func TestAProcessWithRangesAndNoCUDAIsNamed(t *testing.T) {
	summary := summarizeEdited(t, `CREATE TEMP TABLE own AS SELECT * FROM NVTX_EVENTS;
		UPDATE own SET globalTid = 500 << 24; INSERT INTO NVTX_EVENTS SELECT * FROM own;
		UPDATE own SET globalTid = 501 << 24, text = 'decode', textId = NULL; INSERT INTO NVTX_EVENTS SELECT * FROM own`)
	Equal(t, "the processes, which are not a loader's", fmt.Sprint(summary.Doubts.WithoutCUDA), "[500]")
}

func TestTheHeaviestKernelIsNamedAfterAnyNumberOfOthers(t *testing.T) {
	// There are more names than are counted, and more bytes of them than are held.
	const others = 14000
	summary := summarizeEdited(t, fmt.Sprintf(`
		CREATE TEMP TABLE n AS WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < %d) SELECT i FROM n;
		INSERT INTO StringIds SELECT 100000 + i, 'k' || i || printf('%%.1000c', 'x') FROM n;
		INSERT INTO StringIds VALUES (900000, 'heaviest');
		DROP TABLE CUPTI_ACTIVITY_KIND_KERNEL;
		CREATE TABLE CUPTI_ACTIVITY_KIND_KERNEL AS SELECT i * 10000 AS start, i * 10000 + 5000 AS end, 100000 + i AS demangledName FROM n
		UNION ALL SELECT 2e8 + i * 10000, 2e8 + i * 10000 + 2000, 900000 FROM n WHERE i <= 1000`, others))
	Equal(t, "the heaviest", summary.TopKernels[0], measure.Tally{Name: "heaviest", Count: 1000, TotalNS: 2e6})
	Equal(t, "the kernels", summary.Kernels, others+1000)
	Contains(t, summary.TopKernels[1].Name, "xxx")
}
