// Package traces holds real captures, and checks gpuwrap against what is known of them.
package traces

import (
	"cmp"
	"encoding/json"
	"fmt"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/analysis/measure"
	"github.com/gpuwrap/gpuwrap/internal/stored/job"
	. "github.com/gpuwrap/gpuwrap/test/expect"
	"github.com/gpuwrap/gpuwrap/test/testbed"
	"github.com/gpuwrap/gpuwrap/test/traces/madeup"
)

// expectation is an entry of expected.json. A nil figure was left out there, which is an error.
type expectation struct {
	Kernels  *int64    `json:"kernels"`
	KernelNS *int64    `json:"kernel_ns"`
	BusyNS   *int64    `json:"gpu_busy_ns"`
	Cause    job.Cause `json:"cause"`
	// TopFinding is the first warning's id, null for no warning, or absent where the file alone has no right answer.
	TopFinding json.RawMessage `json:"top_finding"`
}

func readExpectations(t *testing.T, dir string) (all map[string]expectation) {
	t.Helper()
	decoder := json.NewDecoder(strings.NewReader(Content(t, filepath.Join(dir, "expected.json"))))
	decoder.DisallowUnknownFields()
	Must(t, decoder.Decode(&all))
	return all
}

func TestReferenceCaptures(t *testing.T) {
	expected := readExpectations(t, ".")
	bundled := Glob("*/*.sqlite.gz")
	if len(bundled) == 0 {
		t.Fatal("the captures are missing")
	}
	Equal(t, "the number of expectations", len(expected), len(bundled))
	for _, path := range bundled {
		name := strings.TrimSuffix(path, ".gz")
		t.Run(name, func(t *testing.T) { checkCapture(t, name, expected[name]) })
	}
}

func TestTheLargerSetOfCaptures(t *testing.T) {
	Want(t, len(Glob(MoreTraces(), "expected.json")) > 0, "the larger set of traces (GPUWRAP_TEST_TRACES)")
	bundled := readExpectations(t, ".")
	for name, want := range readExpectations(t, MoreTraces()) {
		t.Run(name, func(t *testing.T) {
			if copied, isBundled := bundled[name]; isBundled {
				Equal(t, "the bundled expectation is the same", reflect.DeepEqual(copied, want), true)
			} else {
				checkCapture(t, name, want)
			}
		})
	}
}

func checkCapture(t *testing.T, name string, want expectation) {
	lacksDiagnosis := strings.HasPrefix(name, "train/") && want.TopFinding == nil
	if want.Kernels == nil || want.KernelNS == nil || want.BusyNS == nil || lacksDiagnosis {
		t.Fatal("expected.json lacks a figure for this capture")
	}
	r := madeup.ReportOnTraces(Capture(t, name))
	Must(t, r.Err())
	got := r.Traces[0]
	Equal(t, "kernels", got.Kernels, *want.Kernels)
	Equal(t, "kernel time", got.KernelNS, *want.KernelNS)
	Equal(t, "busy time", got.BusyNS, *want.BusyNS)
	Equal(t, "the cause", *cmp.Or(got.Cause, new(job.Cause)), want.Cause)
	Equal(t, "it is complete", got.State == measure.Complete, want.Cause == "")
	if want.TopFinding != nil {
		var topFinding string
		Must(t, json.Unmarshal(want.TopFinding, &topFinding))
		// Each capture has at most one planted fault, so there must be no other finding either.
		Equal(t, "the findings", testbed.Findings(r), topFinding)
	}
}

func TestPlantedCausesAreFoundWithoutNVTX(t *testing.T) {
	for name, want := range readExpectations(t, ".") {
		if want.TopFinding == nil {
			continue
		}
		t.Run(name, func(t *testing.T) {
			var topFinding string
			Must(t, json.Unmarshal(want.TopFinding, &topFinding))
			r := madeup.ReportOnTraces(testbed.Edit(t, name, "DROP TABLE NVTX_EVENTS"))
			Must(t, r.Err())
			Equal(t, "the findings", testbed.Findings(r), topFinding)
		})
	}
}

func summarizePublic(t *testing.T, name string) *measure.Summary {
	t.Helper()
	summary, err := measure.Summarize(t.Context(), Capture(t, "public/"+name), nil)
	Must(t, err)
	return summary
}

