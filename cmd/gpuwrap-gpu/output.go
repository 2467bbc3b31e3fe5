package main

import (
	"encoding/json"
	"errors"
	"os"

	"golang.org/x/sys/unix"
)

// output prints the helper's answers, one to a line.
type output struct{ file *os.File }

// takeStdout keeps stdout for the answers. What a library prints there goes to stderr instead.
func takeStdout() (output, error) {
	own, err := unix.FcntlInt(os.Stdout.Fd(), unix.F_DUPFD_CLOEXEC, 3)
	if err != nil {
		return output{}, os.NewSyscallError("fcntl", err)
	}
	if err := unix.Dup3(unix.Stderr, unix.Stdout, 0); err != nil {
		return output{}, os.NewSyscallError("dup3", err)
	}
	go exitWithReader(own)
	return output{os.NewFile(uintptr(own), "stdout")}, nil
}

// exitWithReader ends a helper that is still waiting for the driver when its parent has gone.
func exitWithReader(fd int) {
	for {
		// A pipe's lack of a reader is reported without being asked for.
		_, err := unix.Poll([]unix.PollFd{{Fd: int32(fd)}}, -1)
		if err == nil {
			os.Exit(0)
		}
		if !errors.Is(err, unix.EINTR) {
			return
		}
	}
}

func (o output) print(answer any) error { return json.NewEncoder(o.file).Encode(answer) }
