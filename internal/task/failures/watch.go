// Package failures learns how the processes of a workload end: from the notes in which a Python
// tells of its exception, and from the kernel, which tells of signals and exit statuses.
package failures

import (
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/gpuwrap/gpuwrap/internal/base/environ"
	"github.com/gpuwrap/gpuwrap/internal/stored/job"
	"github.com/gpuwrap/gpuwrap/internal/stored/stacks"
	"github.com/gpuwrap/gpuwrap/internal/system/proc"
)

const (
	// maxFollowed bounds the descriptors that are held, one for each process.
	maxFollowed = 256
	// notesAtOnce keeps a flood of notes from holding up the wrapper's end.
	notesAtOnce = 1024
)

// Watch gathers one workload's failures. One goroutine calls Follow and Wait, and any may call the rest.
type Watch struct {
	// Inbox may be nil.
	Inbox *Inbox
	// Command is the id of the workload's first process, of whose end Finish is told.
	Command int
	// LastSeen returns the last sample of a process, if there is one.
	LastSeen func(pid int) (stacks.Process, bool)

	mu       sync.Mutex
	failures list
	followed []follower
	// unexplained is the last rank that was reaped before its status could be read.
	unexplained *job.Failure
}

// follower awaits the end of a process, which is nearly always a child of another of the workload's.
type follower struct {
	pidfd int
	// known is what could be learnt while the process lived.
	known job.Failure
}

// Follow awaits the ends of these processes too. Before Linux 5.3 it does nothing.
func (w *Watch) Follow(pids []int) {
	for _, pid := range pids {
		w.mu.Lock()
		isFollowed := slices.ContainsFunc(w.followed, func(f follower) bool { return f.known.PID == pid })
		isFull := len(w.followed) == maxFollowed
		w.mu.Unlock()
		if isFollowed || isFull || pid == w.Command {
			continue
		}
		pidfd, err := unix.PidfdOpen(pid, 0)
		if err != nil {
			continue
		}
		stat, err := proc.Host.Stat(pid)
		if err != nil || stat.Gone() {
			_ = unix.Close(pidfd)
			continue
		}
		known := job.Failure{PID: pid, Parent: stat.Parent, Rank: rankOf(pid)}
		known.Helper = isPythonsHelper(known)
		w.mu.Lock()
		w.followed = append(w.followed, follower{pidfd, known})
		w.mu.Unlock()
	}
}

func rankOf(pid int) *int {
	env, _ := proc.Host.Environ(pid)
	return parseRank(environ.List(env).Get("RANK"))
}

// isPythonsHelper judges a process of which there is no sample: a Python has started it, and has given it no rank of its own.
func isPythonsHelper(process job.Failure) bool {
	parent := proc.Host.Name(process.Parent)
	// PyTorch renames its processes.
	if !strings.HasPrefix(parent, "python") && !strings.HasPrefix(parent, "pt_") {
		return false
	}
	if process.Rank == nil {
		return true
	}
	parentsRank := rankOf(process.Parent)
	return parentsRank != nil && *parentsRank == *process.Rank
}

// Wait returns once a note has come or a process has ended, or after the timeout. It reports whether there is a new failure.
func (w *Watch) Wait(timeout time.Duration) bool {
	w.mu.Lock()
	sources := w.pidfds()
	w.mu.Unlock()
	if w.Inbox != nil {
		sources = append(sources, unix.PollFd{Fd: int32(w.Inbox.fd), Events: unix.POLLIN})
	}
	if count, _ := unix.Poll(sources, int(timeout.Milliseconds())); count <= 0 {
		return false
	}
	return w.collect()
}

func (w *Watch) pidfds() []unix.PollFd {
	sources := make([]unix.PollFd, len(w.followed), len(w.followed)+1)
	for i, followed := range w.followed {
		sources[i] = unix.PollFd{Fd: int32(followed.pidfd), Events: unix.POLLIN}
	}
	return sources
}

func (w *Watch) collect() bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	// A process sends its note before it ends. So the ends are found first, and are recorded after the notes.
	deaths := w.takeDeaths()
	isNew := w.readNotes()
	for _, death := range deaths {
		hasNote := slices.ContainsFunc(w.failures, func(f job.Failure) bool { return f.PID == death.PID })
		if hasNote || isWorthKeeping(death) {
			w.failures.addDeath(death)
			isNew = true
		}
	}
	return isNew
}