func TestPublicFiles(t *testing.T) {
	t.Run("nsys 2022", func(t *testing.T) {
		s := summarizePublic(t, "nsys-2022.2-slurm-mpi-saxpy.sqlite")
		Equal(t, "kernels", s.Kernels, 5)
		Equal(t, "kernel time", s.KernelNS, 88_573_480)
		Equal(t, "copies", s.Copies, 15)
	})
	t.Run("nsys 2025", func(t *testing.T) {
		s := summarizePublic(t, "nsys-2025.5-cuda-graph.sqlite")
		Equal(t, "API calls", s.APICalls, 33)
		Equal(t, "kernels", s.Kernels, 3)
		Equal(t, "copies", s.Copies, 1)
		Equal(t, "graph launches", s.GraphLaunches, 2)
	})
	t.Run("nsys 2026", func(t *testing.T) {
		s := summarizePublic(t, "nsys-2026.2-2gpu-nccl.sqlite")
		var exchanges int64
		for _, tally := range s.TopKernels {
			if strings.HasPrefix(tally.Name, "ncclDevKernel_SendRecv") {
				exchanges += tally.Count
			}
		}
		Equal(t, "kernel time", time.Duration(s.KernelNS).Round(10*time.Microsecond), 535_200*time.Microsecond)
		Equal(t, "exchanges", exchanges, 66)
		Equal(t, "GPUs", len(s.GPUs), 2)
		Equal(t, "the state", s.State, measure.Complete)
	})
	for rank, want := range []measure.Totals{{Kernels: 1154, KernelNS: 606_519_000}, {Kernels: 1104, KernelNS: 651_026_000}} {
		t.Run(fmt.Sprint("Kineto, rank ", rank), func(t *testing.T) {
			s := summarizePublic(t, fmt.Sprintf("kineto-128rank-rank%d.json.gz", rank))
			Equal(t, "kernels", s.Kernels, want.Kernels)
			Equal(t, "kernel time", s.KernelNS, want.KernelNS)
			Equal(t, "the rank", *s.Rank, rank)
			Equal(t, "the state", s.State, measure.Complete)
		})
	}
}

func TestRank2IsTheStraggler(t *testing.T) {
	for name, change := range map[string]string{"as captured": "SELECT 1", "without NVTX": "DROP TABLE NVTX_EVENTS"} {
		t.Run(name, func(t *testing.T) {
			var paths []string
			for rank := range 4 {
				paths = append(paths, testbed.Edit(t, fmt.Sprintf("ranks/rank%d.sqlite", rank), change))
			}
			r := madeup.ReportOnTraces(paths...)
			Equal(t, "the findings", testbed.Findings(r), "straggler input-starved")
			for _, f := range r.Findings {
				Equal(t, "the rank of "+f.ID, f.Rank, 2)
			}
			others := madeup.ReportOnTraces(paths[0], paths[1], paths[3])
			Must(t, others.Err())
			Equal(t, "the others have a straggler", strings.Contains(testbed.Findings(others), "straggler"), false)
		})
	}
}

func TestAStragglerMayBeTheRankWhoseTraceWasLost(t *testing.T) {
	r := madeup.ReportOnTraces(Capture(t, "ranks/rank0.sqlite"), Capture(t, "ranks/rank1.sqlite"), Capture(t, "lost/killed.sqlite"))
	Contains(t, r.Verdict, "a straggler among the 1 task without a trace")
}

func TestATraceOfStartUpDrawsNoConclusions(t *testing.T) {
	for _, milliseconds := range []int{1500, 2500, 2700, 2850} {
		cut := fmt.Sprintf("CREATE TEMP TABLE cut AS SELECT min(start) + %d000000 AS at FROM CUPTI_ACTIVITY_KIND_MEMCPY;", milliseconds)
		for _, table := range []string{"KERNEL", "MEMCPY", "MEMSET", "RUNTIME"} {
			cut += "DELETE FROM CUPTI_ACTIVITY_KIND_" + table + " WHERE start > (SELECT at FROM cut);"
		}
		r := madeup.ReportOnTraces(testbed.Edit(t, "train/whole-run.sqlite", cut))
		Equal(t, fmt.Sprint("the findings of the first ", milliseconds, " ms"), testbed.Findings(r), "startup-only")
	}
}

func TestALostTraceIsNoIdleGPU(t *testing.T) {
	r := madeup.ReportOnTraces(Capture(t, "lost/ray-actors.sqlite"))
	Equal(t, "the findings", testbed.Findings(r), "")
	Contains(t, r.Verdict, "No verdict", "unflushed")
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
	script += `CREATE TABLE CUPTI_ACTIVITY_KIND_KERNEL AS
		SELECT j*1e7 AS start, j*1e7 + iif(i=5, 9e6, 5e6) AS end, (500+i)<<24 AS globalPid, i AS deviceId, 9001 AS demangledName FROM w, s
		UNION ALL SELECT j*1e7 + iif(i=5, 9e6, 5e6), (j+1)*1e7, (500+i)<<24, i, 9002 FROM w, s`
	summary, err := measure.Summarize(t.Context(), testbed.Edit(t, "train/healthy.sqlite", script), nil)
	Must(t, err)
	run := madeup.Run(1)
	for i := range 8 {
		run.Tracing.Processes = append(run.Tracing.Processes, job.GPUProcess{PID: 500 + i, Rank: new(8 + i)})
	}
	r := madeup.Always(func() *measure.Summary { return summary }).Report(run)
	if testbed.Findings(r) != "straggler" {
		t.Fatal("the findings are:", testbed.Findings(r))
	}
	Contains(t, r.Verdict, "wait 40% of the time for rank 13: node n1, GPU 5, pid 505")
	Contains(t, r.Findings[0].Show, "--ranks 8,13 7")
}
