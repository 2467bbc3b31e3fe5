package proc

import (
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
)

// Memory is what one process has resident. All is 0 for a process that is ending.
type Memory struct {
	// Anonymous is its heap and stacks, of which a fork shares some with its parent.
	Anonymous int64
	// Files and Shared are the pages that it has mapped of the file cache and of shared memory.
	Files, Shared int64
	// Peak is the most that all three have come to since its last exec.
	Peak int64
}

// Memory reads a process's counts, which is quick however large it is.
func (fs FS) Memory(pid int) Memory {
	status, _ := ReadKernelFile(fs.path(pid, "status"))
	kibibytes := func(name string) int64 {
		count, _ := Field(status, name)
		return count << 10
	}
	return Memory{
		Anonymous: kibibytes("RssAnon:"), Files: kibibytes("RssFile:"), Shared: kibibytes("RssShmem:"), Peak: kibibytes("VmHWM:"),
	}
}

// AnonymousShare is a process's anonymous memory, with each page divided among the forks that share it.
// The kernel looks at every page for this, which takes milliseconds for each gigabyte.
func (fs FS) AnonymousShare(pid int) (bytes int64, known bool) {
	rollup, _ := ReadKernelFile(fs.path(pid, "smaps_rollup"))
	if share, found := Field(rollup, "Pss_Anon:"); found {
		return share << 10, true
	}
	// Before Linux 5.3 there is only one share, for all kinds of page.
	share, _ := Field(rollup, "Pss:")
	resident, _ := Field(rollup, "Rss:")
	anonymous, _ := Field(rollup, "Anonymous:")
	if resident == 0 {
		return 0, false
	}
	return int64(float64(share)*float64(anonymous)/float64(resident)) << 10, true
}

// NodeMemory is the anonymous and the shared memory of the whole machine.
func (fs FS) NodeMemory() (anonymous, shared int64, known bool) {
	meminfo, _ := ReadKernelFile(filepath.Join(string(fs), "meminfo"))
	anonymous, _ = Field(meminfo, "AnonPages:")
	shared, known = Field(meminfo, "Shmem:")
	return anonymous << 10, shared << 10, known
}

// HugeFaults counts the page faults on the whole machine that were given an anonymous huge page.
func (fs FS) HugeFaults() int64 {
	vmstat, _ := ReadKernelFile(filepath.Join(string(fs), "vmstat"))
	count, _ := Field(vmstat, "thp_fault_alloc ")
	return count
}

// FileID tells one file from all others.
type FileID struct{ Device, Inode uint64 }

// OpenSharedMemory adds to sizes the memfds and the files in /dev/shm that a process has open.
// It touches no other file, as that may be on storage that hangs.
func (fs FS) OpenSharedMemory(pid int, sizes map[FileID]int64) {
	const maxDescriptors = 1024
	descriptors := fs.Descriptors(pid)
	for _, fd := range descriptors[:min(len(descriptors), maxDescriptors)] {
		link := fs.path(pid, "fd/"+strconv.Itoa(fd))
		target, _ := os.Readlink(link)
		isShared := strings.HasPrefix(target, "/dev/shm/") || strings.HasPrefix(target, "/memfd:")
		var stat syscall.Stat_t
		if isShared && syscall.Stat(link, &stat) == nil {
			sizes[FileID{stat.Dev, stat.Ino}] = stat.Blocks * 512
		}
	}
}

// IsOnTmpfs reports whether the files below a path take up memory. It goes by the
// list of mounts and follows no link, since the path may be on storage that hangs.
func (fs FS) IsOnTmpfs(path string) bool {
	mounts, _ := ReadKernelFile(filepath.Join(string(fs), "self/mounts"))
	var innermost, kind string
	for line := range strings.Lines(mounts) {
		fields := strings.Fields(line)
		if len(fields) < 3 {
			continue
		}
		point := strings.TrimSuffix(fields[1], "/") + "/"
		if strings.HasPrefix(path+"/", point) && len(point) >= len(innermost) {
			innermost = point
			kind = fields[2]
		}
	}
	return kind == "tmpfs"
}

// Field returns the number after a label at the start of a line, as the kernel writes its counts.
// The label includes what ends it, as in "Shmem:" or "anon ".
func Field(content, label string) (number int64, found bool) {
	rest, found := strings.CutPrefix(content, label)
	if !found {
		_, rest, _ = strings.Cut(content, "\n"+label)
	}
	rest = strings.TrimLeft(rest, " \t")
	if end := strings.IndexAny(rest, " \n"); end >= 0 {
		rest = rest[:end]
	}
	number, err := strconv.ParseInt(rest, 10, 64)
	if err != nil || number < 0 {
		return 0, false
	}
	return number, true
}
