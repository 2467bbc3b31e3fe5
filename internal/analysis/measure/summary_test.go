package measure

import (
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"strings"
	"testing"

	"github.com/gpuwrap/gpuwrap/internal/stored/job"
	. "github.com/gpuwrap/gpuwrap/test/expect"
)

type expectation struct {
	Kernels    int64     `json:"kernels"`
	KernelNS   int64     `json:"kernel_ns"`
	BusyNS     int64     `json:"gpu_busy_ns"`
	Cause      job.Cause `json:"cause"`
	TopFinding *string   `json:"top_finding"`
}

func expectations(t *testing.T) map[string]expectation {
	all := map[string]expectation{}
	for _, dir := range []string{InCheckout("test/traces"), MoreTraces()} {
		if content, err := os.ReadFile(dir + "/expected.json"); err == nil {
			var some map[string]expectation
			Must(t, json.Unmarshal(content, &some))
			maps.Copy(all, some)
		}
	}
	return all
}

func summarize(t *testing.T, name string) *Summary {
	summary, err := Summarize(t.Context(), Capture(t, name), nil)
	Must(t, err)
	return summary
}

func TestReferenceCaptures(t *testing.T) {
	for name, want := range expectations(t) {
		s := summarize(t, name)
		Equal(t, name, fmt.Sprint(s.Kernels, s.KernelNS, s.BusyNS, s.Cause), fmt.Sprint(want.Kernels, want.KernelNS, want.BusyNS, want.Cause))
		Equal(t, name+" is complete", s.State == Complete, want.Cause == "")
	}
}

func TestPublicFiles(t *testing.T) {
	s := summarize(t, "public/nsys-2022.2-slurm-mpi-saxpy.sqlite")
	Equal(t, "nsys 2022", [3]int64{s.Kernels, s.KernelNS, s.Copies}, [3]int64{5, 88573480, 15})
	s = summarize(t, "public/nsys-2025.5-cuda-graph.sqlite")
	Equal(t, "nsys 2025", [4]int64{s.APICalls, s.Kernels, s.Copies, s.GraphLaunches}, [4]int64{33, 3, 1, 2})
	s = summarize(t, "public/nsys-2026.2-2gpu-nccl.sqlite")
	var exchanges int64
	for _, tally := range s.TopKernels {
		if strings.HasPrefix(tally.Name, "ncclDevKernel_SendRecv") {
			exchanges += tally.Count
		}
	}
	Equal(t, "nsys 2026", fmt.Sprintf("%.2f %d %d %s", float64(s.KernelNS)/1e6, exchanges, len(s.GPUs), s.State), "535.20 66 2 complete")
	for rank, want := range [][2]int64{{1154, 606519000}, {1104, 651026000}} {
		s = summarize(t, fmt.Sprintf("public/kineto-128rank-rank%d.json.gz", rank))
		Equal(t, "Kineto", fmt.Sprint([2]int64{s.Kernels, s.KernelNS}, *s.Rank, s.State), fmt.Sprint(want, rank, Complete))
	}
}
