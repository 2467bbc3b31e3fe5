package proc

// This file reads the small files of /proc and /sys. os.ReadFile would
// register each with Go's poller and wake another thread, which is most of its
// cost, and every task's start reads dozens.

import (
	"errors"
	"os"
	"slices"
	"syscall"
)

// ReadKernelFile returns a file's content.
func ReadKernelFile(path string) (string, error) {
	fd, err := syscall.Open(path, syscall.O_RDONLY|syscall.O_CLOEXEC, 0)
	if err != nil {
		return "", &os.PathError{Op: "open", Path: path, Err: err}
	}
	defer func() { _ = syscall.Close(fd) }()
	for content := make([]byte, 0, 2048); ; content = slices.Grow(content, 512) {
		n, err := syscall.Read(fd, content[len(content):cap(content)])
		switch {
		case errors.Is(err, syscall.EINTR):
		case err != nil:
			return "", &os.PathError{Op: "read", Path: path, Err: err}
		case n == 0:
			return string(content), nil
		default:
			content = content[:len(content)+n]
		}
	}
}
