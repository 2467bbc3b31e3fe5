package gpu

import (
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	. "github.com/gpuwrap/gpuwrap/test/expect"
)

var nsysVersions = []string{"2025.3", "2025.6"}

func TestRayActorsKeepEveryKernel(t *testing.T) {
	needNetworkNamespace(t)
	for _, version := range nsysVersions {
		t.Run(version, func(t *testing.T) {
			// Ray spends much of its start and end waiting.
			t.Parallel()
			run := start(t, suite(t, prefix, version, "ray/actors", "ray/kill", "ending/sigkill/one-cpu", "gpu/counters"))
			rows := table(t, run)
			Equal(t, "actors", rows["ray/actors"], whole(200))
			Equal(t, "killed actors", rows["ray/kill"], whole(200))
			Equal(t, "a killed process", rows["ending/sigkill/one-cpu"], whole(100))
			Equal(t, "a row for hardware", rows["gpu/counters"], row{result: "left out", figures: "needs a real GPU"})
			run.Exits(0)
		})
	}
}

// onCPUs returns the words that confine a command to this many of the test's CPUs.
func onCPUs(t *testing.T, count int) []string {
	t.Helper()
	var allowed unix.CPUSet
	Must(t, unix.SchedGetaffinity(0, &allowed))
	Want(t, allowed.Count() >= count, strconv.Itoa(count)+" CPUs")
	var chosen []string
	for cpu := 0; len(chosen) < count; cpu++ {
		if allowed.IsSet(cpu) {
			chosen = append(chosen, strconv.Itoa(cpu))
		}
	}
	return []string{"taskset", "--cpu-list", strings.Join(chosen, ",")}
}

func TestWholeSuite(t *testing.T) {
	Lengthy(t)
	needNetworkNamespace(t)
	// The test cluster runs the rows that submit jobs.
	excused := map[string]bool{"needs a real GPU": true, "submits a job, so it needs --slurm": true}
	for _, version := range nsysVersions {
		for _, cpus := range []int{1, 2} {
			t.Run(version+"/cpus="+strconv.Itoa(cpus), func(t *testing.T) {
				run := start(t, append(onCPUs(t, cpus), suite(t, prefix, version)...))
				for name, row := range table(t, run) {
					if row.result == "FAILED" || row.result == "left out" && !excused[row.figures] {
						t.Errorf("%s: %s: %s", name, row.result, row.figures)
					}
				}
				run.Exits(0)
			})
		}
	}
}

func TestBundleRunsWithoutGo(t *testing.T) {
	Lengthy(t)
	needNetworkNamespace(t)
	_, err := exec.LookPath("micromamba")
	Want(t, err == nil, "micromamba")
	dir := t.TempDir()
	archive := filepath.Join(dir, "bundle.tar.gz")
	pack := exec.Command(InCheckout("packaging/gpu-bundle.sh"), "0.0.0", archive)
	output, err := pack.CombinedOutput()
	if err != nil {
		t.Fatalf("%v: %s", err, output)
	}
	Must(t, exec.Command("tar", "--extract", "--file", archive, "--directory", dir).Run())

	// A Python with no packages, so that Ray is the bundle's, and a PATH with only the tools that a run uses.
	bin := filepath.Join(dir, "venv/bin")
	Must(t, exec.Command(python(t), "-m", "venv", "--without-pip", filepath.Dir(bin)).Run())
	for _, tool := range []string{"bash", "dirname", "readlink", "taskset", "uname"} {
		path, err := exec.LookPath(tool)
		Must(t, err)
		Must(t, os.Symlink(path, filepath.Join(bin, tool)))
	}
	argv := []string{filepath.Join(dir, "gpuwrap-gpu-suite/run"), "--simulated", simulation(t), "ending/_exit/one-cpu", "ray/kill"}
	run := start(t, argv, "PATH="+bin)
	rows := table(t, run)
	Equal(t, "_exit", rows["ending/_exit/one-cpu"], whole(100))
	Equal(t, "killed actors", rows["ray/kill"], whole(200))
	run.Exits(0)
}
