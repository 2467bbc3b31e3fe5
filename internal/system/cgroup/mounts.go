package cgroup

import (
	"slices"
	"strconv"
	"strings"
)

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

// parseMounts reads lines such as "31 25 0:27 / /sys/fs/cgroup/memory rw shared:9 - cgroup cgroup rw,memory".
func parseMounts(mountinfo string) []mount {
	var mounts []mount
	for line := range strings.Lines(mountinfo) {
		head, tail, isCgroup := strings.Cut(line, " - cgroup")
		if !isCgroup {
			continue
		}
		before := strings.Fields(head)
		after := strings.Fields(tail)
		if len(before) < 5 || len(after) == 0 {
			continue
		}
		mounts = append(mounts, mount{
			root:    unescape(before[3]),
			point:   unescape(before[4]),
			options: strings.Split(after[len(after)-1], ","),
			unified: strings.HasPrefix(tail, "2"),
		})
	}
	return mounts
}

// unescape undoes the kernel's octal escapes, such as \040 for a space.
func unescape(field string) string {
	if plain, err := strconv.Unquote(`"` + field + `"`); err == nil {
		return plain
	}
	return field
}
