package child

import (
	"encoding/binary"
	"io"
	"os"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/gpuwrap/gpuwrap/internal/system/proc"
	. "github.com/gpuwrap/gpuwrap/test/expect"
)

// asWrapper makes the test program a minimal wrapper around the script in this variable.
const asWrapper = "CHILD_TEST_WORKLOAD"

func TestMain(m *testing.M) {
	script := os.Getenv(asWrapper)
	if script == "" {
		os.Exit(m.Run())
	}
	relay, err := family.CatchSignals()
	if err != nil {
		panic(err)
	}
	workload, err := family.StartWorkload("/bin/sh", []string{"sh", "-c", script}, shellEnv)
	if err != nil {
		panic(err)
	}
	ReleaseInherited()
	relay.Forward(workload)
	ExitAs(workload.Status)
}

func TestAWrapperEndsAsItsWorkloadDoes(t *testing.T) {
	for name, c := range map[string]struct{ script, want string }{
		"by an exit":                        {"exit 3", "exit status 3"},
		"by a signal":                       {"kill -KILL $$", "killed"},
		"by a signal that it has forwarded": {"kill -TERM $PPID; exec sleep 600", "terminated"},
	} {
		t.Run(name, func(t *testing.T) {
			wrapper := startWrapper(t, c.script, nil)
			<-wrapper.Done
			Equal(t, "the wrapper's end", Describe(wrapper.Status), c.want)
		})
	}
}

func startWrapper(t *testing.T, script string, stdout *os.File) *Process {
	t.Helper()
	killWorkloadAfter(t)
	env := []string{asWrapper + "=" + script, "GORACE=atexit_sleep_ms=0"}
	// As a service, it starts with no signal blocked.
	return startHelper(t, Helper{Path: "/proc/self/exe", Argv: []string{"wrapper"}, Env: env, Files: []*os.File{nil, stdout}, Service: true})
}

func TestAWrapperKeepsNoPipeOfItsWorkloadsOpen(t *testing.T) {
	reader, writer, err := os.Pipe()
	Must(t, err)
	defer reader.Close()
	wrapper := startWrapper(t, "echo last; exec sleep 600 >&-", writer)
	Must(t, writer.Close())
	output, err := io.ReadAll(reader)
	Must(t, err)
	Equal(t, "output", string(output), "last\n")
	Equal(t, "the wrapper has ended", wrapper.Ended(), false)
}

// newTestRelay returns a relay, and a function that makes it catch a signal.
func newTestRelay(t *testing.T) (*Relay, func(syscall.Signal)) {
	reader, writer := io.Pipe()
	t.Cleanup(func() { _ = writer.Close() })
	return family.newRelay(reader), func(signal syscall.Signal) {
		Must(t, binary.Write(writer, binary.NativeEndian, [2]int32{int32(signal), 0}))
	}
}

func isClosed(channel <-chan struct{}) bool {
	select {
	case <-channel:
		return true
	default:
		return false
	}
}

func TestWhichSignalsAskTheWrapperToEnd(t *testing.T) {
	for signal, want := range map[syscall.Signal]struct{ interrupted, terminated bool }{
		syscall.SIGTERM: {true, true},
		syscall.SIGINT:  {true, false},
		syscall.SIGHUP:  {true, false},
		syscall.SIGQUIT: {true, false},
		syscall.SIGUSR1: {false, false},
	} {
		t.Run(unix.SignalName(signal), func(t *testing.T) {
			relay, catch := newTestRelay(t)
			catch(signal)
			Equal(t, "queued", (<-relay.queue).signal, signal)
			Equal(t, "interrupted", isClosed(relay.Interrupted), want.interrupted)
			Equal(t, "terminated", isClosed(relay.Terminated), want.terminated)
		})
	}
}

func TestNextInterruptIgnoresEarlierSignals(t *testing.T) {
	relay, catch := newTestRelay(t)
	catch(syscall.SIGINT)
	<-relay.queue
	next := relay.NextInterrupt()
	Equal(t, "closed before a further signal", isClosed(next), false)
	catch(syscall.SIGINT)
	<-relay.queue
	Equal(t, "closed after it", isClosed(next), true)
}

func TestTheCanaryTellsWhetherTheWorkloadHasASignal(t *testing.T) {
	workload := startWorkload(t, "exec sleep 600")
	relay, _ := newTestRelay(t)
	defer relay.dropCanary()
	signal := caught{signal: syscall.SIGUSR1, at: time.Now()}
	Equal(t, "reached, with no canary to ask", relay.reachedWorkload(signal, workload), false)

	// A canary that is starved of CPU is dropped, so on a loaded machine each case may need a second try.
	ask := func(signal caught, signalCanary bool) (reached bool) {
		Eventually(t, "the canary's answer", func() bool {
			relay.placeCanary(workload)
			for _, stat := range proc.Host.Descendants(os.Getpid(), nil) {
				if signalCanary && stat.PID != workload.PID {
					_ = syscall.Kill(stat.PID, signal.signal)
				}
			}
			signal.at = time.Now()
			reached = relay.reachedWorkload(signal, workload)
			return relay.canary != nil
		})
		return reached
	}
	Equal(t, "reached, when sent to the wrapper alone", ask(signal, false), false)
	Equal(t, "reached, when sent by a terminal to another group", ask(caught{signal: syscall.SIGINT, fromTerminal: true}, false), false)
	Equal(t, "reached, when sent to every process", ask(signal, true), true)
}

func TestSignalsAreForwardedThoughTheCanaryCannotStart(t *testing.T) {
	workload := startWorkload(t, "exec sleep 600")
	program := newHungProgram(t)
	relay, catch := newTestRelay(t)
	relay.canaryProgram = program.helper()
	forwarding := make(chan struct{})
	go func() {
		defer close(forwarding)
		relay.Forward(workload)
	}()
	program.awaitExec(t)
	catch(syscall.SIGTERM)
	<-forwarding
	Equal(t, "the workload's end", workload.Status.Signal(), syscall.SIGTERM)
	// A lease that has run out can no longer be released.
	program.release(t)
}
