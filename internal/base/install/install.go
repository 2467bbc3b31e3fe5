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
	Sitecustomize = "python/sitecustomize.py"
)

// Find returns the path of a part. It also looks beside the program, where
// "go install" puts the GPU helper.
func Find(part string) (string, error) {
	for _, dir := range []string{Libexec(), bin()} {
		path := filepath.Join(dir, part)
		if info, err := os.Stat(path); err == nil && info.Mode().IsRegular() {
			return path, nil
		}
	}
	return "", fmt.Errorf("%s is not installed in %s", part, Libexec())
}

func bin() string {
	self, _ := os.Executable()
	return filepath.Join("/", filepath.Dir(self))
}

// Libexec is the directory of the parts and the hooks.
func Libexec() string { return filepath.Join(bin(), "..", "libexec", "gpuwrap") }
