package e2e

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/gpuwrap/gpuwrap/internal/node/doctor"
	. "github.com/gpuwrap/gpuwrap/test/expect"
	. "github.com/gpuwrap/gpuwrap/test/testbed"
)

// troubles lists the warnings and problems as id:status, and checks that each has a fix.
func troubles(t *testing.T, p *Process) string {
	t.Helper()
	var result doctor.Result
	Must(t, json.Unmarshal([]byte(p.Finish().Out.String()), &result))
	var found []string
	for _, check := range result.Checks {
		if check.Status == doctor.Problem || check.Status == doctor.Warning {
			Equal(t, check.ID+" has a fix", check.Fix != "", true)
			found = append(found, check.ID+":"+string(check.Status))
		}
	}
	Equal(t, "exit status", p.Status.ExitStatus(), min(result.Count(doctor.Problem), 1))
	return strings.Join(found, " ")
}

func TestDoctorNamesEachFault(t *testing.T) {
	Need(t, anyNsys() != "", "nsys")
	hooks := fmt.Sprintf("Prolog=%s/libexec/gpuwrap/prolog\nEpilog=%[1]s/libexec/gpuwrap/epi*\n", prefix)
	const rest = "PrologFlags=X11,contain\nTaskPlugin=task/affinity,task/cgroup\n"
	slurmConf := func(content string) func(node) {
		return func(n node) { WriteFile(n.t, n.path("slurm.conf"), content) }
	}
	for name, c := range map[string]struct {
		spoil func(node)
		want  string
	}{
		"a sound node":       {func(node) {}, ""},
		"a misspelt setting": {func(n node) { n.configure("lease_limt = '1h'") }, "configuration:problem"},
		"a missing Epilog":   {slurmConf(rest + strings.Replace(hooks, "epi*", "gone", 1)), "hooks:problem"},
		"no hooks":           {slurmConf(rest), "hooks:warning"},
		"no confinement":     {slurmConf(hooks), "prolog-flags:warning cgroups:warning"},
		"no driver":          {func(n node) { Must(n.t, os.Remove(n.path("nvml"))) }, "nvml:warning hostengine:warning"},
		"a spool that anybody can write": {func(n node) {
			Must(n.t, os.Mkdir(n.path("spool"), 0))
			Must(n.t, os.Chmod(n.path("spool"), 0o777))
		}, "directories:problem"},
		"a program that is not nsys": {func(n node) {
			WriteFile(n.t, n.path(".config/gpuwrap/gpuwrap.toml"), "nsys = '/bin/true'")
		}, "nsys:problem"},
		"an overdue lease": {func(n node) {
			n.job(7, "0", asks).hook("prolog")
			n.outliveLease()
		}, "leases:problem"},
		"an exporter with its own engine": {func(n node) {
			exporter := WriteFile(n.t, n.path("dcgm-exporter"), "#!/bin/bash\necho up; read -t 60 <> <(:)")
			Start(n.t, exec.Command(exporter)).Await("up")
		}, "exporter:problem"},
	} {
		t.Run(name, func(t *testing.T) {
			n := newDCGMNode(t)
			WriteFile(t, n.path("slurm.conf"), hooks+rest)
			WriteFile(t, n.path("cgroup.conf"), "ConstrainCores=yes\nConstrainRAMSpace=YES\nConstrainDevices=yes")
			WriteFile(t, n.path(".config/gpuwrap/gpuwrap.toml"), "nsys = '"+anyNsys()+"'")
			c.spoil(n)
			Equal(t, "troubles", troubles(t, n.with("SLURM_JOB_ID=").gpuwrap("doctor --json --config site.toml")), c.want)
		})
	}
}

func TestDoctorsTraceAndItsCheckOfAJob(t *testing.T) {
	u := newGPUUser(t).withGPU()
	words := func(p *Process) string { return strings.Join(strings.Fields(p.Finish().Out.String()), " ") }
	Contains(t, words(u.with("LD_LIBRARY_PATH=").gpuwrap("doctor --trace")), "no kernel could be run: libcuda.so.1 is missing")
	Contains(t, words(u.gpuwrap("doctor --trace")), "no kernel could be run: cuInit failed")
	// The real library calls itself libcuda.so.1 too, so the linker is shown another in its place.
	Must(t, Compile("simgpu/driver.c", u.path("stand-in.so"), "-shared", "-fPIC", "-Wl,-soname,libcuda.so"))
	Must(t, Compile("simgpu/driver.c", u.path("libcuda.so.1"), "-shared", "-fPIC", "-Wl,--no-as-needed", u.path("stand-in.so")))
	nsys := WriteFile(t, u.path("nsys"), "#!/bin/sh\nLD_LIBRARY_PATH="+SimGPU()+"/lib exec "+anyNsys()+` "$@"`)
	simulated := u.with("GPUWRAP_NSYS="+nsys, "LD_LIBRARY_PATH="+u.home+":"+SimGPU()+"/lib")
	Contains(t, words(simulated.gpuwrap("doctor --trace")), "the trace holds all 100 kernels")
	Contains(t, words(simulated.with("GPUWRAP_FLUSH=false").gpuwrap("doctor --trace")), "the trace holds 0 of 100 kernels")
	u.leavesNothing()

	u.gpuwrap("--nsys /bin/false -- true").Exits(0)
	Equal(t, "troubles", troubles(t, u.gpuwrap("doctor --json", u.report().Jobs[0].Job)), "traces:problem")
}

// "go install" gives the program without its other parts.
func TestALoneBinaryWorksAndSaysWhatItLacks(t *testing.T) {
	u := newTracingUser(t)
	lone := u.path("go/bin/gpuwrap")
	Must(t, exec.Command("install", "-D", prefix+"/bin/gpuwrap", lone).Run())
	Contains(t, u.shell(lone+" -- probe ranges 4 exit 3").Exits(3).Err.String(), "libgpuwrap-flush.so is not installed", "traced 4 NVTX")
	Contains(t, troubles(t, u.shell(lone+" doctor --json")), "nvml:problem", "flush-library:problem")
}
