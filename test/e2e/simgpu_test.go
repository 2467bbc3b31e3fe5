package e2e

import (
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/gpuwrap/gpuwrap/internal/analysis/report"
	. "github.com/gpuwrap/gpuwrap/test/expect"
	. "github.com/gpuwrap/gpuwrap/test/testbed"
)

const probeStartsCUDA = "PROBE_CUDA=1"

// newGPUUser traces with real nsys over the simulated GPU. Its probes start the
// real CUDA driver library, and run a kernel in each range.
func newGPUUser(t *testing.T) *user {
	Need(t, SimGPU() != "", "the simulated GPU")
	return newTracingUser(t).with(probeStartsCUDA, "PYTHONPATH="+SimGPU()+"/python")
}

var nextCPU atomic.Int64

// someCPUs lists this many of the test's CPUs. Tests take turns, so that they do not all share the first.
func someCPUs(t *testing.T, count int) string {
	var own unix.CPUSet
	Must(t, unix.SchedGetaffinity(0, &own))
	var all []string
	for cpu := 0; len(all) < own.Count(); cpu++ {
		if own.IsSet(cpu) {
			all = append(all, fmt.Sprint(cpu))
		}
	}
	Want(t, len(all) >= count, "two CPUs")
	first := int(nextCPU.Add(1)) % len(all)
	return strings.Join(slices.Concat(all, all)[first:first+count], ",")
}

// onEachSimGPU runs a test under each nsys that has the simulated GPU, on one CPU and on two.
func onEachSimGPU(t *testing.T, test func(*testing.T, *user)) {
	t.Parallel()
	for _, cpus := range []int{1, 2} {
		for _, version := range SimulatedVersions {
			t.Run(fmt.Sprintf("%s-c%d", version, cpus), func(t *testing.T) {
				t.Parallel()
				u := newGPUUser(t).with("GPUWRAP_NSYS=" + Nsys(version))
				u.cpus = someCPUs(t, cpus)
				test(t, u)
			})
		}
	}
}

// onSimGPU is onEachSimGPU where CI has time for only one of the four runs.
func onSimGPU(t *testing.T, test func(*testing.T, *user)) {
	if !testing.Short() {
		onEachSimGPU(t, test)
		return
	}
	t.Parallel()
	test(t, newGPUUser(t))
}

// forEachNsys adds the older releases, which are too old for the driver library, and trace NVTX alone.
func forEachNsys(t *testing.T, test func(*testing.T, *user)) {
	onEachSimGPU(t, test)
	for _, version := range Versions[len(SimulatedVersions):] {
		t.Run(version, func(t *testing.T) {
			t.Parallel()
			path := Nsys(version)
			Want(t, path != "", "nsys "+version)
			test(t, newUser(t).with("GPUWRAP_NSYS="+path, "GPUWRAP_PROFILE=trace"))
		})
	}
}

func (u *user) runsKernels() bool { return slices.Contains(u.env, probeStartsCUDA) }

func (u *user) either(withKernels, without string) string {
	if u.runsKernels() {
		return withKernels
	}
	return without
}

// holds checks that a report has exactly this many of the probe's ranges, each with its kernel.
func (u *user) holds(r *report.Report, ranges int64) {
	u.t.Helper()
	Equal(u.t, "ranges", r.Totals.NVTXRanges, ranges)
	if u.runsKernels() {
		Equal(u.t, "kernels", r.Totals.Kernels, ranges)
	}
}
