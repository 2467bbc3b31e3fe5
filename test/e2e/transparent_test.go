package e2e

import (
	"fmt"
	"io"
	"os"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/stored/job"
	"github.com/gpuwrap/gpuwrap/internal/system/proc"
	. "github.com/gpuwrap/gpuwrap/test/expect"
	. "github.com/gpuwrap/gpuwrap/test/testbed"
)

func TestArgumentsAndStreamsAreUntouched(t *testing.T) {
	inBothModes(t, func(t *testing.T, u *user) {
		args := []string{"", "a b", "--help", "--", "--profile=off", "$HOME", "%p", "\n", "\xff"}
		const script = `printf '[%s]' "$@"; cat; echo oops >&2; exit 42`
		command := u.command("gpuwrap", append([]string{"--quiet", "--", "sh", "-c", script, "sh"}, args...)...)
		command.Stdin = strings.NewReader("in\x00put")
		p := Start(t, command).Exits(42)
		Equal(t, "stdout", p.Out.String(), "["+strings.Join(args, "][")+"]in\x00put")
		Equal(t, "stderr", p.Err.String(), "oops\n")
		u.leavesNothing()
	})
}

func TestInheritedStateIsUntouched(t *testing.T) {
	inBothModes(t, func(t *testing.T, u *user) {
		const setUp = "umask 027; ulimit -Sn 300; exec 3</dev/null 9>/dev/null 0<&-; " +
			"exec env --ignore-signal=TERM,USR1,PIPE,CHLD --block-signal=HUP,INT,URG "
		bare := u.shell(setUp + "inherited").Exits(0).Out.String()
		Contains(t, bare, "ignored 15", "blocked 1\n", "descriptor 9", "files 300")
		Equal(t, "state", u.shell(setUp+"gpuwrap -- inherited").Exits(0).Out.String(), bare)
	})
}

func TestEnvironmentIsUntouchedWhenNeitherTracingNorAdjusting(t *testing.T) {
	u := newUser(t).with("ODD=a\nb", "LD_BIND_NOW=1")
	bare := Start(t, u.command("env")).Exits(0).Out.String()
	Equal(t, "environment", u.gpuwrap("--no-adjust=all -- env").Exits(0).Out.String(), bare)
}

func TestTheWorkloadsTuningOfGoDoesNotReachTheWrapper(t *testing.T) {
	u := newUser(t).with("GOMAXPROCS=9999", "GOGC=off", "GOMEMLIMIT=plenty", "GODEBUG=inittrace=1", "GOTRACEBACK=crash")
	bare := Start(t, u.command("env")).Exits(0).Out.String()
	p := u.gpuwrap("--quiet --no-adjust=all -- env").Exits(0)
	Equal(t, "environment", p.Out.String(), bare)
	Equal(t, "stderr", p.Err.String(), "")

	const likeTorchrun = `python3 -c 'import subprocess, sys; subprocess.run([a for a in sys.argv[1:] if a != "--"])' `
	worker := u.with("LOCAL_RANK=0").shell(likeTorchrun + "gpuwrap -- printenv GOMEMLIMIT")
	Equal(t, "a worker's", worker.Exits(0).Out.String(), "plenty\n")
	Equal(t, "an unwrapped one's", u.with("LOCAL_RANK=0").shell("ulimit -n 20; gpuwrap -- printenv GOGC").Exits(0).Out.String(), "off\n")

	p = u.gpuwrap("-- probe say up idle go").Await("up")
	if own := proc.Host.Memory(p.Process.Pid).Anonymous; own >= 10<<20 {
		t.Errorf("the wrapper has %d KiB of its own", own>>10)
	}
	u.touch("go")
	p.Exits(0)
}

func TestTracingKeepsTheUsersVariables(t *testing.T) {
	u := newTracingUser(t).with("LD_PRELOAD=libm.so.6")
	env := u.gpuwrap("-- env").Exits(0).Out.String()
	Contains(t, env, "\nTMPDIR="+u.temp+"\n", "\nLD_PRELOAD=libm.so.6:", "\nPATH="+prefix+"/bin:/usr/bin:/bin\n")
}

