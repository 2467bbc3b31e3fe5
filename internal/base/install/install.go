// Package install finds gpuwrap's other parts relative to the running program.
package install

import (
	"fmt"
	"os"
	"path/filepath"
)

// The parts under libexec/gpuwrap.
const (
	GPUHelper     = "gpuwrap-gpu"
	FlushLibrary  = "libgpuwrap-flush.so"
	GuardLibrary  = "libgpuwrap-guard.so"
	Plugin        = "spank_gpuwrap.so"
	Sitecustomize = "python/sitecustomize.py"
)

// Find returns the path of a part. It also looks beside the program, where
// "go install" puts the GPU helper.
func Find(part string) (string, error) { return findFrom(programDir(), part) }

// Libexec is the directory of the parts and the hooks.
func Libexec() string { return libexecOf(programDir()) }

func findFrom(bin, part string) (string, error) {
	for _, dir := range []string{libexecOf(bin), bin} {
		path := filepath.Join(dir, part)
		if info, err := os.Stat(path); err == nil && info.Mode().IsRegular() {
			return path, nil
		}
	}
	return "", fmt.Errorf("%s is not installed in %s", part, libexecOf(bin))
}

func libexecOf(bin string) string { return filepath.Join(bin, "..", "libexec", "gpuwrap") }

// programDir is "/" if the program's path is unknown, so that no part is ever
// taken from the working directory.
func programDir() string {
	self, _ := os.Executable()
	return filepath.Join("/", filepath.Dir(self))
}
