package child

import (
	"os"

	"golang.org/x/sys/unix"

	"github.com/gpuwrap/gpuwrap/internal/system/proc"
)

// SocketPair returns an end for the wrapper, which takes deadlines, and an end
// to hand to a helper.
func SocketPair() (ours, theirs *os.File, err error) {
	ends, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, nil, os.NewSyscallError("socketpair", err)
	}
	_ = unix.SetNonblock(ends[0], true) // cannot fail on a new socket
	return os.NewFile(uintptr(ends[0]), "helper socket"), os.NewFile(uintptr(ends[1]), "helper socket"), nil
}

// ReleaseInherited lets go of the pipes and sockets that the workload now
// holds, all but stderr, so that their peers see the workload close them.
func ReleaseInherited() {
	null, err := unix.Open(os.DevNull, unix.O_RDWR|unix.O_CLOEXEC, 0)
	if err != nil {
		return
	}
	defer func() { _ = unix.Close(null) }()
	for _, fd := range proc.Host.Descriptors(os.Getpid()) {
		if fd != unix.Stderr && isInherited(fd) && isPipeOrSocket(fd) {
			_ = unix.Dup3(null, fd, unix.O_CLOEXEC)
		}
	}
}

// isInherited relies on all that the wrapper opens itself being close-on-exec.
func isInherited(fd int) bool {
	flags, err := unix.FcntlInt(uintptr(fd), unix.F_GETFD, 0)
	return err == nil && flags&unix.FD_CLOEXEC == 0
}

func isPipeOrSocket(fd int) bool {
	var stat unix.Stat_t
	if unix.Fstat(fd, &stat) != nil {
		return false
	}
	kind := stat.Mode & unix.S_IFMT
	return kind == unix.S_IFIFO || kind == unix.S_IFSOCK
}

// isHeldOpen reports whether any process can still write to a pipe.
func isHeldOpen(reader *os.File) bool {
	raw, err := reader.SyscallConn()
	if err != nil {
		return true
	}
	polled := []unix.PollFd{{}}
	_ = raw.Control(func(fd uintptr) {
		polled[0].Fd = int32(fd)
		_, _ = unix.Poll(polled, 0)
	})
	return polled[0].Revents&unix.POLLHUP == 0
}