func TestDeathBySignalIsPassedOn(t *testing.T) {
	inBothModes(t, func(t *testing.T, u *user) {
		for _, signal := range []syscall.Signal{syscall.SIGKILL, syscall.SIGSEGV, syscall.SIGPIPE} {
			p := u.gpuwrap(fmt.Sprint("-- probe raise ", int(signal))).Finish()
			Equal(t, "signal", p.Status.Signal(), signal)
			Equal(t, "exit code", *u.report().Tasks[0].ExitCode, 128+int(signal))
		}
		Equal(t, "signal after exit 137", u.gpuwrap("-- probe exit 137").Exits(137).Status.Signaled(), false)
	})
}

func TestEachSignalArrivesOnce(t *testing.T) {
	const realTimeSignal = 40
	signals := []syscall.Signal{
		syscall.SIGUSR1, syscall.SIGUSR2, syscall.SIGHUP, syscall.SIGINT, syscall.SIGQUIT,
		syscall.SIGURG, syscall.SIGWINCH, realTimeSignal, syscall.SIGTERM,
	}
	workload := strings.Fields(fmt.Sprintf("-- probe catch sleep 100 say up signals %d sleep 300 exit 5", len(signals)))
	inBothModes(t, func(t *testing.T, u *user) {
		for target, sign := range map[string]int{"wrapper": 1, "group": -1} {
			command := u.command("gpuwrap", workload...)
			command.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
			p := Start(t, command).Await("up\n")
			want := "up\n"
			for _, signal := range signals {
				_ = syscall.Kill(sign*p.Process.Pid, signal)
				want += fmt.Sprintf("sig%02d\n", signal)
				p.Await(want)
			}
			Equal(t, "signals sent to the "+target, p.Exits(5).Out.String(), want)
			if r := u.report(); len(r.Traces) > 0 {
				Equal(t, "trace", Verdicts(r), "complete")
			}
		}
	})
}

// Programs such as timeout(1) move into a process group of their own. Unwrapped, they would
// have led the job's group already, and so would still get the signals that are sent to it.
func TestGroupSignalFollowsAWorkloadThatLeftTheGroup(t *testing.T) {
	command := newUser(t).command("gpuwrap", "--", "setsid", "probe", "catch", "sleep", "100", "say", "up", "signals", "1", "sleep", "200")
	command.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	p := Start(t, command).Await("up\n")
	_ = syscall.Kill(-p.Process.Pid, syscall.SIGINT)
	Equal(t, "stdout", p.Exits(0).Out.String(), "up\nsig02\n")
}

func TestKillingTheWrapperKillsTheWorkload(t *testing.T) {
	u := newUser(t)
	p := u.gpuwrap("-- probe say up await never").Await("up")
	u.awaitRun("a record", func(*job.Run) bool { return true })
	Equal(t, "state", u.report().Tasks[0].State, "running")
	_ = p.Process.Kill()
	p.Finish()
	u.leavesNothing()
	task := u.report().Tasks[0]
	Equal(t, "state", task.State, "killed")
	Equal(t, "exit code", task.ExitCode, nil)
}

func TestTerminalAndJobControl(t *testing.T) {
	inBothModes(t, func(t *testing.T, u *user) {
		p, keyboard := StartOnTerminal(t, u.command("bash", "--norc", "-i"))
		// The quotes keep the echo of this line from passing for the workload's "up".
		fmt.Fprintln(keyboard, `gpuwrap -- inherited probe catch sleep 100 say "u"p signals 1 sleep 300 exit 6`)
		p.Await("up\r")
		fmt.Fprint(keyboard, "\x1a") // Ctrl-Z
		p.Await("Stopped")
		fmt.Fprintln(keyboard, `fg; exit $?`)
		p.Await("sig18")
		fmt.Fprint(keyboard, "\x03") // Ctrl-C
		screen := p.Await("sig02").Exits(6).Out.String()
		Contains(t, screen, "descriptor 0, terminal 1", "descriptor 1, terminal 1", "controlling terminal 1")
		Equal(t, "SIGINTs", strings.Count(screen, "sig02"), 1)
	})
}

