package proc

import (
	"errors"
	"os"
	"slices"
	"strconv"
	"syscall"
)

// ReadKernelFile returns the content of a file in /proc or /sys.
//
// It uses plain system calls because each task's start reads dozens of these small
// files. os.ReadFile would register each with Go's poller and wake another thread,
// which costs more than the reading.
func ReadKernelFile(path string) (string, error) {
	fd, err := syscall.Open(path, syscall.O_RDONLY|syscall.O_CLOEXEC, 0)
	if err != nil {
		return "", &os.PathError{Op: "open", Path: path, Err: err}
	}
	defer func() { _ = syscall.Close(fd) }()

	// The kernel does not tell such a file's size in advance.
	content := make([]byte, 0, 2048)
	for {
		count, err := syscall.Read(fd, content[len(content):cap(content)])
		if errors.Is(err, syscall.EINTR) {
			continue
		}
		if err != nil {
			return "", &os.PathError{Op: "read", Path: path, Err: err}
		}
		if count == 0 {
			return string(content), nil
		}
		content = slices.Grow(content[:len(content)+count], 512)
	}
}

// numbersIn lists the entries of a directory whose names are numbers.
func numbersIn(dir string) []int {
	file, err := os.Open(dir)
	if err != nil {
		return nil
	}
	defer file.Close()
	names, _ := file.Readdirnames(-1)
	return parseNumbers(names)
}

// parseNumbers skips the words that are not numbers.
func parseNumbers(words []string) []int {
	var numbers []int
	for _, word := range words {
		if number, err := strconv.Atoi(word); err == nil {
			numbers = append(numbers, number)
		}
	}
	return numbers
}
