package cpython

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"strings"
	"syscall"

	"github.com/gpuwrap/gpuwrap/internal/system/proc"
)

const procFS = proc.FS("/proc")

var errNoSymbols = errors.New("this Python is linked without dynamic symbols, so its interpreter cannot be found")

func unsupported(what string) error {
	return fmt.Errorf("%s is not supported, only releases of CPython 3.%d to 3.%d", what, oldestMinor, newestMinor)
}

func unusualBuild(version string) error {
	return fmt.Errorf("this Python %s was built with options that change its layout in memory, such as --with-trace-refs", version)
}

// explainAttach keeps quiet about a process that could not be looked into, such as ssh-agent, unless it goes by a Python's name.
func explainAttach(pid int, err error) error {
	var fromKernel syscall.Errno
	isUnseen := errors.Is(err, errNoSymbols) || errors.As(err, &fromKernel)
	if isUnseen && !isNamedLikePython(pid) {
		return ErrNotPython
	}
	return explain(err)
}

func isNamedLikePython(pid int) bool {
	// The link cannot be read for a process that is not dumpable, which leaves its first argument.
	name, err := os.Readlink(fmt.Sprintf("/proc/%d/exe", pid))
	if arguments := procFS.Arguments(pid); err != nil && len(arguments) > 0 {
		name = arguments[0]
	}
	return strings.HasPrefix(path.Base(name), "python") || strings.HasPrefix(name, "ray::")
}

// explain puts a refusal by the kernel in a user's words.
func explain(err error) error {
	switch {
	case errors.Is(err, syscall.ESRCH), errors.Is(err, fs.ErrNotExist):
		return ErrNotPython
	case errors.Is(err, fs.ErrPermission), errors.Is(err, syscall.ENOSYS):
		scope, _ := proc.ReadKernelFile("/proc/sys/kernel/yama/ptrace_scope") // Most kernels without Yama have no such file.
		return refusal(canReadOwnMemory(), strings.TrimSpace(scope))
	}
	return err
}

// canReadOwnMemory tells a ban on the system call from a ban on one process. An empty address gets past only the first.
func canReadOwnMemory() bool {
	_, err := processMemory(os.Getpid()).read(make([]byte, 1), []span{spanAt(0, 1)})
	return err == nil
}

func refusal(hasSystemCall bool, yamaScope string) error {
	switch {
	case !hasSystemCall:
		return errors.New("the system call process_vm_readv is blocked here, by a seccomp filter or the kernel's configuration")
	case yamaScope == "2" || yamaScope == "3":
		return fmt.Errorf("the kernel lets no process read another's memory (kernel.yama.ptrace_scope is %s, and 1 would do)", yamaScope)
	}
	return errors.New("the kernel forbids reading the process's memory: it is another user's, not dumpable, or guarded by a security module")
}
