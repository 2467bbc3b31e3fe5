package cgroup

import (
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/gpuwrap/gpuwrap/internal/system/proc"
)

// Holdings is the memory that programs have put in a group, and that only they can give back.
// It leaves out the kernel's own, most of which is cache too.
type Holdings struct {
	Anonymous int64
	// Shared is files on a tmpfs, memfds and System V segments, mapped or not.
	// A page belongs to the group of the process that touched it first.
	Shared int64
}

// Total is both kinds together.
func (h Holdings) Total() int64 { return h.Anonymous + h.Shared }

// Holdings reads one file, and so is cheap enough to poll.
func (g Group) Holdings() (held Holdings, known bool) {
	if g.Mount == "" {
		return Holdings{}, false
	}
	anonymous := "total_rss "
	shared := "total_shmem "
	if g.Unified {
		anonymous = "anon "
		shared = "shmem "
	}
	stat, _ := proc.ReadKernelFile(filepath.Join(g.Mount, g.Path, "memory.stat"))
	held.Anonymous, _ = proc.Field(stat, anonymous)
	held.Shared, known = proc.Field(stat, shared)
	return held, known
}

// KillsFile is the file whose line "oom_kill N" counts the group's OOM kills.
func (g Group) KillsFile() string {
	if g.Unified {
		return filepath.Join(g.Mount, g.Path, "memory.events")
	}
	return filepath.Join(g.Mount, g.Path, "memory.oom_control")
}

// OOMKills counts the group's processes that the kernel has killed, at whichever limit.
func (g Group) OOMKills() (count int64, known bool) {
	if g.Mount == "" {
		return 0, false
	}
	events, _ := proc.ReadKernelFile(g.KillsFile())
	return proc.Field(events, "oom_kill ")
}

// NearestCounting returns the innermost of g and its ancestors that counts OOM kills, and its count.
// On v2 a leaf may have no memory controller. It returns the zero Group if none has.
func (g Group) NearestCounting() (Group, int64) {
	for level := range g.lineage() {
		if count, known := level.OOMKills(); known {
			return level, count
		}
	}
	return Group{}, 0
}

// Processes lists the group's own processes. One in another process namespace is left out, or listed as 0.
func (g Group) Processes() []int64 { return g.numbers("cgroup.procs") }

// IsLeaf reports whether the group has no groups below it, whose memory would count as its own.
func (g Group) IsLeaf() bool {
	if g.Mount == "" {
		return false
	}
	entries, err := os.ReadDir(filepath.Join(g.Mount, g.Path))
	return err == nil && !slices.ContainsFunc(entries, fs.DirEntry.IsDir)
}
