package cgroup

import (
	"os"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/gpuwrap/gpuwrap/internal/system/proc"
)

// maxSearched bounds the directories that are listed in search of the process's own group.
const maxSearched = 4096

// mount is a cgroup file system, as a line of /proc/self/mountinfo shows it.
type mount struct {
	// root is the group that appears at point. In a container it need not be "/".
	root, point string
	// options name a v1 hierarchy's controllers, among other things.
	options []string
	unified bool
}

// holds reports whether the mount is of the hierarchy that has the controller.
func (m mount) holds(controller string, onV1 bool) bool {
	if onV1 {
		return !m.unified && slices.Contains(m.options, controller)
	}
	return m.unified
}

// locate returns the path of a group below the mount, which is at point.
//
// In a cgroup namespace, the group and the mount's root are both given from the namespace's root, and
// may climb out of it. enroot mounts "/..", and puts a second task in "/../task_1". Where the mount climbs
// higher than the group, the kernel does not tell the names in between, so they are searched for.
func (m mount) locate(point, group string) (below string, isVisible bool) {
	mountClimbs, mountPath := splitClimb(m.root)
	groupClimbs, groupPath := splitClimb(group)
	switch {
	case mountClimbs == groupClimbs:
		relative, err := filepath.Rel(mountPath, groupPath)
		return path.Join("/", relative), err == nil && filepath.IsLocal(relative)
	case mountClimbs > groupClimbs && mountPath == "/":
		search := groupSearch{point: point, tail: groupPath, budget: maxSearched}
		if below, found := search.under("/", mountClimbs-groupClimbs); found {
			return below, true
		}
		// The mount's root is an ancestor all the same, so its limits hold.
		return "/", true
	}
	return "", false
}

// splitClimb counts the ".." with which a path begins, and returns the rest.
func splitClimb(group string) (climbs int, rest string) {
	rest = group
	for rest == "/.." || strings.HasPrefix(rest, "/../") {
		climbs++
		rest = rest[len("/.."):]
	}
	return climbs, path.Join("/", rest)
}

// groupSearch looks for the group that lists the calling process, and whose path ends in tail.
type groupSearch struct {
	point, tail string
	budget      int
}

func (s *groupSearch) under(dir string, depth int) (group string, found bool) {
	if depth == 0 {
		group = path.Join(dir, s.tail)
		members, _ := proc.ReadKernelFile(filepath.Join(s.point, group, "cgroup.procs"))
		return group, slices.Contains(strings.Fields(members), strconv.Itoa(os.Getpid()))
	}
	s.budget--
	entries, _ := os.ReadDir(filepath.Join(s.point, dir))
	for _, entry := range entries {
		if !entry.IsDir() || s.budget <= 0 {
			continue
		}
		if group, found := s.under(path.Join(dir, entry.Name()), depth-1); found {
			return group, true
		}
	}
	return "", false
}

func parseMounts(mountinfo string) []mount {
	var mounts []mount
	for line := range strings.Lines(mountinfo) {
		if !strings.Contains(line, " - cgroup") {
			continue
		}
		if m, ok := proc.ParseMount(line); ok {
			mounts = append(mounts, mount{root: m.Root, point: m.Point, options: strings.Split(m.Options, ","), unified: m.Type == "cgroup2"})
		}
	}
	return mounts
}
