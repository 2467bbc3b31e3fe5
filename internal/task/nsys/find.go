package nsys

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

// ErrNotFound means that no nsys is installed anywhere usual.
var ErrNotFound = errors.New("nsys is not on PATH or in the usual places")

// placesInToolkit are where nsys lies below a CUDA toolkit or a conda environment.
var placesInToolkit = []string{"bin/nsys", "nsight-compute*/host/target-linux-*/nsys", "nsight-compute/*/host/target-linux-*/nsys"}

// usualPlaces are where installers put it, below the root.
var usualPlaces = []string{
	"opt/nvidia/nsight-systems*/*/bin/nsys",
	"usr/local/cuda/bin/nsys",
	"usr/local/cuda*/bin/nsys",
	"opt/nvidia/hpc_sdk/*/*/profilers/Nsight_Systems/bin/nsys",
	"usr/local/bin/nsys",
	"usr/bin/nsys",
	"opt/nvidia/nsight-compute/*/host/target-linux-*/nsys",
	"usr/local/cuda*/nsight-compute*/host/target-linux-*/nsys",
}

// importerPlaces are where the importer lies, seen from the directory of nsys.
var importerPlaces = []string{"../host-linux-*", "../linux-desktop-*", "../nsight-systems*/host-linux-*", "../../../nsight-systems/host-linux-*"}

// Find returns the nsys to trace with: the chosen one if there is a choice,
// and otherwise the first of Candidates.
func Find(chosen string, getenv func(string) string) (string, error) {
	if chosen != "" {
		path, err := locate(chosen, getenv("PATH"))
		if err != nil {
			return "", fmt.Errorf("cannot run nsys %s: %w", chosen, err)
		}
		return filepath.Abs(path)
	}
	candidates := Candidates("/", getenv)
	if len(candidates) == 0 {
		return "", ErrNotFound
	}
	return candidates[0], nil
}

// locate checks a program's path, or looks a bare name up in the absolute directories of searchPath.
func locate(program, searchPath string) (string, error) {
	if strings.Contains(program, "/") {
		return program, checkProgram(program)
	}
	for _, dir := range filepath.SplitList(searchPath) {
		path := filepath.Join(dir, program)
		if filepath.IsAbs(dir) && checkProgram(path) == nil {
			return path, nil
		}
	}
	return "", errors.New("it is not on PATH")
}

// checkProgram fails unless path is a file that this user may run.
func checkProgram(path string) error {
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		return errors.New("it is not a regular file")
	}
	return unix.Access(path, unix.X_OK)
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
			for _, below := range placesInToolkit {
				patterns = append(patterns, filepath.Join(prefix, below))
			}
		}
	}
	for _, place := range usualPlaces {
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
			if checkProgram(path) == nil && !slices.Contains(found, path) {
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
	const maxLinks = 8
	for range maxLinks {
		dir, err := filepath.EvalSymlinks(filepath.Dir(nsys))
		if err != nil {
			break
		}
		for _, near := range importerPlaces {
			patterns = append(patterns, filepath.Join(dir, near, "QdstrmImporter"))
		}
		target, err := os.Readlink(nsys)
		if err != nil {
			break
		}
		nsys = target
		if !filepath.IsAbs(target) {
			nsys = filepath.Join(dir, target)
		}
	}
	return programs(patterns)
}
