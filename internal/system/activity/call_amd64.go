package activity

import "golang.org/x/sys/unix"

// newerForm maps the calls that only x86 has to their equals, which every port has.
func newerForm(number int) int {
	switch number {
	case unix.SYS_SELECT:
		return unix.SYS_PSELECT6
	case unix.SYS_POLL:
		return unix.SYS_PPOLL
	case unix.SYS_EPOLL_WAIT:
		return unix.SYS_EPOLL_PWAIT
	case unix.SYS_PAUSE:
		return unix.SYS_RT_SIGSUSPEND
	}
	return number
}
