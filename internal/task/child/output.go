package child

import (
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"syscall"
	"time"
)

// maxOutput is several times nsys's longest help text.
const maxOutput = 1 << 20

// ErrTimeout marks a helper that had to be killed.
var ErrTimeout = errors.New("no answer")

// ErrCancelled marks a helper that the job had no time left for.
var ErrCancelled = errors.New("the job was signalled while it started")

// Output runs a helper to its end and returns its stdout, together with its
// stderr if asked. A helper that outlasts the timeout is killed and not waited for.
func (f *Family) Output(helper Helper, withStderr bool, timeout time.Duration) ([]byte, error) {
	reader, writer, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer reader.Close()
	helper.Files = []*os.File{nil, writer, nil}
	if withStderr {
		helper.Files[2] = writer
	}
	process, err := f.Start(helper)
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
	case <-time.After(timeout):
		process.KillTree()
		return nil, fmt.Errorf("%w in %v", ErrTimeout, timeout.Round(time.Second))
	}
	// Something that it left behind may still hold the pipe.
	_ = reader.SetReadDeadline(time.Now().Add(200 * time.Millisecond))
	output := <-collected
	if process.Status != 0 {
		return output, errors.New(Describe(process.Status))
	}
	return output, nil
}

// CanPreload tries a library in LD_PRELOAD, and returns the loader's complaint.
func (f *Family) CanPreload(library string) error {
	env := []string{"LD_PRELOAD=" + library, "LD_BIND_NOW=1"}
	// A canary with nobody to talk to ends at once.
	output, err := f.Output(Helper{Path: "/proc/self/exe", Argv: []string{canaryName}, Env: env}, true, 5*time.Second)
	if complaint, _, _ := strings.Cut(string(output), "\n"); complaint != "" {
		return errors.New(strings.TrimSuffix(strings.TrimPrefix(complaint, "ERROR: ld.so: "), ": ignored."))
	}
	return err
}

// Describe words a wait status.
func Describe(status syscall.WaitStatus) string {
	if status.Signaled() {
		return status.Signal().String()
	}
	return fmt.Sprint("exit status ", status.ExitStatus())
}
