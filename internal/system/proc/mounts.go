package proc

import (
	"strconv"
	"strings"
)

// Mount is a line of /proc/PID/mountinfo.
type Mount struct {
	ID, Parent string
	// Device is the same for all mounts of one file system.
	Device string
	// Root is the directory of that file system which appears at Point.
	Root, Point string
	Type        string
	// Options are the file system's own.
	Options string
}

// ParseMount reads a line such as "31 25 0:27 / /sys/fs/cgroup/memory rw shared:9 - cgroup cgroup rw,memory".
func ParseMount(line string) (Mount, bool) {
	head, tail, _ := strings.Cut(line, " - ")
	before := strings.Fields(head)
	after := strings.Fields(tail)
	if len(before) < 5 || len(after) == 0 {
		return Mount{}, false
	}
	return Mount{
		ID: before[0], Parent: before[1], Device: before[2], Root: unescape(before[3]), Point: unescape(before[4]),
		Type: after[0], Options: after[len(after)-1],
	}, true
}

// unescape undoes the kernel's octal escapes, such as \040 for a space.
func unescape(field string) string {
	if plain, err := strconv.Unquote(`"` + field + `"`); err == nil {
		return plain
	}
	return field
}

// Mounts lists what a process has mounted. Any user may read that.
func (fs FS) Mounts(pid int) (mounts []Mount) {
	content, _ := ReadKernelFile(fs.path(pid, "mountinfo"))
	for line := range strings.Lines(content) {
		if mount, ok := ParseMount(line); ok {
			mounts = append(mounts, mount)
		}
	}
	return mounts
}
