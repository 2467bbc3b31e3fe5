// Package tool runs programs that may hang inside a driver, where not even
// SIGKILL ends them.
package tool

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"runtime"
	"syscall"
	"time"
)

// ErrNoAnswer means that the program was given up on.
var ErrNoAnswer = errors.New("no answer")

// Output returns a program's stdout, and does not wait beyond ctx for it. The
// program dies with the caller, so that it cannot act after a killed hook.
func Output(ctx context.Context, path string, args, env []string) ([]byte, error) {
	began := time.Now()
	command := exec.CommandContext(ctx, path, args...)
	command.Env, command.Dir, command.WaitDelay = append([]string{}, env...), "/", 100*time.Millisecond
	command.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL, Setpgid: true}
	command.Cancel = func() error { return syscall.Kill(-command.Process.Pid, syscall.SIGKILL) }
	var output []byte
	done := make(chan error, 1)
	go func() {
		// The signal comes when the thread that started the program ends.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		var err error
		output, err = command.Output()
		done <- err
	}()
	select {
	case err := <-done:
		if errors.Is(err, exec.ErrWaitDelay) {
			err = nil
		}
		if err == nil || ctx.Err() == nil {
			return output, err
		}
	case <-ctx.Done():
		select {
		case <-done:
		case <-time.After(100 * time.Millisecond):
		}
	}
	return nil, fmt.Errorf("%w in %v", ErrNoAnswer, time.Since(began).Round(time.Second/2))
}
