// Package activity reads the kernel's signs that a process is at work: its threads' counters,
// the system call that it waits in, and the traffic on its sockets. None of it stops the process.
package activity

import (
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/system/proc"
)

// FS is where a proc file system is mounted.
type FS string

// Host is the machine's own.
const Host = FS(proc.Host)

// Counters only grow. One that the kernel does not keep stays 0.
type Counters struct {
	CPU time.Duration
	// Read and Written are the bytes of read, write and their like. recv and send do not count.
	Read, Written int64
	// Faults counts page faults, and DiskFaults those of them that had to wait for storage.
	Faults, DiskFaults int64
	// Wakes counts how often a thread has gone to sleep. It is 0 for a whole process.
	Wakes int64
}

// Since is the growth from an earlier reading.
func (c Counters) Since(earlier Counters) Counters {
	return Counters{
		CPU:        max(c.CPU-earlier.CPU, 0),
		Read:       max(c.Read-earlier.Read, 0),
		Written:    max(c.Written-earlier.Written, 0),
		Faults:     max(c.Faults-earlier.Faults, 0),
		DiskFaults: max(c.DiskFaults-earlier.DiskFaults, 0),
		Wakes:      max(c.Wakes-earlier.Wakes, 0),
	}
}

// Process is one reading of a process.
type Process struct {
	// Counters cover all its threads, past and present. Their bytes include those of the children that it has waited for.
	Counters
	// ChildrenCPU is what those children used.
	ChildrenCPU time.Duration
	// Main is its main thread, and Call what that is doing.
	Main Counters
	Call Call
	// Sockets holds the inodes of its sockets.
	Sockets []uint64
	HasGPU  bool
}

// Process reads a process. It fails once that has gone.
func (fs FS) Process(pid int) (Process, error) {
	dir := fs.dir(pid)
	line, err := proc.ReadKernelFile(filepath.Join(dir, "stat"))
	if err != nil {
		return Process{}, err
	}
	process := parseStat(line)
	process.Read, process.Written = readIO(dir)
	process.Main = fs.Thread(pid, pid)
	process.Call = fs.Call(pid)
	process.Sockets, process.HasGPU = fs.readDescriptors(pid)
	return process, nil
}

// Call says what a process's main thread is doing.
func (fs FS) Call(pid int) Call {
	line, _ := proc.ReadKernelFile(filepath.Join(fs.dir(pid), "syscall"))
	return parseCall(line)
}

// Thread reads one thread's own counters.
func (fs FS) Thread(pid, tid int) Counters {
	dir := filepath.Join(fs.dir(pid), "task", strconv.Itoa(tid))
	line, _ := proc.ReadKernelFile(filepath.Join(dir, "stat"))
	counters := parseStat(line).Counters
	counters.Read, counters.Written = readIO(dir)
	status, _ := proc.ReadKernelFile(filepath.Join(dir, "status"))
	counters.Wakes = namedNumber(status, "voluntary_ctxt_switches")
	return counters
}

func (fs FS) dir(pid int) string { return filepath.Join(string(fs), strconv.Itoa(pid)) }

// maxDescriptors bounds the cost of a process that has opened a whole data set.
const maxDescriptors = 20000

func (fs FS) readDescriptors(pid int) (sockets []uint64, hasGPU bool) {
	descriptors := proc.FS(fs).Descriptors(pid)
	for _, fd := range descriptors[:min(len(descriptors), maxDescriptors)] {
		target, _ := os.Readlink(filepath.Join(fs.dir(pid), "fd", strconv.Itoa(fd)))
		hasGPU = hasGPU || strings.HasPrefix(target, "/dev/nvidia")
		if number, isSocket := strings.CutPrefix(target, "socket:["); isSocket {
			inode, _ := strconv.ParseUint(strings.TrimSuffix(number, "]"), 10, 64)
			sockets = append(sockets, inode)
		}
	}
	return sockets, hasGPU
}

func readIO(dir string) (read, written int64) {
	content, _ := proc.ReadKernelFile(filepath.Join(dir, "io"))
	return namedNumber(content, "rchar"), namedNumber(content, "wchar")
}

// namedNumber finds a line such as "rchar: 12".
func namedNumber(content, name string) int64 {
	_, rest, _ := strings.Cut("\n"+content, "\n"+name+":")
	value, _, _ := strings.Cut(rest, "\n")
	number, _ := strconv.ParseInt(strings.TrimSpace(value), 10, 64)
	return number
}

// The fields of a stat file, numbered as in proc(5).
const (
	fieldState              = 3
	fieldMinorFaults        = 10
	fieldMajorFaults        = 12
	fieldUserTime           = 14
	fieldSystemTime         = 15
	fieldChildrenUserTime   = 16
	fieldChildrenSystemTime = 17
)

// Tick is the step in which the kernel counts CPU time.
const Tick = 10 * time.Millisecond

func parseStat(line string) Process {
	afterName := strings.Fields(line[strings.LastIndexByte(line, ')')+1:])
	if len(afterName) <= fieldChildrenSystemTime-fieldState {
		return Process{}
	}
	field := func(number int) int64 {
		value, _ := strconv.ParseInt(afterName[number-fieldState], 10, 64)
		return value
	}
	return Process{
		Counters: Counters{
			CPU:        time.Duration(field(fieldUserTime)+field(fieldSystemTime)) * Tick,
			Faults:     field(fieldMinorFaults) + field(fieldMajorFaults),
			DiskFaults: field(fieldMajorFaults),
		},
		ChildrenCPU: time.Duration(field(fieldChildrenUserTime)+field(fieldChildrenSystemTime)) * Tick,
	}
}
