package failures

import (
	"fmt"
	"math/rand/v2"
	"os"

	"golang.org/x/sys/unix"
)

// maxNote is more than the longest note that wrapper/python sends.
const maxNote = 160 << 10

// Inbox is where the workload's Pythons send their notes. It is a datagram socket with an abstract name, so that a
// sender inherits no descriptor, needs no file or bind mount, and never has to wait.
type Inbox struct {
	// Name is the socket's, without the NUL that makes it abstract.
	Name string

	fd     int
	buffer []byte
}

// OpenInbox opens a socket that lasts as long as the process.
func OpenInbox() (*Inbox, error) {
	fd, err := unix.Socket(unix.AF_UNIX, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK, 0)
	if err != nil {
		return nil, os.NewSyscallError("socket", err)
	}
	inbox := &Inbox{Name: fmt.Sprintf("gpuwrap/failures/%016x", rand.Uint64()), fd: fd}
	// Anybody can send to an abstract name, so the kernel has to say who did.
	err = unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_PASSCRED, 1)
	if err == nil {
		err = unix.Bind(fd, &unix.SockaddrUnix{Name: "@" + inbox.Name})
	}
	if err != nil {
		_ = unix.Close(fd)
		return nil, os.NewSyscallError("bind", err)
	}
	return inbox, nil
}

// receive returns the next datagram, and reports false if there is none. sender is 0 for another user's.
func (i *Inbox) receive() (note string, sender int, isThere bool) {
	// Most runs get no note, and need no buffer.
	waiting := []unix.PollFd{{Fd: int32(i.fd), Events: unix.POLLIN}}
	if count, err := unix.Poll(waiting, 0); count == 0 && err == nil {
		return "", 0, false
	}
	if i.buffer == nil {
		i.buffer = make([]byte, maxNote)
	}
	// The credentials fill this, so the kernel drops any descriptor that was sent along.
	control := make([]byte, unix.CmsgSpace(unix.SizeofUcred))
	size, controlSize, _, _, err := unix.Recvmsg(i.fd, i.buffer, control, 0)
	if err != nil {
		return "", 0, false
	}
	messages, _ := unix.ParseSocketControlMessage(control[:controlSize])
	for _, message := range messages {
		credentials, err := unix.ParseUnixCredentials(&message)
		if err == nil && int(credentials.Uid) == os.Getuid() {
			sender = int(credentials.Pid)
		}
	}
	return string(i.buffer[:size]), sender, true
}
