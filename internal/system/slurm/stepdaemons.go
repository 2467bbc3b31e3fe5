package slurm

import (
	"golang.org/x/sys/unix"
)

// Sockets lists the sockets of a job's steps, living or left behind.
func (s Steps) Sockets(jobID string) []string { return s.sockets[jobID] }

// DaemonAt returns the id of the slurmstepd that listens on a step's socket, or 0. It never waits.
func DaemonAt(socket string) int {
	fd, err := unix.Socket(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return 0
	}
	defer unix.Close(fd)
	if unix.Connect(fd, &unix.SockaddrUnix{Name: socket}) != nil {
		return 0
	}
	listener, err := unix.GetsockoptUcred(fd, unix.SOL_SOCKET, unix.SO_PEERCRED)
	if err != nil {
		return 0
	}
	return int(listener.Pid)
}
