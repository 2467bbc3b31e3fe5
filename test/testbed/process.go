package testbed

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"os/exec"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/creack/pty"

	"github.com/gpuwrap/gpuwrap/internal/analysis/report"
	"github.com/gpuwrap/gpuwrap/test/expect"
)

// Output collects what a running process prints.
type Output struct {
	mu     sync.Mutex
	buffer bytes.Buffer
}

func (o *Output) Write(data []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.buffer.Write(data)
}

func (o *Output) String() string {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.buffer.String()
}

// Process is a command under test.
type Process struct {
	*exec.Cmd
	Out, Err Output
	// Status is valid after Finish.
	Status syscall.WaitStatus
	// Timeout is how long Finish waits.
	Timeout time.Duration

	t    testing.TB
	done chan struct{}
}

// Start runs a command, and kills it at the end of the test if need be.
func Start(t testing.TB, command *exec.Cmd) *Process {
	t.Helper()
	p := &Process{Cmd: command, Timeout: 2 * time.Minute, t: t, done: make(chan struct{})}
	if command.Stdout == nil {
		command.Stdout = &p.Out
	}
	if command.Stderr == nil {
		command.Stderr = &p.Err
	}
	command.WaitDelay = time.Second
	if err := command.Start(); err != nil {
		t.Fatal(err)
	}
	go func() {
		_ = command.Wait()
		p.Status = command.ProcessState.Sys().(syscall.WaitStatus)
		close(p.done)
	}()
	t.Cleanup(func() {
		_ = command.Process.Kill()
		<-p.done
		if t.Failed() && !strings.Contains(command.String(), "--json") {
			t.Logf("%s\nstdout: %.1500s\nstderr: %.1500s", command, &p.Out, &p.Err)
		}
	})
	return p
}

// StartOnTerminal runs a command on a terminal of its own. The screen goes to Out.
func StartOnTerminal(t testing.TB, command *exec.Cmd) (p *Process, keyboard io.Writer) {
	t.Helper()
	master, terminal, err := pty.Open()
	if err != nil {
		t.Fatal(err)
	}
	defer terminal.Close()
	t.Cleanup(func() { _ = master.Close() })
	command.Stdin = terminal
	command.Stdout = terminal
	command.Stderr = terminal
	command.SysProcAttr = &syscall.SysProcAttr{Setsid: true, Setctty: true}
	p = Start(t, command)
	go func() { _, _ = io.Copy(&p.Out, master) }()
	return p, master
}

// Await waits until the process has printed text on stdout.
func (p *Process) Await(text string) *Process {
	p.t.Helper()
	expect.Eventually(p.t, fmt.Sprintf("%q on stdout", text), func() bool {
		select {
		case <-p.done:
			if !strings.Contains(p.Out.String(), text) {
				p.t.Fatalf("it ended without printing %q", text)
			}
		default:
		}
		return strings.Contains(p.Out.String(), text)
	})
	return p
}

// Finish waits for the process to end.
func (p *Process) Finish() *Process {
	p.t.Helper()
	select {
	case <-p.done:
	case <-time.After(p.Timeout):
		p.t.Fatal("it did not end")
	}
	return p
}

// Exits waits for the process to end with this exit status.
func (p *Process) Exits(code int) *Process {
	p.t.Helper()
	p.Finish()
	if p.Status.ExitStatus() != code {
		p.t.Fatalf("it ended with %v, want exit status %d; stderr: %s", p.ProcessState, code, &p.Err)
	}
	return p
}

// Report waits for "gpuwrap report --json" to succeed, and decodes its output.
func (p *Process) Report() *report.Report {
	p.t.Helper()
	var decoded report.Report
	if err := json.Unmarshal([]byte(p.Exits(0).Out.String()), &decoded); err != nil {
		p.t.Fatal(err)
	}
	return &decoded
}

// Verdicts lists a report's traces as "state" or "state:cause", with spaces between.
func Verdicts(r *report.Report) string {
	var verdicts []string
	for _, trace := range r.Traces {
		verdict := string(trace.State)
		if trace.Cause != nil {
			verdict += ":" + string(*trace.Cause)
		}
		verdicts = append(verdicts, verdict)
	}
	return strings.Join(verdicts, " ")
}

// Findings lists a report's findings by id, with spaces between.
func Findings(r *report.Report) string {
	var ids []string
	for _, finding := range r.Findings {
		ids = append(ids, finding.ID)
	}
	return strings.Join(ids, " ")
}
