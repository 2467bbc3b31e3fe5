package e2e

import (
	"cmp"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/node/doctor"
	. "github.com/gpuwrap/gpuwrap/test/expect"
	. "github.com/gpuwrap/gpuwrap/test/testbed"
)

// troubles lists the checks that are not well, as id:status, and has each say its fix.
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
	for want, spoil := range map[string]func(node){
		"":                                     func(node) {},
		"configuration:problem":                func(n node) { n.configure("lease_limt = '1h'") },
		"hooks:problem":                        func(n node) { WriteFile(t, n.path("slurm.conf"), rest+strings.Replace(hooks, "epi*", "gone", 1)) },
		"hooks:warning":                        func(n node) { WriteFile(t, n.path("slurm.conf"), rest) },
		"prolog-flags:warning cgroups:warning": func(n node) { WriteFile(t, n.path("slurm.conf"), hooks) },
		"directories:problem":                  func(n node) { Must(t, cmp.Or(os.Mkdir(n.path("spool"), 0), os.Chmod(n.path("spool"), 0o777))) },
		"nvml:warning hostengine:warning":      func(n node) { Must(t, os.Remove(n.path("nvml"))) },
		"nsys:problem":                         func(n node) { WriteFile(t, n.path(".config/gpuwrap/gpuwrap.toml"), "nsys = '/bin/true'") },
		"leases:problem": func(n node) {
			n.configure("lease_limit = '500ms'")
			n.job(7, "0", asks).hook("prolog")
			time.Sleep(500 * time.Millisecond)
		},
		"exporter:problem": func(n node) {
			Start(n.t, exec.Command(WriteFile(t, n.path("dcgm-exporter"), "#!/bin/bash\necho up; read -t 60 <> <(:)"))).Await("up")
		},
	} {
		t.Run(want, func(t *testing.T) {
			n := newDCGMNode(t)
			WriteFile(t, n.path("slurm.conf"), hooks+rest)
			WriteFile(t, n.path("cgroup.conf"), "ConstrainCores=yes\nConstrainRAMSpace=YES\nConstrainDevices=yes")
			WriteFile(t, n.path(".config/gpuwrap/gpuwrap.toml"), "nsys = '"+anyNsys()+"'")
			spoil(n)
			Equal(t, "troubles", troubles(t, n.with("SLURM_JOB_ID=").gpuwrap("doctor --json --config site.toml")), want)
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

// This is what "go install" gives.
func TestALoneBinaryWorksAndSaysWhatItLacks(t *testing.T) {
	u := newTracingUser(t)
	lone := u.path("go/bin/gpuwrap")
	Must(t, exec.Command("install", "-D", prefix+"/bin/gpuwrap", lone).Run())
	Contains(t, u.shell(lone+" -- probe ranges 4 exit 3").Exits(3).Err.String(), "libgpuwrap-flush.so is not installed", "traced 4 NVTX")
	Contains(t, troubles(t, u.shell(lone+" doctor --json")), "nvml:problem", "flush-library:problem")
}
