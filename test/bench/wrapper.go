package main

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/base/units"
	"github.com/gpuwrap/gpuwrap/internal/system/proc"
	"github.com/gpuwrap/gpuwrap/test/testbed"
)

func (b *bench) wrapper() {
	times := medians(300,
		func() *exec.Cmd { return b.command("tini", "-s", "--", "/bin/true") },
		func() *exec.Cmd { return b.command(b.gpuwrap, "--profile=off", "--", "/bin/true") })
	b.show("tini -s -- /bin/true", units.Duration(times[0]))
	b.show("gpuwrap --profile=off -- /bin/true", units.Duration(times[1]))
	ratio := float64(times[1]) / float64(times[0])
	b.goal("gpuwrap against tini", fmt.Sprintf("%.1f times", ratio), "at most 5", ratio <= 5)

	for _, profile := range []string{"off", "trace"} {
		command := b.command(b.gpuwrap, "--profile="+profile, "--nsys="+testbed.AnyNsys(), "--", "sleep", "21")
		check(command.Start())
		time.Sleep(20 * time.Second)
		peak := must(proc.Host.PeakMemory(command.Process.Pid))
		own := proc.Host.Memory(command.Process.Pid).Anonymous
		check(command.Wait())
		b.goal("resident wrapper after 20 s, --profile="+profile, units.Size(peak), "under 40 MiB", peak < 40*units.MiB)
		b.goal("of that, its own and not its program's file", units.Size(own), "under 10 MiB", own < 10*units.MiB)
	}
}

func (b *bench) hooks() {
	site := filepath.Join(b.scratch, "site.toml")
	check(os.WriteFile(site, fmt.Appendf(nil, "state_dir = '%s/state'\nspool_dir = '%[1]s/spool'\n", b.scratch), 0o600))
	hook := func(name string) func() *exec.Cmd {
		return func() *exec.Cmd {
			command := b.command(b.gpuwrap, "hook", name, "--config", site)
			command.Env = []string{
				"SLURM_JOB_ID=1", "SLURMD_NODENAME=n1",
				fmt.Sprint("SLURM_JOB_UID=", os.Getuid()), fmt.Sprint("SLURM_JOB_GID=", os.Getgid()),
			}
			return command
		}
	}
	names := []string{"Prolog", "Epilog"}
	for i, took := range medians(100, hook("prolog"), hook("epilog")) {
		b.goal(names[i]+", no GPU and nothing to archive", units.Duration(took), "under 50 ms", took < 50*time.Millisecond)
	}

	timeRun(hook("prolog")())
	runs := must(filepath.Glob(b.scratch + "/spool/*/runs"))[0]
	for i := range 50000 {
		check(os.WriteFile(filepath.Join(runs, strconv.Itoa(i)), nil, 0o600))
	}
	check(os.Truncate(filepath.Join(runs, "0"), 10*units.GiB))
	took := timeRun(hook("epilog")()).wall
	b.goal("Epilog, with 50,000 files and 10 GiB in the spool", units.Duration(took), "under 2 s", took < 2*time.Second)
	for waited := 0; waited < 600 && len(must(filepath.Glob(runs))) > 0; waited++ {
		time.Sleep(100 * time.Millisecond)
	}
}

// sampler measures gpuwrap's own work. A real driver's calls cost more than the stubs'.
func (b *bench) sampler() {
	const length = 60 * time.Second
	check(testbed.InstallStubs(b.scratch))
	withDCGM := strings.Replace(testbed.Hopper, "set gpm 1", "hostengine", 1)
	for name, gpu := range map[string]string{"GPM": testbed.Hopper, "DCGM": withDCGM} {
		scenario := filepath.Join(b.scratch, "scenario")
		check(os.WriteFile(scenario, []byte("gpu GPU-stub 0 /dev/null Stub\n"+gpu), 0o600))
		command := b.command(filepath.Join(b.gpuwrap, "../../libexec/gpuwrap/gpuwrap-gpu"), "watch", "localhost", "GPU-stub")
		command.Env = append(command.Env, "NVML_STUB="+scenario, "LD_LIBRARY_PATH="+b.scratch+"/lib:"+b.scratch+"/lib/dcgm4")
		stdin := must(command.StdinPipe())
		time.AfterFunc(length, func() { _ = stdin.Close() })
		took := timeRun(command)
		share := 100 * took.cpu.Seconds() / took.wall.Seconds()
		b.goal("one GPU through the stub "+name+": CPU", fmt.Sprintf("%.2f%%", share), "under 0.5%", share < 0.5)
		b.within("its memory", took, 40*units.MiB)
	}
}