// isWorthKeeping leaves out what healthy programs do all the time: ending their helpers, and running tools that say no.
func isWorthKeeping(death job.Failure) bool {
	isRank := death.Rank != nil && !death.Helper
	if slices.Contains([]string{"", "SIGTERM", "SIGINT", "SIGHUP", "SIGPIPE"}, death.Signal) {
		return isRank && death.Code != 0
	}
	return true
}

func (w *Watch) takeDeaths() (deaths []job.Failure) {
	sources := w.pidfds()
	if len(sources) == 0 {
		return nil
	}
	_, _ = unix.Poll(sources, 0) // after an error, no process counts as ended yet
	var living []follower
	for i, followed := range w.followed {
		if sources[i].Revents == 0 {
			living = append(living, followed)
			continue
		}
		status, isKnown := endStatus(followed.known.PID, followed.pidfd)
		_ = unix.Close(followed.pidfd)
		death := w.describeDeath(followed.known, status)
		switch {
		case isKnown:
			deaths = append(deaths, death)
		case !death.Helper && len(death.Frames) > 0:
			w.unexplained = &death
		}
	}
	w.followed = living
	return deaths
}

func (w *Watch) describeDeath(death job.Failure, status syscall.WaitStatus) job.Failure {
	death.At = time.Now().UTC()
	death.Code = status.ExitStatus()
	if status.Signaled() {
		setSignal(&death, status.Signal())
	}
	w.addSample(&death)
	return death
}

// addSample adds what the sampler knows of a process. A traceback is better than its frames, and is kept.
func (w *Watch) addSample(failure *job.Failure) {
	seen, isKnown := w.LastSeen(failure.PID)
	if !isKnown {
		return
	}
	failure.Helper = seen.Role == stacks.RoleWorker
	if failure.Rank == nil {
		failure.Rank = seen.Rank
	}
	frames := seen.MainThread().Frames
	if failure.Exception == "" && !failure.Exited && len(frames) > 0 {
		failure.Frames = slices.Clone(frames[:min(len(frames), maxFrames)])
		failure.SeenAt = seen.SeenAt
	}
}

func (w *Watch) readNotes() (isNew bool) {
	for count := 0; w.Inbox != nil && count < notesAtOnce; count++ {
		datagram, sender, isThere := w.Inbox.receive()
		if !isThere {
			break
		}
		told, isValid := parseNote(datagram, sender, time.Now().UTC())
		if sender == 0 || !isValid {
			continue
		}
		for _, child := range told.children {
			w.addSample(&child)
			w.failures.addDeath(child)
		}
		told.Command = sender == w.Command
		told.Helper = isPythonsHelper(told.Failure)
		w.addSample(&told.Failure)
		w.failures.addNote(told.Failure)
		isNew = true
	}
	return isNew
}

// Failures returns a copy of those so far. The task may yet survive them.
func (w *Watch) Failures() []job.Failure {
	w.mu.Lock()
	defer w.mu.Unlock()
	return slices.Clone(w.failures)
}

// Finish takes in what is still on its way, and the end of the command. rank is the command's RANK variable.
func (w *Watch) Finish(status syscall.WaitStatus, rank string) {
	w.collect()
	w.mu.Lock()
	defer w.mu.Unlock()
	death := w.describeDeath(job.Failure{PID: w.Command, Command: true, Rank: parseRank(rank)}, status)
	w.explainShellStatus(death)
	w.failures.addDeath(death)
}

// explainShellStatus covers a shell's child. The shell reaps it at once, and passes its signal on as 128 and more.
func (w *Watch) explainShellStatus(shell job.Failure) {
	signal := syscall.Signal(shell.Code - 128)
	child := w.unexplained
	if child == nil || shell.Signal != "" || unix.SignalName(signal) == "" || shell.At.Sub(child.At) > oneCollapse {
		return
	}
	if !slices.ContainsFunc(w.failures, func(f job.Failure) bool { return f.Code == shell.Code }) {
		setSignal(child, signal)
		w.failures.addDeath(*child)
	}
}
