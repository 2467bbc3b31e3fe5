// Package nsys finds and drives NVIDIA Nsight Systems.
package nsys

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
)

// ErrNotFound means that no nsys is installed anywhere usual.
var ErrNotFound = errors.New("nsys is not on PATH or in the usual places")

// Find returns the nsys to trace with: the chosen one if there is a choice,
// and otherwise the first of Candidates.
func Find(chosen string, getenv func(string) string) (string, error) {
	if chosen != "" {
		path, err := exec.LookPath(chosen)
		if err != nil {
			return "", fmt.Errorf("cannot run nsys %s: %w", chosen, errors.Unwrap(err))
		}
		return filepath.Abs(path)
	}
	for _, candidate := range Candidates("/", getenv) {
		return candidate, nil
	}
	return "", ErrNotFound
}

// Candidates lists the installed copies of nsys: those on PATH, then those in the
// usual places below root, newer first within each.
func Candidates(root string, getenv func(string) string) []string {
	var patterns []string
	for _, dir := range filepath.SplitList(getenv("PATH")) {
		if filepath.IsAbs(dir) {
			patterns = append(patterns, filepath.Join(dir, "nsys"))
		}
	}
	for _, variable := range []string{"CUDA_HOME", "CUDA_PATH", "CUDA_ROOT", "CONDA_PREFIX"} {
		if prefix := getenv(variable); filepath.IsAbs(prefix) {
			for _, below := range []string{"bin/nsys", "nsight-compute*/host/target-linux-*/nsys", "nsight-compute/*/host/target-linux-*/nsys"} {
				patterns = append(patterns, filepath.Join(prefix, below))
			}
		}
	}
	for _, place := range []string{
		"opt/nvidia/nsight-systems*/*/bin/nsys",
		"usr/local/cuda/bin/nsys",
		"usr/local/cuda*/bin/nsys",
		"opt/nvidia/hpc_sdk/*/*/profilers/Nsight_Systems/bin/nsys",
		"usr/local/bin/nsys",
		"usr/bin/nsys",
		"opt/nvidia/nsight-compute/*/host/target-linux-*/nsys",
		"usr/local/cuda*/nsight-compute*/host/target-linux-*/nsys",
	} {
		patterns = append(patterns, filepath.Join(root, place))
	}
	return programs(patterns)
}

// programs expands patterns into executable files, each once.
func programs(patterns []string) []string {
	var found []string
	for _, pattern := range patterns {
		matches, _ := filepath.Glob(pattern)
		for _, path := range slices.Backward(matches) {
			if info, err := os.Stat(path); err == nil && info.Mode().IsRegular() && info.Mode()&0o111 != 0 && !slices.Contains(found, path) {
				found = append(found, path)
			}
		}
	}
	return found
}

// importers lists the QdstrmImporter programs that belong to an nsys. Packagers
// put them near the binary, or near any link or script on the way to it.
func importers(nsys string) []string {
	var patterns []string
	for range 8 {
		dir, err := filepath.EvalSymlinks(filepath.Dir(nsys))
		if err != nil {
			break
		}
		for _, near := range []string{"../host-linux-*", "../linux-desktop-*", "../nsight-systems*/host-linux-*", "../../../nsight-systems/host-linux-*"} {
			patterns = append(patterns, filepath.Join(dir, near, "QdstrmImporter"))
		}
		target, err := os.Readlink(nsys)
		if err != nil {
			break
		}
		if nsys = target; !strings.HasPrefix(target, "/") {
			nsys = filepath.Join(dir, target)
		}
	}
	return programs(patterns)
}
