package failures

import (
	"strconv"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/gpuwrap/gpuwrap/internal/system/proc"
)

// endStatus returns the wait status of an ended process that is somebody else's child.
// It can be read until that parent reaps the process, and from Linux 6.15 afterwards too.
func endStatus(pid, pidfd int) (syscall.WaitStatus, bool) {
	line, _ := proc.ReadKernelFile("/proc/" + strconv.Itoa(pid) + "/stat")
	status, isKnown := parseEndStatus(line)
	// While a pidfd can be signalled, its id has no new owner.
	if isKnown && unix.PidfdSendSignal(pidfd, 0, nil, 0) == nil {
		return status, true
	}
	info := unix.PidfdInfo{Mask: unix.PIDFD_INFO_EXIT}
	if unix.IoctlPidfdInfo(pidfd, &info) != nil || info.Mask&unix.PIDFD_INFO_EXIT == 0 {
		return 0, false
	}
	return syscall.WaitStatus(info.Exit_code), true
}

// parseEndStatus reads a zombie's exit_code from its /proc/PID/stat.
func parseEndStatus(line string) (syscall.WaitStatus, bool) {
	// The fields are numbered as in proc(5). The name comes before them, and may hold anything.
	const (
		fieldState    = 3
		fieldExitCode = 52
	)
	fields := strings.Fields(line[strings.LastIndexByte(line, ')')+1:])
	if len(fields) <= fieldExitCode-fieldState || fields[0] != "Z" {
		return 0, false
	}
	status, err := strconv.ParseUint(fields[fieldExitCode-fieldState], 10, 16)
	return syscall.WaitStatus(status), err == nil
}
