// Package subprocess runs other programs, for all of gpuwrap but the wrapper. That
// one reaps every descendant itself, and so starts its children through package child.
//
// A program here may hang inside a driver or on a file system, where not even SIGKILL
// ends it. So nothing waits for one beyond its context.
package subprocess

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"runtime"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"
)

// ErrNoAnswer means that the program was given up on.
var ErrNoAnswer = errors.New("no answer")

const (
	// killWait is how long a killed program gets to end.
	killWait = 100 * time.Millisecond
	// outputWait is how long its output is read after it has ended, if something that it left behind holds the pipe open.
	outputWait = time.Second
)

// Command is a program, and how to run it.
type Command struct {
	Path string
	Args []string
	// Env is the whole environment. Nothing is inherited.
	Env []string
	// Dir is the working directory. It is the caller's if empty.
	Dir   string
	Stdin io.Reader
	// Stdout and Stderr get nothing once Run has returned. They may be the same writer.
	Stdout, Stderr io.Writer
	// User, if set, is whom root runs the program as.
	User *syscall.Credential
	// Foreground keeps it in the caller's process group, where the terminal's signals reach it.
	Foreground bool
	// Expendable has the kernel kill this program first, should memory run out.
	Expendable bool
	// Isolated is for a program that its User may take over. It gets none of the caller's terminal,
	// keyring or inherited descriptors. When the context ends it gets SIGTERM, and a moment to tidy up.
	Isolated bool
	// Files become its descriptors 3, 4 and so on.
	Files []*os.File
}

// Run waits for the program to end, or kills it when ctx ends. The program also
// dies with the caller, so that it cannot act after a killed hook.
func (c Command) Run(ctx context.Context) error {
	began := time.Now()
	var output gate
	defer output.close()
	command := c.prepare(ctx, &output)
	done := make(chan error, 1)
	go func() { done <- c.startAndWait(command) }()

	select {
	case err := <-done:
		if err == nil || ctx.Err() == nil {
			return err
		}
	case <-ctx.Done():
		select {
		case <-done:
		case <-time.After(c.timeToEnd()):
		}
	}
	return fmt.Errorf("%w in %v", ErrNoAnswer, time.Since(began).Round(time.Second/2))
}

// Output is Run that returns the program's stdout.
func (c Command) Output(ctx context.Context) ([]byte, error) {
	var stdout bytes.Buffer
	c.Stdout = &stdout
	err := c.Run(ctx)
	return stdout.Bytes(), err
}

// Answer is Output for a program whose failure a person is to read. The error has the program's last words,
// and an output of more than limit bytes is an error too.
func (c Command) Answer(ctx context.Context, limit int) (string, error) {
	stdout := Buffer{Limit: limit}
	stderr := Buffer{Limit: 1 << 16}
	c.Stdout = &stdout
	c.Stderr = &stderr
	err := c.Run(ctx)
	if err == nil && stdout.Overflowed {
		return "", fmt.Errorf("%s printed more than %d bytes", c.Path, limit)
	}
	if err == nil {
		return stdout.String(), nil
	}
	const mostQuoted = 300
	words := strings.Join(strings.Fields(cmp.Or(stderr.String(), stdout.String())), " ")
	if words == "" {
		return "", fmt.Errorf("%s: %w", c.Path, err)
	}
	return "", fmt.Errorf("%s: %w: %s", c.Path, err, words[max(len(words)-mostQuoted, 0):])
}

// Detach starts the program in a session of its own, with no input or output, and leaves it running.
func (c Command) Detach() error {
	command := exec.Command(c.Path, c.Args...)
	command.Env = append([]string{}, c.Env...)
	command.Dir = c.Dir
	command.SysProcAttr = &syscall.SysProcAttr{Setsid: true, Credential: c.User}
	if err := command.Start(); err != nil {
		return err
	}
	return command.Process.Release()
}

func (c Command) prepare(ctx context.Context, output *gate) *exec.Cmd {
	command := exec.CommandContext(ctx, c.Path, c.Args...)
	command.Env = append([]string{}, c.Env...) // a nil Env would inherit
	command.Dir = c.Dir
	command.Stdin = c.Stdin
	command.Stdout = output.guard(c.Stdout)
	command.Stderr = output.guard(c.Stderr)
	command.ExtraFiles = c.Files
	command.WaitDelay = outputWait
	command.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL, Setpgid: !c.Foreground, Credential: c.User}
	if !c.Foreground {
		command.Cancel = func() error { return syscall.Kill(-command.Process.Pid, syscall.SIGKILL) }
	}
	if c.Isolated {
		// A new session has no terminal. It is also a new group.
		command.SysProcAttr.Setpgid = false
		command.SysProcAttr.Setsid = true
		command.Cancel = func() error { return syscall.Kill(-command.Process.Pid, syscall.SIGTERM) }
	}
	return command
}

// timeToEnd is how long Run waits once the context has ended. Package exec sends SIGKILL after outputWait.
func (c Command) timeToEnd() time.Duration {
	if c.Isolated {
		return outputWait + killWait
	}
	return killWait
}

func (c Command) startAndWait(command *exec.Cmd) error {
	// The parent-death signal comes when the thread that started the program ends.
	runtime.LockOSThread()
	if c.Isolated {
		// The thread stays locked, so that it ends with this goroutine, and its new keyring with it.
		if err := withholdInherited(); err != nil {
			return err
		}
	} else {
		defer runtime.UnlockOSThread()
	}
	if err := command.Start(); err != nil {
		return err
	}
	if c.Expendable {
		_ = os.WriteFile("/proc/"+strconv.Itoa(command.Process.Pid)+"/oom_score_adj", []byte("1000"), 0)
	}
	err := command.Wait()
	// The program succeeded, and something that it left behind holds its output open.
	if errors.Is(err, exec.ErrWaitDelay) {
		return nil
	}
	return err
}

// gate keeps a program that was given up on from writing to its caller's buffers.
type gate struct {
	mu     sync.Mutex
	closed bool
}

func (g *gate) close() {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.closed = true
}

func (g *gate) guard(writer io.Writer) io.Writer {
	// A file is handed to the program as it is.
	_, isFile := writer.(*os.File)
	if writer == nil || isFile {
		return writer
	}
	return gatedWriter{g, writer}
}

type gatedWriter struct {
	gate   *gate
	writer io.Writer
}

func (w gatedWriter) Write(data []byte) (int, error) {
	w.gate.mu.Lock()
	defer w.gate.mu.Unlock()
	if w.gate.closed {
		return 0, io.ErrClosedPipe
	}
	return w.writer.Write(data)
}
