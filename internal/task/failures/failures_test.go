package failures

import (
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/gpuwrap/gpuwrap/internal/stored/job"
	"github.com/gpuwrap/gpuwrap/internal/stored/stacks"
	. "github.com/gpuwrap/gpuwrap/test/expect"
)

var noon = time.Date(2030, 1, 2, 12, 0, 0, 0, time.UTC)

// datagram takes a note with ";" between its fields.
func datagram(fields string) string { return strings.ReplaceAll(fields, ";", "\x00") }

func TestANoteIsRead(t *testing.T) {
	told, isValid := parseNote(datagram("pid=7;parent=6;rank=3;type=ValueError;message=a=b;file=/a.py;line=2;function=f;child=9 -11 1"), 7, noon)
	Equal(t, "its being valid", isValid, true)
	Equal(t, "the rank", *told.Rank, 3)
	Equal(t, "the message", told.Message, "a=b")
	Equal(t, "the frame", told.Frames[0], job.Frame{File: "/a.py", Line: 2, Function: "f"})
	Equal(t, "the child's signal", told.children[0].Signal, "SIGSEGV")
	Equal(t, "the child's rank", *told.children[0].Rank, 1)
}

func TestIdsFromAnotherNamespaceAreNotBelieved(t *testing.T) {
	told, _ := parseNote(datagram("pid=2;parent=1;type=E;child=3 1 0"), 700, noon)
	Equal(t, "the id", told.PID, 700)
	Equal(t, "the parent", told.Parent, 0)
	Equal(t, "children", len(told.children), 0)
}

func TestAnyNoteStaysWithinBounds(t *testing.T) {
	keys := []string{"type", "message", "file", "file", "line", "function", "child", "at", "rank", "exit", "pid", ""}
	values := []string{"", "1", "-1", "7 -300", "99999999999999999999", "\xff", strings.Repeat("é", 500)}
	random := rand.New(rand.NewPCG(3, 4))
	for range Rounds(100) {
		var fields []string
		for range 300 {
			fields = append(fields, keys[random.IntN(len(keys))]+"="+values[random.IntN(len(values))])
		}
		told, _ := parseNote(strings.Join(fields, "\x00"), 1, noon)
		Equal(t, "few enough frames", len(told.Frames) <= maxFrames, true)
		Equal(t, "a short enough message", len([]rune(told.Message)) <= maxMessage, true)
		Equal(t, "the time", told.At, noon)
	}
}

func TestWhatIsKnownOfOneProcessIsMerged(t *testing.T) {
	raised := job.Failure{PID: 7, At: noon, Exception: "ValueError", Code: 1}
	exited := job.Failure{PID: 7, At: noon, Exited: true, Code: 3}
	for _, c := range []struct {
		name  string
		notes []job.Failure
		death job.Failure
		want  string
	}{
		{"an exception, and a sys.exit that passes it on", []job.Failure{raised, exited}, job.Failure{PID: 7, Code: 3}, "ValueError 3 false"},
		{"an exception, and a crash on the way out", []job.Failure{raised}, job.Failure{PID: 7, Code: 134}, "ValueError 134 false"},
		{"a sys.exit that was caught, and an exception", []job.Failure{exited, raised}, job.Failure{PID: 7, Code: 1}, "ValueError 1 false"},
		{"a sys.exit that was caught, and another status", []job.Failure{exited}, job.Failure{PID: 7, Code: 2}, " 2 false"},
		{"a sys.exit that was caught, and success", []job.Failure{exited}, job.Failure{PID: 7}, ""},
		{"a sys.exit", []job.Failure{exited}, job.Failure{PID: 7, Code: 3}, " 3 true"},
	} {
		t.Run(c.name, func(t *testing.T) {
			var failures list
			for _, told := range c.notes {
				failures.addNote(told)
			}
			failures.addDeath(c.death)
			var got string
			for _, f := range failures {
				got += fmt.Sprintf("%s %d %v", f.Exception, f.Code, f.Exited)
			}
			Equal(t, "the failures", got, c.want)
		})
	}
}

func TestTheCulpritOutlastsHelpersBeforeItAndVictimsAfter(t *testing.T) {
	var failures list
	for i := range 100 {
		failures.addNote(job.Failure{PID: 100 + i, At: noon.Add(-time.Hour), Exception: fmt.Sprint("Helper", i)})
	}
	failures.addNote(job.Failure{PID: 7, At: noon, Exception: "Culprit"})
	for i := range 100 {
		failures.addNote(job.Failure{PID: 200 + i, At: noon.Add(time.Second), Exception: "Victim"})
	}
	Equal(t, "the count", len(failures), maxFailures)
	Equal(t, "the first", failures[0].Exception, "Culprit")
}

func seenAtLine12(pid int) (stacks.Process, bool) {
	main := stacks.Thread{Frames: []job.Frame{{File: "train.py", Line: 12}}}
	return stacks.Process{PID: pid, Role: stacks.RoleRank, SeenAt: noon, Threads: []stacks.Thread{main}}, true
}

func TestANoteReachesTheWatch(t *testing.T) {
	inbox, err := OpenInbox()
	Must(t, err)
	watch := Watch{Inbox: inbox, Command: os.Getpid(), LastSeen: seenAtLine12}
	Equal(t, "news before the note", watch.Wait(0), false)
	for _, fields := range []string{"nonsense", "type=ValueError;file=a.py;line=2;function=f"} {
		Must(t, unix.Sendto(inbox.fd, []byte(datagram(fields)), 0, &unix.SockaddrUnix{Name: "@" + inbox.Name}))
	}
	Equal(t, "news after it", watch.Wait(time.Minute), true)
	watch.Finish(1<<8, "5")
	failures := watch.Failures()
	Equal(t, "the count", len(failures), 1)
	Equal(t, "the line, which is the traceback's", failures[0].Frames[0].Line, 2)
	Equal(t, "the rank", *failures[0].Rank, 5)
}

func TestTheSignalOfAnUnreapedProcessIsSeen(t *testing.T) {
	pidfd, err := unix.PidfdOpen(os.Getpid(), 0)
	Want(t, err == nil, "pidfd_open")
	_ = unix.Close(pidfd)
	sleeper := exec.Command("sleep", "600")
	Must(t, sleeper.Start())
	defer func() { _ = sleeper.Wait() }()
	watch := Watch{LastSeen: seenAtLine12}
	watch.Follow([]int{sleeper.Process.Pid, sleeper.Process.Pid})
	Must(t, sleeper.Process.Kill())
	Eventually(t, "its end", func() bool { return watch.Wait(time.Second) })
	failure := watch.Failures()[0]
	Equal(t, "the signal", failure.Signal, "SIGKILL")
	Equal(t, "the line last seen", failure.Frames[0].Line, 12)
}

func TestAShellsStatusExplainsTheChildThatItReaped(t *testing.T) {
	watch := Watch{Command: 6, LastSeen: seenAtLine12, unexplained: &job.Failure{PID: 7, At: time.Now()}}
	watch.Finish(syscall.WaitStatus(139<<8), "")
	Equal(t, "the child's signal", watch.Failures()[0].Signal, "SIGSEGV")
}
