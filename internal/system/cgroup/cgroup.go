// Package cgroup reads the limits and memory use of the calling process's
// control groups, on v1, hybrid and v2 systems. It writes nothing.
package cgroup

import (
	"fmt"
	"iter"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/containerd/cgroups/v3"

	"github.com/gpuwrap/gpuwrap/internal/system/proc"
)

// Group is one control group in one hierarchy. The zero Group stands for a
// controller that is not available.
type Group struct {
	Mount   string // where the hierarchy is mounted
	Path    string // the group, below Mount
	Unified bool   // whether the hierarchy is v2
}

// Membership holds the groups of the controllers that matter here.
type Membership struct {
	Memory, CPU Group
}

// Version is "v1" or "v2", by where the memory controller lives; "" without one.
func (m Membership) Version() string {
	switch {
	case m.Memory.Mount == "":
		return ""
	case m.Memory.Unified:
		return "v2"
	}
	return "v1"
}

// Self finds the process's groups. root is "/" except in tests.
func Self(root string) (Membership, error) {
	list, err := proc.ReadKernelFile(filepath.Join(root, "proc/self/cgroup"))
	if err != nil {
		return Membership{}, fmt.Errorf("reading the process's cgroups: %w", err)
	}
	legacy, unified, err := cgroups.ParseCgroupFromReaderUnified(strings.NewReader(list))
	if err != nil {
		return Membership{}, fmt.Errorf("reading the process's cgroups: %w", err)
	}
	mountinfo, err := proc.ReadKernelFile(filepath.Join(root, "proc/self/mountinfo"))
	if err != nil {
		return Membership{}, fmt.Errorf("finding cgroup mounts: %w", err)
	}
	mounts := parseMounts(mountinfo)
	locate := func(controller string) Group {
		// A hybrid system lists a unified group too, but its controllers are v1.
		group, onV1 := legacy[controller]
		if !onV1 {
			group = unified
		}
		// Later mounts cover earlier ones.
		for _, mount := range slices.Backward(mounts) {
			if !mount.holds(controller, onV1) {
				continue
			}
			below, err := filepath.Rel(mount.root, group)
			if err == nil && filepath.IsLocal(below) {
				return Group{Mount: filepath.Join(root, mount.point), Path: path.Join("/", below), Unified: !onV1}
			}
		}
		return Group{}
	}
	return Membership{Memory: locate("memory"), CPU: locate("cpu")}, nil
}

// lineage yields g and then each of its ancestors.
func (g Group) lineage() iter.Seq[Group] {
	return func(yield func(Group) bool) {
		for g.Mount != "" && yield(g) && g.Path != "/" {
			g.Path = path.Dir(g.Path)
		}
	}
}

// numbers reads a file of integers. It is empty for "max", -1 and a missing file.
func (g Group) numbers(name string) []int64 {
	content, _ := proc.ReadKernelFile(filepath.Join(g.Mount, g.Path, name))
	var numbers []int64
	for field := range strings.FieldsSeq(content) {
		n, err := strconv.ParseInt(field, 10, 64)
		if err != nil || n < 0 {
			return nil
		}
		numbers = append(numbers, n)
	}
	return numbers
}

// SlurmJob returns the job whose cgroup g lies in, and that cgroup's path.
func (g Group) SlurmJob() (id, jobPath string) {
	for level := range g.lineage() {
		if id, ok := strings.CutPrefix(path.Base(level.Path), "job_"); ok {
			if _, err := strconv.ParseUint(id, 10, 32); err == nil {
				return id, level.Path
			}
		}
	}
	return "", ""
}