func TestInteractiveShellRunsUntraced(t *testing.T) {
	u := newTracingUser(t)
	p, keyboard := StartOnTerminal(t, u.command("gpuwrap", "--", "bash", "--norc"))
	fmt.Fprintln(keyboard, `echo "[$LD_PRELOAD]"; exit 3`)
	p.Await("interactive shell; in it, run: gpuwrap -- COMMAND").Await("[]").Exits(3)
}

func TestPeersSeeTheWorkloadCloseItsPipes(t *testing.T) {
	u := newUser(t)
	reader, writer, _ := os.Pipe()
	command := u.command("gpuwrap", "--", "sh", "-c", "echo last; exec >&-; probe await go")
	command.Stdout = writer
	p := Start(t, command)
	_ = writer.Close()
	_ = reader.SetReadDeadline(time.Now().Add(time.Minute))
	all, err := io.ReadAll(reader)
	Must(t, err)
	Equal(t, "stdout", string(all), "last\n")
	u.touch("go")
	p.Exits(0)
}

func TestBrokenStderrDoesNotEndTheWrapper(t *testing.T) {
	reader, writer, _ := os.Pipe()
	_ = reader.Close()
	command := newUser(t).command("gpuwrap", "--profile=trace", "--nsys=/missing", "--", "probe", "sleep", "200", "exit", "9")
	command.Stderr = writer
	Start(t, command).Exits(9)
}

func TestCommandsAreFoundAsByAShell(t *testing.T) {
	u := newUser(t)
	WriteFile(t, u.path("plain"), "echo plain $1")
	WriteFile(t, u.path("orphan"), "#!/missing/interpreter\n")
	Contains(t, u.gpuwrap("-- no-such-command").Exits(127).Err.String(), "no-such-command: command not found")
	Contains(t, u.gpuwrap("-- ./missing").Exits(127).Err.String(), "no such file")
	Contains(t, u.gpuwrap("-- ./orphan").Exits(127).Err.String(), "interpreter")
	Contains(t, u.gpuwrap("-- ./plain").Exits(126).Err.String(), "permission denied")
	Contains(t, u.gpuwrap("-- /tmp").Exits(126).Err.String(), "is a directory")
	Equal(t, "records", len(u.archived("*")), 0)
	_ = os.Chmod(u.path("plain"), 0o755)
	Equal(t, "script with no #!", u.gpuwrap("-- ./plain x").Exits(0).Out.String(), "plain x\n")
	Equal(t, "a workload called ls", u.gpuwrap("-- ls plain").Exits(0).Out.String(), "plain\n")
}

func TestUsageCoversTheWholeTree(t *testing.T) {
	inBothModes(t, func(t *testing.T, u *user) {
		// An orphan burns the CPU, and two forks share one copy of the memory.
		u.gpuwrap("-- sh -c", "(probe burn 500 touch burnt &); probe hold 100 fork fork await burnt sleep 700").Exits(0)
		task := u.report().Tasks[0]
		if task.CPUNS < 500*time.Millisecond {
			t.Errorf("CPU time is %v, without the orphan's", task.CPUNS)
		}
		peak := *task.PeakMemoryBytes >> 20
		if peak < 100 || peak > 160 {
			t.Errorf("peak memory is %d MiB, want a little over 100", peak)
		}
	})
}

func TestResidentWrapperIsSmall(t *testing.T) {
	inBothModes(t, func(t *testing.T, u *user) {
		p := u.gpuwrap("-- probe tick 2000 say up await go").Await("up")
		peak, err := proc.Host.PeakMemory(p.Process.Pid)
		Must(t, err)
		// The rest is its program's file, which all tasks share. The page cache decides how much of that is mapped.
		own := proc.Host.Memory(p.Process.Pid).Anonymous
		if peak >= 40<<20 || own >= 10<<20 {
			t.Errorf("the wrapper has grown to %d KiB, of which %d KiB are its own", peak>>10, own>>10)
		}
		u.touch("go")
		p.Exits(0)
	})
}
