package proc

import (
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"
)

const (
	tick         = 10 * time.Millisecond // USER_HZ is 100 on every Linux port that has CUDA
	flagNotExecd = 0x40                  // PF_FORKNOEXEC
)

// The fields of /proc/PID/stat, numbered as in proc(5).
const (
	fieldState          = 3
	fieldParent         = 4
	fieldFlags          = 9
	fieldMinorFaults    = 10 // followed by the children's, the major faults, and the children's
	fieldUserTime       = 14
	fieldSystemTime     = 15
	fieldChildrenUser   = 16
	fieldChildrenSystem = 17
	fieldThreads        = 20
	fieldStartTime      = 22
	fieldResidentPages  = 24
	fieldCodeStart      = 26
	fieldStackStart     = 28
	fieldCaughtSignals  = 34
	fieldExitSignal     = 38
)

// Stat is the part of /proc/PID/stat that gpuwrap uses.
type Stat struct {
	PID, Parent int
	Name        string
	// State is that of the main thread.
	State byte
	// Threads includes the main thread even after that has ended.
	Threads int
	// Forked means that the process has not called exec since its fork.
	Forked bool
	// CPU includes the children that the process has waited for.
	CPU time.Duration
	// StartTicks tells the process from others that had its id before, or will have.
	StartTicks uint64
	Resident   int64
	// Faults counts page faults, and ChildrenSystem is time in the kernel. Both include the children that it has waited for.
	Faults         int64
	ChildrenSystem time.Duration
	// Image is where the program's code and stack lie. It almost always changes at an exec.
	Image [2]int64
	// CatchesSigterm means that the process has a handler for that signal.
	CatchesSigterm bool
	// IsSideThread means that PID is the id of a thread other than a process's main one.
	IsSideThread bool
}

// Gone reports whether only the exit status is left of the process. The kernel also
// shows a process as a zombie when its main thread has ended and others run on.
func (s Stat) Gone() bool {
	mainThreadEnded := s.State == 'Z' || s.State == 'X'
	return mainThreadEnded && s.Threads <= 1
}

// Stat reads one process.
func (fs FS) Stat(pid int) (Stat, error) {
	content, err := ReadKernelFile(fs.path(pid, "stat"))
	if err != nil {
		return Stat{}, err
	}
	return parseStat(content)
}

// IsRunning reports whether any thread of a process is left.
func (fs FS) IsRunning(pid int) bool {
	stat, err := fs.Stat(pid)
	return err == nil && !stat.Gone()
}

func parseStat(line string) (Stat, error) {
	// The name is the user's text, and may hold spaces and parentheses.
	opening := strings.IndexByte(line, '(')
	closing := strings.LastIndexByte(line, ')')
	var afterName [fieldExitSignal - fieldState + 1]string
	rest := strings.TrimSpace(line[closing+1:])
	for i := range afterName {
		afterName[i], rest, _ = strings.Cut(rest, " ")
	}
	if opening < 1 || closing < opening || slices.Contains(afterName[:fieldResidentPages-fieldState+1], "") {
		return Stat{}, fmt.Errorf("malformed process status %q", line)
	}
	pid, err := strconv.Atoi(line[:opening-1])
	if err != nil {
		return Stat{}, fmt.Errorf("malformed process status %q: %w", line, err)
	}
	field := func(number int) int64 {
		value, _ := strconv.ParseInt(afterName[number-fieldState], 10, 64)
		return value
	}
	cpuTicks := field(fieldUserTime) + field(fieldSystemTime) + field(fieldChildrenUser) + field(fieldChildrenSystem)
	return Stat{
		PID:            pid,
		Parent:         int(field(fieldParent)),
		Name:           line[opening+1 : closing],
		State:          afterName[0][0],
		Threads:        int(field(fieldThreads)),
		Forked:         field(fieldFlags)&flagNotExecd != 0,
		CPU:            time.Duration(cpuTicks) * tick,
		StartTicks:     uint64(field(fieldStartTime)),
		Resident:       field(fieldResidentPages) * int64(os.Getpagesize()),
		Faults:         field(fieldMinorFaults) + field(fieldMinorFaults+1) + field(fieldMinorFaults+2) + field(fieldMinorFaults+3),
		ChildrenSystem: time.Duration(field(fieldChildrenSystem)) * tick,
		Image:          [2]int64{field(fieldCodeStart), field(fieldStackStart)},
		CatchesSigterm: field(fieldCaughtSignals)&(1<<(syscall.SIGTERM-1)) != 0,
		IsSideThread:   field(fieldExitSignal) == -1,
	}, nil
}
