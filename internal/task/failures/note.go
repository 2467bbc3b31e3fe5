package failures

import (
	"fmt"
	"strconv"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/gpuwrap/gpuwrap/internal/base/text"
	"github.com/gpuwrap/gpuwrap/internal/stored/job"
)

// The bounds of what is kept of a note.
const (
	maxMessage  = 300
	maxName     = 120
	maxPath     = 400
	maxFrames   = 40
	maxChildren = 64
)

// note is what one Python has told: its own failure, and those of the workers that it had started.
type note struct {
	job.Failure
	children []job.Failure
}

// parseNote reads the fields that gpuwrap_notes.py writes, each as KEY=VALUE, with a NUL between two.
// It reports false for a datagram that tells of no failure.
func parseNote(datagram string, sender int, now time.Time) (note, bool) {
	n := note{Failure: job.Failure{At: now, Code: 1}}
	for field := range strings.SplitSeq(datagram, "\x00") {
		key, value, _ := strings.Cut(field, "=")
		n.set(key, value)
	}
	// A note is read soon after it is sent, so any other time is from a clock that the program has replaced.
	if age := now.Sub(n.At); age < 0 || age > time.Minute {
		n.At = now
		n.StartedAt = time.Time{}
	}
	// In a namespace of its own, the sender knows processes by other ids than the wrapper does.
	if n.PID != sender {
		n.PID = sender
		n.Parent = 0
		n.children = nil
	}
	for i := range n.children {
		n.children[i].Parent = sender
		n.children[i].At = n.At
	}
	return n, n.Code != 0 && (n.Exception != "" || n.Exited)
}

func (n *note) set(key, value string) {
	number, _ := strconv.Atoi(value)
	switch key {
	case "pid":
		n.PID = number
	case "parent":
		n.Parent = number
	case "rank":
		n.Rank = parseRank(value)
	case "at":
		n.At = time.Unix(0, int64(number)).UTC()
	case "started":
		n.StartedAt = time.Unix(0, int64(number)).UTC()
	case "exit":
		n.Exited = true
		n.Code = number
	case "type":
		n.Exception = keep(value, maxName)
	case "original":
		n.Relayed = keep(value, maxName)
	case "message":
		n.Message = keep(value, maxMessage)
	case "file":
		if len(n.Frames) < maxFrames {
			n.Frames = append(n.Frames, job.Frame{File: keep(value, maxPath)})
		}
	case "line", "function":
		n.completeFrame(key, value, number)
	case "child":
		n.addChild(value)
	}
}

func (n *note) completeFrame(key, value string, number int) {
	if len(n.Frames) == 0 {
		return
	}
	frame := &n.Frames[len(n.Frames)-1]
	switch {
	case frame.Function != "":
		// This belongs to a frame beyond maxFrames.
	case key == "line":
		frame.Line = number
	default:
		frame.Function = keep(value, maxName)
	}
}

// addChild reads "PID STATUS RANK", in which a signal is a negative status, and the rank may be missing.
func (n *note) addChild(value string) {
	var child job.Failure
	var rank string
	count, _ := fmt.Sscan(value, &child.PID, &child.Code, &rank)
	if count < 2 || child.Code == 0 || len(n.children) == maxChildren {
		return
	}
	child.Rank = parseRank(rank)
	if child.Code < 0 {
		setSignal(&child, syscall.Signal(-child.Code))
	}
	n.children = append(n.children, child)
}

// keep returns a bounded copy, which does not hold on to the whole datagram.
func keep(value string, length int) string {
	return strings.Clone(text.Clip(strings.ToValidUTF8(value, "?"), length))
}

func parseRank(value string) *int {
	number, err := strconv.ParseUint(value, 10, 31)
	if err != nil {
		return nil
	}
	rank := int(number)
	return &rank
}

func setSignal(failure *job.Failure, signal syscall.Signal) {
	failure.Code = 128 + int(signal)
	failure.Signal = unix.SignalName(signal)
	if failure.Signal == "" {
		failure.Signal = fmt.Sprint("signal ", int(signal))
	}
}
