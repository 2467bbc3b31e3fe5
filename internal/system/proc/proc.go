// Package proc reads processes from /proc. Its ReadKernelFile also serves the
// other readers of /proc and /sys.
package proc

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
)

// FS is where a proc file system is mounted.
type FS string

// Host is the machine's own.
const Host FS = "/proc"

func (fs FS) path(pid int, name string) string {
	return filepath.Join(string(fs), strconv.Itoa(pid), name)
}

// All lists every process.
func (fs FS) All() []int { return numbersIn(string(fs)) }

// Threads lists a process's threads.
func (fs FS) Threads(pid int) []int { return numbersIn(fs.path(pid, "task")) }

// Descriptors lists a process's open file descriptors.
func (fs FS) Descriptors(pid int) []int { return numbersIn(fs.path(pid, "fd")) }

// Name is a process's command name, or "" once it has gone.
func (fs FS) Name(pid int) string {
	name, _ := ReadKernelFile(fs.path(pid, "comm"))
	return strings.TrimSuffix(name, "\n")
}

// Arguments is a process's command line.
func (fs FS) Arguments(pid int) []string {
	line, _ := ReadKernelFile(fs.path(pid, "cmdline"))
	return strings.Split(strings.TrimSuffix(line, "\x00"), "\x00")
}

// Environ returns the environment that a process was started with.
func (fs FS) Environ(pid int) ([]string, error) {
	content, err := ReadKernelFile(fs.path(pid, "environ"))
	return strings.FieldsFunc(content, func(r rune) bool { return r == 0 }), err
}

// Namespace names one of a process's namespaces, as in "pid:[4026531836]".
func (fs FS) Namespace(pid int, kind string) string {
	name, _ := os.Readlink(fs.path(pid, "ns/"+kind))
	return name
}

// Sees reports whether path exists in the file tree of a process, which may be in a container.
func (fs FS) Sees(pid int, path string) bool {
	_, err := os.Stat(fs.path(pid, "root") + path)
	return err == nil
}

// PeakMemory is the largest resident size of the process since its last exec.
func (fs FS) PeakMemory(pid int) (int64, error) {
	return readKiBField(fs.path(pid, "status"), "VmHWM")
}

// readKiBField returns the bytes in a line such as "VmHWM:   1024 kB".
func readKiBField(path, name string) (int64, error) {
	content, err := ReadKernelFile(path)
	if err != nil {
		return 0, err
	}
	_, rest, _ := strings.Cut(content, "\n"+name+":")
	value, _, _ := strings.Cut(rest, "kB")
	kib, err := strconv.ParseInt(strings.TrimSpace(value), 10, 64)
	if err != nil {
		return 0, fmt.Errorf("%s has no %s", path, name)
	}
	return kib << 10, nil
}
