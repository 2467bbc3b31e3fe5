// Package testbed builds the product and its stubs for the tests that run them.
package testbed

import (
	"bytes"
	"cmp"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"sync"

	"github.com/gpuwrap/gpuwrap/test/expect"
)

// Tools is where test/setup.sh has put things.
func Tools() string {
	cache, _ := os.UserCacheDir()
	return cmp.Or(os.Getenv("GPUWRAP_TEST_TOOLS"), filepath.Join(cache, "gpuwrap-test"))
}

// Versions are the releases of nsys that test/setup.sh installs, newest first.
var Versions = []string{"2025.6", "2025.3", "2024.4", "2023.4"}

// SimulatedVersions are those of them that run over the simulated GPU.
var SimulatedVersions = Versions[:2]

// SimGPU returns the directory that test/simgpu/build.sh describes, or "" if its parts are not installed.
var SimGPU = sync.OnceValue(func() string {
	build := exec.Command(expect.InCheckout("test/simgpu/build.sh"))
	build.Env = append(os.Environ(), "GPUWRAP_TEST_TOOLS="+Tools())
	build.Stderr = os.Stderr
	dir, _ := build.Output()
	return string(bytes.TrimSpace(dir))
})

// Nsys returns the path of one release, over the simulated GPU if it can be, or ""
// unless it is there with a working importer.
func Nsys(version string) string {
	if slices.Contains(SimulatedVersions, version) && SimGPU() != "" {
		return filepath.Join(SimGPU(), version, "nsys")
	}
	return UntouchedNsys(version)
}

// UntouchedNsys is a release with its own CUPTI, which gives no kernels here.
func UntouchedNsys(version string) string {
	for _, layout := range [][2]string{
		{"usr/bin/nsys", "usr/lib/nsight-systems/host-linux-x64"},
		{"*/host/target-linux-*/nsys", "*/host/linux-desktop-*"},
	} {
		programs, _ := filepath.Glob(filepath.Join(Tools(), "nsys-"+version, layout[0]))
		importers, _ := filepath.Glob(filepath.Join(Tools(), "nsys-"+version, layout[1], "QdstrmImporter"))
		if len(programs) == 0 || len(importers) == 0 {
			continue
		}
		if help, _ := exec.Command(importers[0], "--help").CombinedOutput(); bytes.Contains(help, []byte("--input-file")) {
			return programs[0]
		}
	}
	return ""
}

// AnyNsys prefers a release that ends the programs which cannot reach it, as the harder case.
func AnyNsys() string { return cmp.Or(Nsys("2025.3"), Nsys("2024.4"), Nsys("2023.4"), Nsys("2025.6")) }

// Compile builds one of the C files under test/.
func Compile(source, output string, flags ...string) error {
	args := append([]string{"-O2", "-Wall", "-Wextra", "-Werror", "-o", output, expect.InCheckout("test/" + source)}, flags...)
	return run(exec.Command("cc", append(args, "-ldl", "-pthread")...))
}

func run(command *exec.Cmd) error {
	if output, err := command.CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w\n%s", command, err, output)
	}
	return nil
}

// Install puts the product under root with the prefix /usr, the probe workload
// beside it, and the stubs.
func Install(root string) error {
	install := exec.Command("make", "-C", expect.InCheckout("."), "install", "PREFIX=/usr", "DESTDIR="+root)
	if err := run(install); err != nil {
		return err
	}
	return cmp.Or(
		InstallProbe(filepath.Join(root, "usr/bin/probe")),
		Compile("workloads/inherited.c", filepath.Join(root, "usr/bin/inherited"), "-static"),
		InstallStubs(filepath.Join(root, "usr")),
	)
}

// InstallProbe builds the workload of most tests, with any further flags for the compiler.
func InstallProbe(path string, flags ...string) error {
	var nvtx []string
	for _, pattern := range []string{"nsys-*/*/host/target-linux-*/nvtx/include", "nsys-*/usr/lib/*/nsight-systems/target-linux-*/nvtx/include"} {
		if headers, _ := filepath.Glob(filepath.Join(Tools(), pattern)); len(headers) > 0 {
			nvtx = []string{"-DWITH_NVTX", "-isystem", headers[0]}
		}
	}
	others := []string{"-D_GNU_SOURCE", expect.InCheckout("test/workloads/probe/gpu.c"), expect.InCheckout("test/workloads/probe/tricks.c")}
	return Compile("workloads/probe/main.c", path, slices.Concat(others, nvtx, flags)...)
}

// InstallStubs builds the stubs against NVIDIA's headers, as the Go bindings ship
// them. NVML goes in lib, and DCGM in lib/dcgm3 and lib/dcgm4 for a test to choose from.
func InstallStubs(prefix string) error {
	library := func(source, path, module string) error {
		list := exec.Command("go", "list", "-f", "{{.Dir}}", "github.com/NVIDIA/"+module)
		list.Dir = expect.InCheckout(".")
		headers, err := list.Output()
		path = filepath.Join(prefix, "lib", path)
		return cmp.Or(err, os.MkdirAll(filepath.Dir(path), 0o755),
			Compile(source, path, "-shared", "-fPIC", "-Wl,-soname,"+filepath.Base(path), "-isystem", string(bytes.TrimSpace(headers))))
	}
	return cmp.Or(
		library("stubs/nvml.c", "libnvidia-ml.so.1", "go-nvml/pkg/nvml"),
		library("stubs/dcgm.c", "dcgm4/libdcgm.so.4", "go-dcgm/pkg/dcgm"),
		library("stubs/dcgm.c", "dcgm3/libdcgm.so.3", "go-dcgm/pkg/dcgm"),
		run(exec.Command("install", "-D", expect.InCheckout("test/stubs/dcgmi.sh"), filepath.Join(prefix, "bin/dcgmi"))),
	)
}
