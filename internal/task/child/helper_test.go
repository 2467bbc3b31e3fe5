package child

import (
	"errors"
	"io"
	"os"
	"syscall"
	"testing"

	"github.com/gpuwrap/gpuwrap/internal/system/proc"
	. "github.com/gpuwrap/gpuwrap/test/expect"
)

func TestOutputIsWhatAHelperPrinted(t *testing.T) {
	for name, c := range map[string]struct {
		script        string
		withStderr    bool
		want, failure string
	}{
		"stdout alone":           {script: "echo out; echo err >&2", want: "out\n"},
		"with stderr":            {script: "echo out; echo err >&2", withStderr: true, want: "out\nerr\n"},
		"a failure":              {script: "echo out; exit 3", want: "out\n", failure: "exit status 3"},
		"a death by signal":      {script: "kill -KILL $$", failure: "killed"},
		"stdin is empty":         {script: "wc -c", want: "0\n"},
		"signals are blocked":    {script: "kill -TERM $$; echo alive", want: "alive\n"},
		"no inherited variables": {script: `echo "[$HOME]"`, want: "[]\n"},
	} {
		t.Run(name, func(t *testing.T) {
			helper := shell(c.script)
			helper.Path = "/bin/bash" // dash unblocks signals
			output, err := family.Output(helper, c.withStderr, ample)
			Equal(t, "output", string(output), c.want)
			if c.failure == "" {
				Must(t, err)
			} else {
				Fails(t, err, c.failure)
			}
		})
	}
}

func TestOutputIsBounded(t *testing.T) {
	output, err := family.Output(shell("head -c 1500000 /dev/zero"), false, ample)
	Must(t, err)
	Equal(t, "bytes kept", len(output), maxOutput)
}

func TestOutputDoesNotWaitForWhatAHelperLeftBehind(t *testing.T) {
	killWorkloadAfter(t)
	_, err := family.Output(shell("sleep 600 &"), false, ample)
	Must(t, err)
	Equal(t, "processes left behind", len(workloadPIDs()), 1)
}

func TestACancelledHelperIsKilledWithItsChildren(t *testing.T) {
	dir := t.TempDir()
	cancel := make(chan struct{})
	helper := shell("sleep 600 & echo $! >" + dir + "/pid; wait")
	helper.Cancel = cancel
	result := make(chan error)
	go func() {
		_, err := family.Output(helper, false, ample)
		result <- err
	}()
	grandchild := awaitPID(t, dir+"/pid")
	close(cancel)
	Equal(t, "cancelled", errors.Is(<-result, ErrCancelled), true)
	Eventually(t, "its child to end", func() bool { return !proc.Host.IsRunning(grandchild) })
}

func TestAnExpendableHelperIsTheOOMKillersFirstChoice(t *testing.T) {
	helper := shell("cat /proc/self/oom_score_adj")
	helper.Expendable = true
	output, err := family.Output(helper, false, ample)
	Must(t, err)
	Equal(t, "oom_score_adj", string(output), "1000\n")
}

func TestAHelperGetsOnlyItsOwnFiles(t *testing.T) {
	inheritable, err := syscall.Open(os.DevNull, syscall.O_RDONLY, 0)
	Must(t, err)
	defer func() { _ = syscall.Close(inheritable) }()
	ours, theirs, err := SocketPair()
	Must(t, err)
	defer ours.Close()

	// The placeholder opens nothing itself.
	helper := startHelper(t, Helper{
		Path: "/proc/self/exe", Argv: []string{"gpuwrap", PlaceholderArg}, Env: []string{"A=1", "B="}, Files: []*os.File{3: theirs},
	})
	Must(t, theirs.Close())
	const want = "A=1\x00B=\x00\x00"
	handedOver := make([]byte, len(want))
	_, err = io.ReadFull(ours, handedOver)
	Must(t, err)
	Equal(t, "the environment handed over", string(handedOver), want)
	Equal(t, "its name", proc.Host.Name(helper.PID), PlaceholderName)
	Equal(t, "its descriptors", len(proc.Host.Descriptors(helper.PID)), 4)

	Must(t, ours.Close())
	<-helper.Done
	Equal(t, "its status once the socket has closed", helper.Status, 0)
}
