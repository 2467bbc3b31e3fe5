package main

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/base/units"
	"github.com/gpuwrap/gpuwrap/internal/node/tally"
	"github.com/gpuwrap/gpuwrap/internal/system/proc"
	"github.com/gpuwrap/gpuwrap/test/expect"
	"github.com/gpuwrap/gpuwrap/test/testbed"
)

const nodeGPUs = 8

// nodeSampler measures the node's sampler and its helper together, with a job on each of 8 GPUs. The jobs
// have no cgroups, which is the dearer case. This process stands in for their slurmstepds.
func (b *bench) nodeSampler() {
	const length = 60 * time.Second
	home := filepath.Join(b.scratch, "node")
	b.layOutNode(home)
	for _, settings := range []struct{ name, lines string }{
		{"by default", ""},
		{"with archive_usage and the textfile", fmt.Sprintf("archive_usage = true\ntextfile_dir = '%s'\n", home)},
	} {
		places := fmt.Sprintf("state_dir = '%s/state'\nspool_dir = '%[1]s/spool'\nrecord_dir = '%[1]s/records'\narchive = '%[1]s/archive/{job}'\n", home)
		check(os.WriteFile(home+"/site.toml", []byte(places+settings.lines), 0o600))
		prolog := b.eachJobsHook(home, "prolog")
		time.Sleep(5 * time.Second)
		sampler := tally.In(home + "/state").Holder().PID
		processes := append(proc.Host.Children(sampler), sampler)
		before := cpuTimeOf(processes)
		time.Sleep(length)
		share := 100 * (cpuTimeOf(processes) - before).Seconds() / length.Seconds()
		var peak int64
		for _, pid := range processes {
			peak += must(proc.Host.PeakMemory(pid))
		}
		epilog := b.eachJobsHook(home, "epilog")
		b.goal("8 GPUs, "+settings.name+": CPU", fmt.Sprintf("%.2f%%", share), "under 0.5%", share < 0.5)
		b.goal("its memory", units.Size(peak), "under 40 MiB", peak < 40*units.MiB)
		b.show("a Prolog and an Epilog beside it", units.Duration(prolog)+", "+units.Duration(epilog))
		for proc.Host.IsRunning(sampler) {
			time.Sleep(100 * time.Millisecond)
		}
	}
}

// layOutNode gives the hooks an installation whose GPU helper finds the stub NVML, as in the end-to-end tests.
func (b *bench) layOutNode(home string) {
	prefix := home + "/hooks/prefix"
	check(os.MkdirAll(prefix, 0o755))
	check(os.MkdirAll(home+"/slurmd", 0o755))
	check(testbed.InstallStubs(prefix))
	check(os.Symlink(filepath.Join(b.gpuwrap, "../../libexec"), prefix+"/libexec"))
	check(exec.Command("cp", b.gpuwrap, home+"/hooks/gpuwrap").Run())
	check(os.Symlink(expect.InCheckout("test/e2e/testdata/hooks-gpu-helper.sh"), home+"/hooks/gpuwrap-gpu"))
	check(os.WriteFile(home+"/slurm.conf", []byte("SlurmdSpoolDir="+home+"/slurmd\n"), 0o644))
	var scenario strings.Builder
	for i := range nodeGPUs {
		fmt.Fprintf(&scenario, "gpu GPU-%d %[1]d /dev/null Stub\n", i)
		step := must(net.Listen("unix", fmt.Sprintf("%s/slurmd/n1_%d.0", home, i+1)))
		go func() {
			for {
				_ = must(step.Accept()).Close()
			}
		}()
	}
	check(os.WriteFile(home+"/nvml", []byte(scenario.String()+"load 90\n"), 0o644))
}

// eachJobsHook returns the mean time of a hook.
func (b *bench) eachJobsHook(home, name string) (mean time.Duration) {
	for i := range nodeGPUs {
		hook := b.command(home+"/hooks/gpuwrap", "hook", name, "--config", home+"/site.toml")
		hook.Env = []string{
			fmt.Sprint("SLURM_JOB_ID=", i+1), fmt.Sprint("SLURM_JOB_GPUS=", i), "SLURMD_NODENAME=n1", "SLURM_CONF=" + home + "/slurm.conf",
			fmt.Sprint("SLURM_JOB_UID=", os.Getuid()), fmt.Sprint("SLURM_JOB_GID=", os.Getgid()),
		}
		mean += timeRun(hook).wall / nodeGPUs
	}
	return mean
}

// cpuTimeOf reads the scheduler's own count, as a clock tick is too coarse for this.
func cpuTimeOf(processes []int) (used time.Duration) {
	for _, pid := range processes {
		for _, thread := range must(filepath.Glob(fmt.Sprintf("/proc/%d/task/*/schedstat", pid))) {
			var nanoseconds time.Duration
			must(fmt.Sscan(string(must(os.ReadFile(thread))), &nanoseconds))
			used += nanoseconds
		}
	}
	return used
}
