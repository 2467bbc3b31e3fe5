package proc

import (
	"fmt"
	"os"
	"strings"
)

// Descendants lists the processes below root, parents first. It leaves out
// those that skip selects, and everything below them. skip may be nil.
func (fs FS) Descendants(root int, skip func(pid int) bool) []Stat {
	childrenOf := fs.childLister(root)
	var found []Stat
	seen := map[int]bool{root: true}
	for queue := childrenOf(root); len(queue) > 0; queue = queue[1:] {
		pid := queue[0]
		if seen[pid] || skip != nil && skip(pid) {
			continue
		}
		seen[pid] = true
		if stat, err := fs.Stat(pid); err == nil {
			found = append(found, stat)
			queue = append(queue, childrenOf(pid)...)
		}
	}
	return found
}

// Children lists the processes that one has started, and that it still has.
func (fs FS) Children(pid int) []int { return fs.childLister(pid)(pid) }

// childLister uses the kernel's lists of children where it has them, and
// otherwise makes one pass over all processes.
func (fs FS) childLister(root int) func(pid int) []int {
	if _, err := os.Stat(fs.childrenFile(root, root)); err == nil {
		return fs.listedChildren
	}
	byParent := map[int][]int{}
	for _, pid := range fs.All() {
		if stat, err := fs.Stat(pid); err == nil {
			byParent[stat.Parent] = append(byParent[stat.Parent], pid)
		}
	}
	return func(pid int) []int { return byParent[pid] }
}

// listedChildren asks each thread, as a child is listed under the one that started it.
func (fs FS) listedChildren(pid int) []int {
	var children []int
	for _, thread := range fs.Threads(pid) {
		content, _ := ReadKernelFile(fs.childrenFile(pid, thread))
		children = append(children, parseNumbers(strings.Fields(content))...)
	}
	return children
}

func (fs FS) childrenFile(pid, thread int) string {
	return fs.path(pid, fmt.Sprintf("task/%d/children", thread))
}
