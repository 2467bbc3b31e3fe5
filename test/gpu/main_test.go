// Package gpu runs the GPU suite on the simulated GPU.
package gpu

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"testing"
	"time"

	. "github.com/gpuwrap/gpuwrap/test/expect"
	. "github.com/gpuwrap/gpuwrap/test/testbed"
)

// prefix is where the product is installed.
var prefix string

func TestMain(m *testing.M) {
	root, err := os.MkdirTemp("", "gpuwrap-gpu-")
	if err == nil {
		err = Install(root)
	}
	prefix = filepath.Join(root, "usr")
	code := 1
	if err == nil {
		code = m.Run()
	} else {
		fmt.Println(err)
	}
	_ = os.RemoveAll(root)
	os.Exit(code)
}

// simulation returns the simulated GPU's directory.
func simulation(t *testing.T) string {
	t.Helper()
	Need(t, SimGPU() != "", "the simulated GPU")
	return SimGPU()
}

// python returns the interpreter that has Ray and PyTorch.
func python(t *testing.T) string {
	t.Helper()
	bin := filepath.Join(Tools(), "python-3.12/bin")
	Need(t, len(Glob(bin, "ray")) > 0, "Ray under Python 3.12")
	return filepath.Join(bin, "python")
}

// needNetworkNamespace skips a test where the suite would leave Ray's rows out.
func needNetworkNamespace(t *testing.T) {
	t.Helper()
	err := exec.Command(python(t), InCheckout("test/gpu/offline.py"), "true").Run()
	Need(t, err == nil, "a network namespace")
}

// suite returns the command that runs the checkout's suite on the simulated GPU.
func suite(t *testing.T, prefix, nsysVersion string, args ...string) []string {
	t.Helper()
	dir := simulation(t)
	nsys := filepath.Join(dir, nsysVersion, "nsys")
	return append([]string{python(t), InCheckout("test/gpu/suite.py"), prefix, "--simulated", dir, "--nsys", nsys}, args...)
}

// start runs a command with a home of its own, and nothing else of the test's environment.
func start(t *testing.T, argv []string, env ...string) *Process {
	t.Helper()
	command := exec.Command(argv[0], argv[1:]...)
	command.Dir = t.TempDir()
	command.Env = append([]string{"HOME=" + command.Dir, "PATH=/usr/bin:/bin"}, env...)
	process := Start(t, command)
	// The suite ends by itself within this time.
	process.Timeout = 8 * time.Minute
	return process
}

// row is one line of the suite's table.
type row struct {
	result  string
	figures string
}

var rowPattern = regexp.MustCompile(`(?m)^(\S+) +(ok|FAILED|measured|left out) +\d+ s  (.*)$`)

// table waits for the suite to end, and returns its rows by name.
func table(t *testing.T, suite *Process) map[string]row {
	t.Helper()
	output := suite.Finish().Out.String()
	t.Log("\n" + output)
	Contains(t, output, "GPU suite on a SIMULATED GPU")
	rows := map[string]row{}
	for _, match := range rowPattern.FindAllStringSubmatch(output, -1) {
		rows[match[1]] = row{result: match[2], figures: match[3]}
	}
	return rows
}

// whole is the row of a trace that holds all of this many kernels.
func whole(kernels int) row {
	return row{result: "ok", figures: fmt.Sprintf("kept %d of %d, complete", kernels, kernels)}
}
