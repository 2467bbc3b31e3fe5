package nsys

import (
	"flag"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/base/environ"
	"github.com/gpuwrap/gpuwrap/internal/system/proc"
	"github.com/gpuwrap/gpuwrap/internal/task/child"
	. "github.com/gpuwrap/gpuwrap/test/expect"
)

// The options that matter here, in the form of nsys's help texts.
const (
	startHelp = `
	-c, --capture-range=
	--capture-range-end=
	--gpu-metrics-devices=
	--gpu-metrics-frequency=
	-o, --output=
	-s, --sample=
`
	profileHelp = startHelp + `
	--kill=
	-p, --nvtx-capture=
	--session-new=
	-Y, --start-later=
	-t, --trace=
	--trace-fork-before-exec=
	--wait=
`
)

// fakeNsys does what nsys 2025.3 was seen to do. Its agent detaches itself, and ends with the
// application. A stream lies in TMPDIR while a window is open, and "stop" leaves a whole one
// at the output. After --start-later, the first window goes to the output of "profile".
const fakeNsys = `#!/bin/sh
command=$1
if [ "$2" = --help ]; then exec cat "$0.$command-help"; fi
echo "$@" >"$0.$command-args"
for word; do
	case $word in
	--output=*) [ -e "$TMPDIR/output" ] || echo "${word#*=}" | sed s/%%/%/g >"$TMPDIR/output" ;;
	--start-later=*|--capture-range=*) waits=yes ;;
	--gpu-metrics-devices=*) if [ -n "$COUNTERS_HELD" ]; then echo "Already under profiling."; exit 1; fi ;;
	esac
done
if [ "$command" = stop ]; then
	[ -e "$TMPDIR/open.qdstrm" ] && printf 'U3w[END] events U3w[END]' >"$(cat "$TMPDIR/output").qdstrm"
	exec rm -f "$TMPDIR/open.qdstrm" "$TMPDIR/output"
fi
[ -n "$waits" ] || : >"$TMPDIR/open.qdstrm"
[ "$command" = start ] && exit
echo "$NSYS_CONFIG_DIRECTIVES"
mkfifo "$TMPDIR/agent"
(cat "$TMPDIR/agent" 3>&- &)
exec 4>"$TMPDIR/agent"
export CUDA_INJECTION64_PATH=/n/tool.so NVTX_INJECTION64_PATH=/n/tool.so QUADD_INJECTION_PROXY=NVTX PATH="/launcher:$PATH"
shift $(($# - 2))
"$@"
exit
`

// inOwnProcess runs a test in a new process. A Family reaps every child of its
// process, which would take the children of the package's other tests from them.
func inOwnProcess(t *testing.T, test func(*child.Family)) {
	const variable = "GPUWRAP_TEST_OWN_PROCESS"
	if os.Getenv(variable) != "" {
		test(child.NewFamily())
		return
	}
	args := []string{"-test.v", "-test.timeout=5m", "-test.run=^" + t.Name() + "$"}
	if coverage := flag.Lookup("test.gocoverdir").Value.String(); coverage != "" {
		args = append(args, "-test.gocoverdir="+coverage)
	}
	self, err := os.Executable()
	Must(t, err)
	command := exec.Command(self, args...)
	command.Env = append(os.Environ(), variable+"=1", "GORACE=atexit_sleep_ms=0")
	output, err := command.CombinedOutput()
	if err != nil {
		t.Fatalf("%v:\n%s", err, output)
	}
	Contains(t, string(output), "--- PASS: "+t.Name())
}

// withFakeNsys completes options with a directory and a program.
func withFakeNsys(t *testing.T, options Options) Options {
	dir := Tree(t, map[string]string{"nsys": fakeNsys, "nsys.profile-help": profileHelp, "nsys.start-help": startHelp})
	options.Nsys = filepath.Join(dir, "nsys")
	options.Output = filepath.Join(dir, "100%-window")
	options.Dir = t.TempDir()
	options.Env = options.Env.With("PATH=/usr/bin:/bin")
	return options
}

func startFakeNsys(t *testing.T, family *child.Family, options Options) *Session {
	session, err := Start(family, withFakeNsys(t, options), nil)
	Must(t, err)
	t.Cleanup(session.Kill)
	return session
}

// lastArguments returns those of the latest call of a subcommand.
func lastArguments(t *testing.T, session *Session, subcommand string) string {
	return Content(t, session.options.Nsys+"."+subcommand+"-args")
}

func saveWindow(t *testing.T, session *Session) {
	t.Helper()
	_, err := session.Save(time.Minute)
	Must(t, err)
}

func TestASessionHandsOverItsEnvironment(t *testing.T) {
	inOwnProcess(t, func(family *child.Family) {
		session := startFakeNsys(t, family, Options{FollowForks: true, StorageLimit: 5000, Env: environ.List{directivesVar + "=A=1"}})
		Contains(t, lastArguments(t, session, "profile"), "--kill=none", "--wait=primary", "--trace=cuda,nvtx", "--trace-fork-before-exec=true")
		Equal(t, "the directives of nsys itself", session.Log(), "A=1;AutoImport=false\n")
		Equal(t, "CUDA's library", CUDALibrary(session.Injected), "/n/tool.so")
		Equal(t, "the cap on a file", session.Injected.Get("NSYS_INJECTION_STORAGE_SIZE_LIMIT"), "5000")
		Equal(t, "a launcher's PATH", session.Injected.Get("PATH"), "")
		Equal(t, "nsys's TMPDIR", session.Injected.Get("TMPDIR"), "")
		Equal(t, "the agent", proc.Host.Name(session.Agent().PID), "cat")
		workload, _ := family.Workload()
		Equal(t, "processes that count as workload", len(workload), 0)

		Equal(t, "alive at first", session.Alive(), true)
		session.End()
		Eventually(t, "the agent to end", session.Agent().Ended)
	})
}

