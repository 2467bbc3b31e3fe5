package main

import (
	"encoding/json"
	"fmt"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/analysis/measure"
	"github.com/gpuwrap/gpuwrap/internal/analysis/report"
	"github.com/gpuwrap/gpuwrap/internal/base/units"
	"github.com/gpuwrap/gpuwrap/test/testbed"
)

// onSimGPU is a command that finds the real CUDA driver library and the probe.
func (b *bench) onSimGPU(argv ...string) *exec.Cmd {
	command := b.command(argv...)
	command.Env = append(command.Env, "LD_LIBRARY_PATH="+testbed.SimGPU()+"/lib")
	return command
}

func (b *bench) traced(nsys string, flags ...string) []string {
	return slices.Concat([]string{b.gpuwrap, "--quiet", "--profile=trace", "--nsys", nsys}, flags, []string{"--"})
}

func number(command *exec.Cmd) float64 {
	return must(strconv.ParseFloat(strings.TrimSpace(string(must(command.Output()))), 64))
}

// tracing measures what tracing costs each process. It uses nsys as shipped, so the real CUPTI loads.
func (b *bench) tracing() {
	probe := filepath.Join(b.scratch, "probe")
	check(testbed.InstallProbe(probe))
	for _, version := range testbed.SimulatedVersions {
		nsys := testbed.UntouchedNsys(version)
		bare, lazy, everywhere := b.execCosts(nsys)
		b.show("nsys "+version+": an exec, bare", units.Duration(bare))
		b.show("under --inject=all", units.Duration(everywhere))
		ratio := float64(lazy) / float64(bare)
		b.goal("traced, "+units.Duration(lazy), fmt.Sprintf("%.2f times", ratio), "at most 2", ratio <= 2)

		// The shell keeps the wrapper's own peak out of the figure.
		workload := []string{"sh", "-c", probe + " cuda ranges 10 sleep 500 peak; true"}
		growth := number(b.onSimGPU(append(b.traced(nsys), workload...)...)) - number(b.onSimGPU(workload...))
		b.goal("growth of a CUDA process", fmt.Sprintf("%.0f MiB", growth), "at most 64 MiB", growth <= 64)
	}
}

// execCosts gives the medians of five rounds, taken in turn, of a shell loop over /bin/true.
func (b *bench) execCosts(nsys string) (bare, lazy, everywhere time.Duration) {
	const rounds = 5
	cost := func(execs int, prefix ...string) time.Duration {
		loop := fmt.Sprintf("began=$(date +%%s%%N); for ((i = 0; i < %d; i++)); do /bin/true; done; echo $(($(date +%%s%%N) - began))", execs)
		return time.Duration(number(b.command(append(prefix, "bash", "-c", loop)...))) / time.Duration(execs)
	}
	var times [3][]time.Duration
	for range rounds {
		times[0] = append(times[0], cost(1000))
		times[1] = append(times[1], cost(1000, b.traced(nsys)...))
		times[2] = append(times[2], cost(20, b.traced(nsys, "--inject=all")...))
	}
	for i := range times {
		slices.Sort(times[i])
	}
	return times[0][rounds/2], times[1][rounds/2], times[2][rounds/2]
}

// endings runs a task on one CPU a hundred times under each nsys. Each run has a process for each way of ending.
func (b *bench) endings() {
	const runs = 100
	const ranges = 400
	probe := filepath.Join(b.scratch, "probe")
	check(testbed.InstallProbe(probe))
	ways := []string{"exit 0", "_exit 0", "sleep 1000 raise 9", "sleep 1000 raise 15"}
	var script string
	for _, way := range ways {
		script += fmt.Sprintf("%s cuda ranges %d %s & ", probe, ranges, way)
	}
	whole := make([]int, len(testbed.SimulatedVersions))
	var versions sync.WaitGroup
	for cpu, version := range testbed.SimulatedVersions {
		versions.Go(func() {
			for run := range runs {
				dir := filepath.Join(b.scratch, fmt.Sprint(version, "-", run))
				wrapper := b.traced(testbed.Nsys(version), "--output", dir)
				argv := slices.Concat([]string{"taskset", "-c", fmt.Sprint(cpu)}, wrapper, []string{"sh", "-c", script + "wait"})
				check(b.onSimGPU(argv...).Run())
				var r report.Report
				check(json.Unmarshal(must(b.command(b.gpuwrap, "report", "--json", dir).Output()), &r))
				want := int64(ranges * len(ways))
				if r.Totals.Kernels == want && r.Totals.NVTXRanges == want && r.Traces[0].State == measure.Complete {
					whole[cpu]++
					continue
				}
				found := fmt.Sprintf("%d kernels, %d ranges. %s", r.Totals.Kernels, r.Totals.NVTXRanges, r.Traces[0].Explanation)
				b.show("nsys "+version+", a faulty run", found)
			}
		})
	}
	versions.Wait()
	for i, version := range testbed.SimulatedVersions {
		b.goal("nsys "+version+": runs with every kernel and range", fmt.Sprint(whole[i]), fmt.Sprint(runs), whole[i] == runs)
	}
}
