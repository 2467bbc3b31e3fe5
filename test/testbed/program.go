package testbed

import (
	"database/sql"
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	_ "modernc.org/sqlite" // the driver

	"github.com/gpuwrap/gpuwrap/test/expect"
)

// Program simulates a host that feeds one GPU stream, and writes what PyTorch's
// profiler would. Times are in microseconds.
type Program struct {
	Rank      int
	Host, GPU float64
	// KernelArgs, such as `"grid":[1,1,1]`, goes with each kernel from now on, and Thread with each event.
	KernelArgs string
	Thread     int
	// Latency is added to the time from a launch to its work. LoseKernels leaves kernels out of the trace.
	Latency     float64
	LoseKernels bool
	events      []string
}

const programEpoch = 1_800_000_000_000_000_000

func (p *Program) add(category, name string, start, length float64, correlation int) {
	args := fmt.Sprintf(`"device":%d,"correlation":%d,"bytes":%.0f`, p.Rank, correlation, 5000*length)
	if category == "kernel" && p.KernelArgs != "" {
		args += "," + p.KernelArgs
	}
	if category != "kernel" || !p.LoseKernels {
		p.events = append(p.events, fmt.Sprintf(`{"ph":"X","cat":%q,"name":%q,"pid":%d,"tid":%d,"ts":%.3f,"dur":%.3f,"args":{%s}}`,
			category, name, 100+p.Rank, 1+p.Thread, start, length, args))
	}
}

// Call spends host time in a CUDA call.
func (p *Program) Call(name string, length float64) {
	p.add("cuda_runtime", name, p.Host, length, len(p.events)+1)
	p.Host += length
}

func (p *Program) enqueue(call, category, name string, length float64) {
	correlation := len(p.events) + 1
	p.Call(call, 5)
	start := max(p.Host+2+p.Latency, p.GPU+1)
	p.add(category, name, start, length, correlation)
	p.GPU = start + length
}

// Launch queues a kernel.
func (p *Program) Launch(name string, length float64) {
	p.enqueue("cudaLaunchKernel", "kernel", name, length)
}

// Copy queues a copy such as "HtoD (Pageable -> Device)", and waits for one that is pageable.
func (p *Program) Copy(kind string, length float64) {
	p.enqueue("cudaMemcpyAsync", "gpu_memcpy", "Memcpy "+kind, length)
	if strings.Contains(kind, "Pageable") {
		p.Wait("cudaStreamSynchronize", 0)
	}
}

// Wait is a call that lasts until the GPU has drained, and then some more.
func (p *Program) Wait(name string, more float64) { p.Call(name, max(p.GPU-p.Host, 0)+3+more) }

// Range marks what body does.
func (p *Program) Range(name string, body func()) {
	start := p.Host
	body()
	p.add("user_annotation", name, start, p.Host-start, 0)
}

// Operator is Range for one of PyTorch's operators.
func (p *Program) Operator(name string, body func()) {
	start := p.Host
	body()
	p.add("cpu_op", name, start, p.Host-start, 0)
}

// ForgetHost drops the host's events so far, as a profiler does that starts while the GPU is behind.
func (p *Program) ForgetHost() {
	for i, event := range p.events {
		if !strings.Contains(event, `"cat":"kernel"`) {
			p.events[i] = "{}"
		}
	}
}

// JSON is the trace so far.
func (p *Program) JSON() string {
	return fmt.Sprintf(`{"distributedInfo":{"rank":%d},"host_name":"node%[1]d","deviceProperties":[{"id":%[1]d,"numSms":108}],`+
		`"traceEvents":[%s],"baseTimeNanoseconds":%d}`, p.Rank, strings.Join(p.events, ",\n"), programEpoch)
}

// Edit runs SQL on a copy of a capture, and returns its path.
func Edit(t testing.TB, capture, statements string) string {
	t.Helper()
	path := expect.WriteFile(t, filepath.Join(t.TempDir(), filepath.Base(capture)), expect.Content(t, expect.Capture(t, capture)))
	expect.Must(t, RunSQL(path, statements))
	return path
}

// RunSQL changes an SQLite file through a real SQLite.
func RunSQL(path, statements string) error {
	db, err := sql.Open("sqlite", path)
	if err != nil {
		return err
	}
	defer db.Close()
	_, err = db.Exec(statements)
	return err
}