func TestEachWindowIsSavedUnderItsName(t *testing.T) {
	inOwnProcess(t, func(family *child.Family) {
		session := startFakeNsys(t, family, Options{Counters: true})
		first := session.options.Output
		Equal(t, "collecting at first", session.Collecting(), true)
		Equal(t, "the file before the save", session.Saved(first), "")
		saveWindow(t, session)
		Equal(t, "still saving", session.Saving(), false)
		Equal(t, "the first file", session.Saved(first), first+".qdstrm")

		second := first + "-2"
		Must(t, session.Open(second))
		arguments := lastArguments(t, session, "start")
		Contains(t, arguments, "--session=gpuwrap-", "--gpu-metrics-devices=cuda-visible")
		Equal(t, "an option of the whole session is repeated", strings.Contains(arguments, "--trace"), false)
		saveWindow(t, session)
		Equal(t, "the second file", session.Saved(second), second+".qdstrm")
	})
}

func TestAWindowAfterALateStartIsRenamed(t *testing.T) {
	inOwnProcess(t, func(family *child.Family) {
		session := startFakeNsys(t, family, Options{Later: true})
		Equal(t, "collecting at first", session.Collecting(), false)
		capture := session.options.Output + "-2"
		Must(t, session.Open(capture))
		saveWindow(t, session)
		Equal(t, "the capture's file", session.Saved(capture), capture+".qdstrm")
		Equal(t, "the delayed window's file", session.Saved(session.options.Output), "")
	})
}

func TestARangeIsRearmedWithoutCounters(t *testing.T) {
	inOwnProcess(t, func(family *child.Family) {
		session := startFakeNsys(t, family, Options{NVTXRange: "step", Counters: true})
		Contains(t, lastArguments(t, session, "profile"), "--capture-range=nvtx", "--nvtx-capture=step")
		Equal(t, "counters at first", session.HasCounters(), true)
		session.DropCounters()
		Must(t, session.Rearm(session.options.Output))
		arguments := lastArguments(t, session, "start")
		Contains(t, arguments, "--capture-range=nvtx", "--capture-range-end=stop")
		Equal(t, "counters are asked for", strings.Contains(arguments, "--gpu-metrics"), false)
	})
}

func TestCUDAAloneKeepsNVTXOnlyForTheMarks(t *testing.T) {
	inOwnProcess(t, func(family *child.Family) {
		session := startFakeNsys(t, family, Options{Extra: []string{"-t", "cuda"}})
		Contains(t, lastArguments(t, session, "profile"), "--trace=cuda,nvtx")
		Equal(t, "the workload's NVTX library", session.Injected.Get(nvtxVar), "")
		Equal(t, "the proxy's hooks", session.Injected.Get(hooksVar), "")
	})
}

func TestASessionDiesWithItsAgent(t *testing.T) {
	inOwnProcess(t, func(family *child.Family) {
		session := startFakeNsys(t, family, Options{})
		session.Agent().Signal(syscall.SIGKILL)
		Eventually(t, "the session to end", func() bool { return !session.Alive() })
		Equal(t, "the stream that it left counts as a save", session.Saving(), false)
	})
}

func TestAStartThatFailsSaysWhy(t *testing.T) {
	inOwnProcess(t, func(family *child.Family) {
		_, err := Start(family, withFakeNsys(t, Options{Counters: true, Env: environ.List{"COUNTERS_HELD=1"}}), nil)
		Fails(t, err, "nsys profile", "exit status 1", "Already under profiling.")

		tooOld := withFakeNsys(t, Options{})
		WriteFile(t, tooOld.Nsys+".profile-help", startHelp)
		_, err = Start(family, tooOld, nil)
		Fails(t, err, "has no option --session-new")

		hanging := withFakeNsys(t, Options{})
		WriteFile(t, hanging.Nsys, "#!/bin/sh\nexec sleep 600")
		signalled := make(chan struct{})
		close(signalled)
		_, err = Start(family, hanging, signalled)
		Fails(t, err, child.ErrCancelled.Error())
	})
}

func TestOnlyAFinishedFileCountsAsSaved(t *testing.T) {
	for _, c := range []struct {
		name, file, content string
		saved               bool
	}{
		{"a stream that was cut short", "w.qdstrm", "U3w[END] events", false},
		{"a report whose import was killed", "w.nsys-rep", "", false},
		{"a report", "w.nsys-rep", "events", true},
	} {
		t.Run(c.name, func(t *testing.T) {
			output := filepath.Join(Tree(t, map[string]string{c.file: c.content}), "w")
			Equal(t, "saved", sessionWith(Options{}).Saved(output) != "", c.saved)
		})
	}
}
