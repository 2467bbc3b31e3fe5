package measure_test

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/gpuwrap/gpuwrap/internal/analysis/measure"
	. "github.com/gpuwrap/gpuwrap/test/expect"
	"github.com/gpuwrap/gpuwrap/test/testbed"
)

func summarize(t *testing.T, content string) *measure.Summary {
	t.Helper()
	summary, err := measure.Summarize(t.Context(), WriteFile(t, filepath.Join(t.TempDir(), "trace.json"), content), nil)
	Must(t, err)
	return summary
}

func TestALoopIsToldFromItsStartUp(t *testing.T) {
	p := &testbed.Program{Rank: 3}
	p.Copy("HtoD (Pageable -> Device)", 400e3)
	p.Call("cuModuleLoadData", 80e3)
	for step := range 10 {
		p.Range(fmt.Sprint("step ", step), func() {
			p.Range("data", func() { p.Host += 5000 })
			p.Launch("gemm", 10000)
			p.Wait("cudaDeviceSynchronize", 0)
		})
	}
	summary := summarize(t, p.JSON())
	Equal(t, "it is current", summary.IsCurrent(), true)
	Equal(t, "the state", summary.State, measure.Complete)
	Equal(t, "the rank", *summary.Rank, 3)
	Equal(t, "the top kernel", summary.TopKernels[0].Name, "gemm")
	Equal(t, "its count", summary.TopKernels[0].Count, 10)

	worker := summary.Workers[0]
	Equal(t, "the copy in start-up", worker.Startup[measure.PageableCopy], 400e6)
	Equal(t, "the loading in start-up", worker.Startup[measure.IdleLoading], 80e6)
	Equal(t, "steady computing", worker.Steady.Times[measure.Compute], 100e6)
	Equal(t, "the waits between ten steps", worker.Steady.Count[measure.IdleHostWork], 9)
	Equal(t, "the second longest kernel", worker.Steady.Second[measure.Compute], 10e6)
	Equal(t, "steps", worker.Steady.Steps, 10)
	Equal(t, "the range around the waits", worker.Steady.HostRange, "data")
	Equal(t, "the profile during the copy", worker.Profile.At(worker.Profile.Start+200e6), 100)
	Equal(t, "the profile during the loading", worker.Profile.At(worker.Profile.Start+440e6), 0)
}

func TestWorkThatNeverRepeatsHasNoSteadyState(t *testing.T) {
	p := &testbed.Program{}
	p.Launch("once", 5000)
	worker := summarize(t, p.JSON()).Workers[0]
	Equal(t, "the steady state", worker.Steady, nil)
	Equal(t, "start-up", worker.Startup, measure.Times{measure.Compute: 5e6})
}

func TestWhatIsNoTraceIsAnError(t *testing.T) {
	_, err := measure.Summarize(t.Context(), WriteFile(t, filepath.Join(t.TempDir(), "notes"), "hello"), nil)
	Fails(t, err, "not a trace")
}

func TestTheAccountAddsUpWhateverOverlaps(t *testing.T) {
	// Events begin and end on ticks of 100 µs.
	const tickNS = 1e5
	kinds := []struct {
		category, name string
		isOnGPU        bool
	}{
		{"kernel", "a", true}, {"kernel", "b", true}, {"kernel", "sgemm", true}, {"kernel", "ncclKernel", true},
		{"gpu_memcpy", "HtoD Pageable", true}, {"gpu_memcpy", "DtoD", true},
		{"cuda_runtime", "cudaFree", false}, {"cuda_runtime", "cudaLaunchKernel", false}, {"cuda_runtime", "cudaMemcpy", false},
		{"cuda_runtime", "cuModuleLoad", false}, {"cuda_runtime", "cudaStreamSynchronize", false}, {"user_annotation", "barrier", false},
	}
	random := rand.New(rand.NewPCG(1, 1))
	for range Rounds(300) {
		events := []string{`{"ph":"X","cat":"kernel","name":"a","ts":0,"dur":100}`}
		busyTicks := map[int]bool{0: true}
		for range random.IntN(60) {
			kind := kinds[random.IntN(len(kinds))]
			start := 1 + random.IntN(600)
			length := 1 + random.IntN(25)
			events = append(events, fmt.Sprintf(`{"ph":"X","cat":%q,"name":%q,"ts":%d00,"dur":%d00,"args":{"bytes":1e6,"correlation":%d}}`,
				kind.category, kind.name, start, length, random.IntN(9)))
			for tick := start; kind.isOnGPU && tick < start+length; tick++ {
				busyTicks[tick] = true
			}
		}
		summary := summarize(t, "["+strings.Join(events, ",")+"]")
		account := summary.Workers[0].Startup
		if steady := summary.Workers[0].Steady; steady != nil {
			account.Add(&steady.Times)
		}
		busy := int64(len(busyTicks)) * tickNS
		span := int64(slices.Max(slices.Collect(maps.Keys(busyTicks)))+1) * tickNS
		Equal(t, "the busy time", summary.BusyNS, busy)
		Equal(t, "the account's busy time", account.Busy(), busy)
		Equal(t, "the span", summary.SpanNS, span)
		Equal(t, "the account's sum", account.Sum(), span)
	}
}
