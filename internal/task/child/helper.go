package child

// #include "child.h"
import "C"

import (
	"errors"
	"fmt"
	"io"
	"os"
	"runtime"
	"syscall"
	"time"
)

const (
	// execTimeout allows for a cold network file system, but not for a dead one.
	execTimeout = time.Minute
	// maxOutput is several times nsys's longest help text.
	maxOutput = 1 << 20
	// lateOutputTime is how long a process that a helper left behind may hold its output open.
	lateOutputTime = 200 * time.Millisecond
)

// ErrTimeout marks a helper that had to be killed.
var ErrTimeout = errors.New("no answer")

// ErrCancelled marks a helper that was killed because its Cancel was closed.
var ErrCancelled = errors.New("the job was signalled while it started")

// Helper is a program that serves the wrapper. It runs in a session of its own
// with signals blocked, and inherits no descriptor of the job's.
type Helper struct {
	Path string
	Argv []string
	Env  []string
	// Files become descriptors 0 to 3; nil stands for /dev/null.
	Files []*os.File
	// Expendable makes the OOM killer take it before the workload.
	Expendable bool
	// Service makes it count as workload and die with the wrapper. It takes
	// signals, but ignores SIGUSR1 and SIGUSR2, which are meant for the workload.
	Service bool
	// Cancel, once closed, makes Start or Output give up and kill the helper.
	Cancel <-chan struct{}
	// group is a process group to join, in place of a new session.
	group int
}

// Start runs a helper, and returns once its program has been loaded.
func (f *Family) Start(helper Helper) (*Process, error) {
	return f.startWithin(helper, execTimeout)
}

func (f *Family) startWithin(helper Helper, timeout time.Duration) (*Process, error) {
	null, err := os.OpenFile(os.DevNull, os.O_RDWR, 0)
	if err != nil {
		return nil, err
	}
	defer null.Close()
	defer runtime.KeepAlive(helper.Files)

	s := f.newSpawning(helper.spec(null))
	loaded := make(chan error, 1)
	go func() { loaded <- s.run(helper.Path, helper.Argv, helper.Env) }()
	select {
	case err := <-loaded:
		if err != nil {
			return nil, err
		}
		return s.process, nil
	case <-helper.Cancel:
		err = ErrCancelled
	case <-time.After(timeout):
		err = noAnswerIn(timeout)
	}
	// Once it has an id, the child also has its own copies of the files.
	s.awaitID()
	s.process.Signal(syscall.SIGKILL)
	return nil, err
}

func (h Helper) spec(null *os.File) C.struct_gw_spawn {
	fileCount := max(len(h.Files), 3)
	spec := C.struct_gw_spawn{file_count: C.int(fileCount), group: C.int(h.group)}
	for i := range fileCount {
		file := null
		if i < len(h.Files) && h.Files[i] != nil {
			file = h.Files[i]
		}
		spec.files[i] = C.int(file.Fd())
	}
	if h.Expendable {
		spec.expendable = 1
	}
	if h.Service {
		spec.service = 1
	}
	return spec
}

// Output runs a helper to its end and returns its stdout, together with its
// stderr if asked. A helper that outlasts the timeout is killed and not waited for.
func (f *Family) Output(helper Helper, withStderr bool, timeout time.Duration) ([]byte, error) {
	expired := time.After(timeout)
	reader, writer, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer reader.Close()
	helper.Files = []*os.File{nil, writer, nil}
	if withStderr {
		helper.Files[2] = writer
	}
	process, err := f.startWithin(helper, timeout)
	_ = writer.Close()
	if err != nil {
		return nil, err
	}
	collected := make(chan []byte, 1)
	go func() {
		output, _ := io.ReadAll(io.LimitReader(reader, maxOutput))
		_, _ = io.Copy(io.Discard, reader)
		collected <- output
	}()
	select {
	case <-process.Done:
	case <-helper.Cancel:
		process.KillTree()
		return nil, ErrCancelled
	case <-expired:
		process.KillTree()
		// What it printed may say why it hung.
		_ = reader.SetReadDeadline(time.Now().Add(lateOutputTime))
		return <-collected, noAnswerIn(timeout)
	}
	if isHeldOpen(reader) {
		_ = reader.SetReadDeadline(time.Now().Add(lateOutputTime))
	}
	output := <-collected
	if process.Status != 0 {
		return output, errors.New(Describe(process.Status))
	}
	return output, nil
}

func noAnswerIn(timeout time.Duration) error {
	return fmt.Errorf("%w in %v", ErrTimeout, timeout.Round(time.Second))
}
