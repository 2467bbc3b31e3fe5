// Package proc reads processes from /proc.
package proc

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/stored/job"
)

// FS is a mounted proc file system.
type FS string

// Host is the usual one.
const Host FS = "/proc"

const (
	tick         = 10 * time.Millisecond // USER_HZ is 100 on every Linux port that has CUDA
	flagNotExecd = 0x40                  // PF_FORKNOEXEC
)

// Stat is the part of /proc/PID/stat that gpuwrap uses.
type Stat struct {
	PID, Parent int
	Name        string
	State       byte
	// Forked means that the process has not called exec since its fork.
	Forked bool
	// CPU includes the children that the process has waited for.
	CPU        time.Duration
	StartTicks uint64
	Resident   int64
}

// Gone reports whether only the exit status is left of the process.
func (s Stat) Gone() bool { return s.State == 'Z' || s.State == 'X' }

func (fs FS) path(pid int, name string) string {
	return filepath.Join(string(fs), strconv.Itoa(pid), name)
}

// Stat reads one process.
func (fs FS) Stat(pid int) (Stat, error) {
	content, err := ReadKernelFile(fs.path(pid, "stat"))
	if err != nil {
		return Stat{}, err
	}
	return parseStat(content)
}

func parseStat(line string) (Stat, error) {
	// The name is the user's text, and may hold spaces and parentheses.
	open, closing := strings.IndexByte(line, '('), strings.LastIndexByte(line, ')')
	fields := strings.Fields(line[closing+1:])
	if open < 1 || closing < open || len(fields) < 22 {
		return Stat{}, fmt.Errorf("malformed process status %q", line)
	}
	// field counts as proc(5) does.
	field := func(n int) int64 {
		value, _ := strconv.ParseInt(fields[n-3], 10, 64)
		return value
	}
	pid, err := strconv.Atoi(line[:open-1])
	return Stat{
		PID: pid, Name: line[open+1 : closing], State: fields[0][0], Parent: int(field(4)),
		Forked:     field(9)&flagNotExecd != 0,
		CPU:        time.Duration(field(14)+field(15)+field(16)+field(17)) * tick,
		StartTicks: uint64(field(22)),
		Resident:   field(24) * int64(os.Getpagesize()),
	}, err
}

// Descendants lists the processes below root, parents first. It leaves out
// those that skip selects, and everything below them.
func (fs FS) Descendants(root int, skip func(pid int) bool) []Stat {
	children := fs.childLister(root)
	var found []Stat
	seen := map[int]bool{root: true}
	for queue := children(root); len(queue) > 0; queue = queue[1:] {
		pid := queue[0]
		if seen[pid] || skip != nil && skip(pid) {
			continue
		}
		seen[pid] = true
		if stat, err := fs.Stat(pid); err == nil {
			found = append(found, stat)
			queue = append(queue, children(pid)...)
		}
	}
	return found
}

// childLister uses the kernel's lists of children where it has them, and
// otherwise one pass over all processes.
func (fs FS) childLister(root int) func(pid int) []int {
	if _, err := os.Stat(fs.path(root, fmt.Sprintf("task/%d/children", root))); err == nil {
		return func(pid int) (children []int) {
			for _, thread := range fs.Threads(pid) {
				content, _ := ReadKernelFile(fs.path(pid, fmt.Sprintf("task/%d/children", thread)))
				children = append(children, parseNumbers(strings.Fields(content))...)
			}
			return children
		}
	}
	byParent := map[int][]int{}
	for _, pid := range numbersIn(string(fs)) {
		if stat, err := fs.Stat(pid); err == nil {
			byParent[stat.Parent] = append(byParent[stat.Parent], pid)
		}
	}
	return func(pid int) []int { return byParent[pid] }
}

func numbersIn(dir string) []int {
	file, err := os.Open(dir)
	if err != nil {
		return nil
	}
	defer file.Close()
	names, _ := file.Readdirnames(-1)
	return parseNumbers(names)
}

func parseNumbers(words []string) (numbers []int) {
	for _, word := range words {
		if n, err := strconv.Atoi(word); err == nil {
			numbers = append(numbers, n)
		}
	}
	return numbers
}

// All lists every process.
func (fs FS) All() []int { return numbersIn(string(fs)) }

// Name is a process's command name, or "" once it has gone.
func (fs FS) Name(pid int) string {
	name, _ := os.ReadFile(fs.path(pid, "comm"))
	return strings.TrimSuffix(string(name), "\n")
}

// Arguments is a process's command line.
func (fs FS) Arguments(pid int) []string {
	line, _ := os.ReadFile(fs.path(pid, "cmdline"))
	return strings.Split(strings.TrimSuffix(string(line), "\x00"), "\x00")
}

// Threads lists a process's threads.
func (fs FS) Threads(pid int) []int { return numbersIn(fs.path(pid, "task")) }

// Descriptors lists a process's open file descriptors.
func (fs FS) Descriptors(pid int) []int { return numbersIn(fs.path(pid, "fd")) }

// ProportionalMemory counts each shared page once across its users.
func (fs FS) ProportionalMemory(pid int) (int64, error) {
	return kibField(fs.path(pid, "smaps_rollup"), "Pss")
}

// PeakMemory is the largest resident size of the process since its last exec.
func (fs FS) PeakMemory(pid int) (int64, error) {
	return kibField(fs.path(pid, "status"), "VmHWM")
}

func kibField(path, name string) (int64, error) {
	content, err := ReadKernelFile(path)
	if err != nil {
		return 0, err
	}
	_, rest, _ := strings.Cut(content, "\n"+name+":")
	value, _, _ := strings.Cut(rest, "kB")
	kib, err := strconv.ParseInt(strings.TrimSpace(value), 10, 64)
	if err != nil {
		return 0, errors.New(path + " has no " + name)
	}
	return kib << 10, nil
}

// Environ returns the environment that a process was started with.
func (fs FS) Environ(pid int) ([]string, error) {
	content, err := ReadKernelFile(fs.path(pid, "environ"))
	return strings.FieldsFunc(content, func(r rune) bool { return r == 0 }), err
}

// Namespace names one of a process's namespaces, as in "pid:[4026531836]".
func (fs FS) Namespace(pid int, kind string) string {
	name, _ := os.Readlink(fs.path(pid, "ns/"+kind))
	return name
}

// Sees reports whether path exists in the file tree of a process.
func (fs FS) Sees(pid int, path string) bool {
	_, err := os.Stat(fs.path(pid, "root") + path)
	return err == nil
}

// BootID differs between machines, and between boots of one machine.
func (fs FS) BootID() string {
	content, _ := ReadKernelFile(filepath.Join(string(fs), "sys/kernel/random/boot_id"))
	return strings.TrimSpace(content)
}

// Self identifies the calling process.
func (fs FS) Self() job.Identity {
	pid := os.Getpid()
	stat, _ := fs.Stat(pid)
	return job.Identity{PID: pid, StartTicks: stat.StartTicks, Scope: fs.BootID() + " " + fs.Namespace(pid, "pid")}
}

// Alive reports whether the identified process still runs. That is known only
// on its own machine.
func (fs FS) Alive(identity job.Identity) (alive, known bool) {
	if identity.Scope != fs.Self().Scope {
		return false, false
	}
	stat, err := fs.Stat(identity.PID)
	return err == nil && stat.StartTicks == identity.StartTicks && !stat.Gone(), true
}
