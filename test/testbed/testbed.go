// Package testbed builds the product and its stubs for the tests that run them.
package testbed

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"
)

// Source returns a path in the checkout.
func Source(path string) string {
	_, file, _, _ := runtime.Caller(0)
	return filepath.Join(filepath.Dir(file), "..", "..", path)
}

// Tools is where test/setup.sh has put things.
func Tools() string {
	cache, _ := os.UserCacheDir()
	return cmp.Or(os.Getenv("GPUWRAP_TEST_TOOLS"), filepath.Join(cache, "gpuwrap-test"))
}

// Need skips a test for want of something that test/setup.sh installs. In CI that is a failure.
func Need(t testing.TB, present bool, what string) {
	t.Helper()
	if !present && os.Getenv("CI") == "true" {
		t.Fatalf("CI must have %s", what)
	}
	Want(t, present, what)
}

// Want skips a test for want of something that not every machine can have.
func Want(t testing.TB, present bool, what string) {
	t.Helper()
	if present {
		return
	}
	if list, err := os.OpenFile(os.Getenv("GPUWRAP_TEST_SKIPPED"), os.O_WRONLY|os.O_APPEND, 0); err == nil {
		fmt.Fprintln(list, what)
		_ = list.Close()
	}
	t.Skip("no", what)
}

// Versions are the releases of nsys that test/setup.sh installs, newest first.
var Versions = []string{"2025.6", "2024.4", "2023.4"}

// Nsys returns the path of one release, or "" unless it is there with a working importer.
func Nsys(version string) string {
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
func AnyNsys() string { return cmp.Or(Nsys("2024.4"), Nsys("2023.4"), Nsys("2025.6")) }

// Compile builds one of the C files under test/.
func Compile(source, output string, flags ...string) error {
	args := append([]string{"-O2", "-Wall", "-Wextra", "-Werror", "-o", output, Source("test/" + source)}, flags...)
	return run(exec.Command("cc", append(args, "-ldl", "-pthread")...))
}

func run(command *exec.Cmd) error {
	if output, err := command.CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w\n%s", command, err, output)
	}
	return nil
}

// Install puts the product under root with the prefix /usr, the probe workload
// beside it, and the stub NVML in usr/lib.
func Install(root string) error {
	install := exec.Command("make", "-C", Source("."), "install", "PREFIX=/usr", "DESTDIR="+root)
	if err := run(install); err != nil {
		return err
	}
	var nvtx []string
	for _, pattern := range []string{"nsys-*/*/host/target-linux-*/nvtx/include", "nsys-*/usr/lib/*/nsight-systems/target-linux-*/nvtx/include"} {
		if headers, _ := filepath.Glob(filepath.Join(Tools(), pattern)); len(headers) > 0 {
			nvtx = []string{"-DWITH_NVTX", "-isystem", headers[0]}
		}
	}
	if err := os.MkdirAll(filepath.Join(root, "usr/lib"), 0o755); err != nil {
		return err
	}
	return cmp.Or(
		Compile("workloads/probe.c", filepath.Join(root, "usr/bin/probe"), nvtx...),
		Compile("stubs/nvml.c", filepath.Join(root, "usr/lib/libnvidia-ml.so.1"), "-shared", "-fPIC", "-Wl,-soname,libnvidia-ml.so.1"),
	)
}

// Trace unpacks one of the bundled captures, such as "train/healthy.sqlite".
func Trace(t testing.TB, name string) string {
	t.Helper()
	unzipped, err := gzip.NewReader(strings.NewReader(Read(t, Source("test/traces/"+name+".gz"))))
	var content bytes.Buffer
	if err == nil {
		_, err = io.Copy(&content, unzipped)
	}
	if err != nil {
		t.Fatal(err)
	}
	return Write(t, filepath.Join(t.TempDir(), filepath.Base(name)), content.String())
}

// Read returns a file's content.
func Read(t testing.TB, path string) string {
	t.Helper()
	content, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(content)
}

// Write makes a file and its directories, and returns its path. A script is made executable.
func Write(t testing.TB, path, content string) string {
	t.Helper()
	mode := os.FileMode(0o644)
	if strings.HasPrefix(content, "#!") {
		mode = 0o755
	}
	if err := cmp.Or(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, []byte(content), mode)); err != nil {
		t.Fatal(err)
	}
	return path
}

// Glob is filepath.Glob of a pattern in parts.
func Glob(parts ...string) []string {
	matches, _ := filepath.Glob(filepath.Join(parts...))
	return matches
}

// Eventually waits for a condition, far longer than it should take.
func Eventually(t testing.TB, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(90 * time.Second); !holds(); time.Sleep(25 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("gave up waiting for", what)
		}
	}
}

// Equal fails the test, but lets it go on, unless got is want.
func Equal[T comparable](t testing.TB, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s is %#v, want %#v", what, got, want)
	}
}

// Contains fails the test, but lets it go on, unless text has each of parts.
func Contains(t testing.TB, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%q is not in:\n%s", part, text)
		}
	}
}
