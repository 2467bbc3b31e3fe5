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
		// Whatever the wrapper opened itself is close-on-exec.
		flags, err := unix.FcntlInt(uintptr(fd), unix.F_GETFD, 0)
		var stat unix.Stat_t
		if fd == unix.Stderr || err != nil || flags&unix.FD_CLOEXEC != 0 || unix.Fstat(fd, &stat) != nil {
			continue
		}
		if kind := stat.Mode & unix.S_IFMT; kind == unix.S_IFIFO || kind == unix.S_IFSOCK {
			_ = unix.Dup3(null, fd, unix.O_CLOEXEC)
		}
	}
}
