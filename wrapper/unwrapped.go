package wrapper

import (
	"errors"
	"fmt"
	"os"
	"syscall"

	"github.com/gpuwrap/gpuwrap/internal/task/child"
)

// runUnwrapped ends a run that could not be prepared. Unless the fault is the
// user's, the command runs as it is, and nothing is set or recorded.
func (w *wrapping) runUnwrapped(cause error) (syscall.WaitStatus, error) {
	if wrong, is := errors.AsType[wrongSetting](cause); is {
		return 0, wrong.error
	}
	if missing, is := errors.AsType[missingCommand](cause); is {
		return w.cannotRun(missing.error), nil
	}
	if !errors.Is(cause, errSwitchedOff) {
		if w.indispensable.Load() {
			return 0, fmt.Errorf("--ray and --torch-distributed cannot work: %w", cause)
		}
		Warn("running unwrapped: %v", cause)
	}
	plain, err := w.findWorkload()
	if err != nil {
		return w.cannotRun(err), nil
	}
	if w.relay == nil {
		// Signals could not be caught, so they cannot be forwarded either.
		return w.cannotRun(syscall.Exec(plain.path, plain.argv, os.Environ())), nil
	}
	// The command runs as a child, since an exec would wait for a thread that hangs in the kernel.
	w.family.Begin()
	workload, err := w.launch(plain, os.Environ())
	if err != nil {
		return w.cannotRun(err), nil
	}
	child.ReleaseInherited()
	<-workload.Done
	return workload.Status, nil
}
