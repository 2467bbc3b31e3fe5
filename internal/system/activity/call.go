package activity

import (
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// Call is the kind of system call that a thread is in.
type Call int

// The kinds of call.
const (
	// Unknown means that the kernel does not say, as a hardened one may not.
	Unknown Call = iota
	Running
	Sleep    // for a time, or until a signal
	Futex    // a lock, a condition or the end of a thread
	Poll     // any of several descriptors
	Accept   // a client
	Prompt   // standard input
	Transfer // a read or a write, on anything else
	Child    // the end of a child process
	Other
)

// parseCall reads /proc/PID/syscall: "running", or the call's number and then its arguments.
func parseCall(line string) Call {
	fields := strings.Fields(line)
	if len(fields) > 0 && fields[0] == "running" {
		return Running
	}
	if len(fields) < 3 {
		return Unknown
	}
	number, err := strconv.Atoi(fields[0])
	if err != nil {
		return Unknown
	}
	number = newerForm(number)
	isAny := func(numbers ...int) bool { return slices.Contains(numbers, number) }
	switch {
	case isAny(unix.SYS_NANOSLEEP, unix.SYS_CLOCK_NANOSLEEP, unix.SYS_RT_SIGSUSPEND, unix.SYS_RT_SIGTIMEDWAIT),
		// With no descriptors these only sleep, as in time.sleep before Python 3.11.
		number == unix.SYS_PSELECT6 && fields[1] == "0x0",
		number == unix.SYS_PPOLL && fields[2] == "0x0":
		return Sleep
	case isAny(unix.SYS_READ, unix.SYS_READV) && fields[1] == "0x0", number == unix.SYS_PSELECT6 && fields[1] == "0x1":
		return Prompt
	case isAny(unix.SYS_PSELECT6, unix.SYS_PPOLL, unix.SYS_EPOLL_PWAIT, unix.SYS_EPOLL_PWAIT2):
		return Poll
	case isAny(unix.SYS_ACCEPT, unix.SYS_ACCEPT4):
		return Accept
	case isAny(unix.SYS_FUTEX, unix.SYS_FLOCK, unix.SYS_FCNTL, unix.SYS_SEMOP, unix.SYS_SEMTIMEDOP):
		return Futex
	case number == unix.SYS_RESTART_SYSCALL:
		// A sleep, a poll or a timed lock goes on under this number after the process was stopped.
		return Unknown
	case isAny(unix.SYS_WAIT4, unix.SYS_WAITID):
		return Child
	case isAny(unix.SYS_READ, unix.SYS_READV, unix.SYS_RECVFROM, unix.SYS_RECVMSG, unix.SYS_WRITE, unix.SYS_WRITEV,
		unix.SYS_SENDTO, unix.SYS_SENDMSG, unix.SYS_SENDFILE, unix.SYS_SPLICE):
		return Transfer
	}
	return Other
}
