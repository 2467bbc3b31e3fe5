// Package cgroup reads the limits and memory use of a process's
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
	"syscall"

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
	// Accounting counts CPU time. On v1 it may be a hierarchy of its own.
	Accounting Group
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
func Self(root string) (Membership, error) { return find(root, "self") }

// Of finds another process's groups, among the caller's mounts.
func Of(root string, pid int) (Membership, error) { return find(root, strconv.Itoa(pid)) }

func find(root, process string) (Membership, error) {
	list, err := proc.ReadKernelFile(filepath.Join(root, "proc", process, "cgroup"))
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
			point := filepath.Join(root, mount.point)
			if below, isVisible := mount.locate(point, group); isVisible {
				return Group{Mount: point, Path: below, Unified: !onV1}
			}
		}
		return Group{}
	}
	return Membership{Memory: locate("memory"), CPU: locate("cpu"), Accounting: locate("cpuacct")}, nil
}

// ID tells the group from an earlier one with the same path. It is "" if the group is not there.
func (g Group) ID() string {
	var stat syscall.Stat_t
	if g.Mount == "" || syscall.Stat(filepath.Join(g.Mount, g.Path), &stat) != nil {
		return ""
	}
	return strconv.FormatUint(stat.Ino, 10)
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

// SlurmPlace is where a group lies among those that Slurm makes. What its path does not show is "".
type SlurmPlace struct {
	// Job is the job's id. From 26.05 its group is named by a SLUID instead, so only JobPath is known.
	Job, JobPath string
	// Step is a number, "batch", "interactive" or "extern".
	Step string
}

// MayBeIn reports whether the place is in a job's group, and in no other job's. One that is named by a SLUID has no id to compare.
func (p SlurmPlace) MayBeIn(jobID string) bool {
	return p.JobPath != "" && (p.Job == jobID || p.Job == "")
}

// SlurmPlace reads paths such as ".../job_12/step_0/user/task_1" and ".../sEKNKTV3WPV500/step_batch/user/task_0".
func (g Group) SlurmPlace() (place SlurmPlace) {
	for level := g.Path; len(level) > 1; level = path.Dir(level) {
		name := path.Base(level)
		if step, isStep := strings.CutPrefix(name, "step_"); isStep {
			// A heterogeneous step adds its component, as in "0+1".
			place.Step, _, _ = strings.Cut(step, "+")
		}
		id, isJob := strings.CutPrefix(name, "job_")
		if _, err := strconv.ParseUint(id, 10, 32); isJob && err == nil {
			return SlurmPlace{Job: id, JobPath: level, Step: place.Step}
		}
		if isSLUID(name) {
			return SlurmPlace{JobPath: level, Step: place.Step}
		}
	}
	return SlurmPlace{}
}

// isSLUID recognises an "s" and 13 of Crockford's base-32 digits.
func isSLUID(name string) bool {
	digits, hasPrefix := strings.CutPrefix(name, "s")
	return hasPrefix && len(digits) == 13 && strings.Trim(digits, "0123456789ABCDEFGHJKMNPQRSTVWXYZ") == ""
}
