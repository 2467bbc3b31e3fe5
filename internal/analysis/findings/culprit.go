package findings

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/stored/job"
)

const (
	// clockSkew is how far apart two nodes' clocks are taken to be, where their kernels admit to no more.
	clockSkew = 2 * time.Second
	// noticeTime is how late the wrapper may see a process's end, and how long a signal takes to reach a whole task.
	noticeTime = 250 * time.Millisecond
	// passOnTime is how long a launcher may take to end once its child has failed. torchrun gives the other workers 30 s.
	passOnTime = 2 * time.Minute
	// wellBefore is how long before a job is told to end a failure must lie, to be no result of that.
	wellBefore = 5 * time.Second
)

// blame orders failures by how likely each is to be a cause, and not the result of another. The likeliest is first.
type blame int

const (
	// ownFault is an exception, a call of sys.exit, or a signal for a bad instruction or address.
	ownFault blame = iota
	// bareEnd is a status or a signal that says nothing of its reason. NCCL and MPI abort the victims too.
	bareEnd
	// brokenLink is an error on a socket, a pipe or a queue, whose other end may have been a peer or a server.
	brokenLink
	vanishedTask
	// lostPeer is the error with which a collective tells of another rank's end, or a launcher's SIGTERM.
	lostPeer
	// messenger is a parent that passes on its child's failure.
	messenger
)

// suspect is a failure that may have ended a job.
type suspect struct {
	job.Failure
	member Member
	blame  blame
}

// rank is the RANK variable, or else the task.
func (s suspect) rank() int {
	if s.Rank != nil {
		return *s.Rank
	}
	return s.member.Task
}

// ledToHang reports whether the failure came before its task stood still, and so is no answer to being ended for that.
func (s suspect) ledToHang() bool {
	return s.blame == ownFault && s.member.Hang != nil && s.At.Before(s.member.Hang.Since.Add(noticeTime))
}

func mentions(text string, words ...string) bool {
	return slices.ContainsFunc(words, func(word string) bool { return strings.Contains(text, word) })
}

func blameOf(f job.Failure) blame {
	said := f.Exception + ": " + f.Message
	switch {
	case mentions(f.Exception, "ChildFailedError", "ProcessRaisedException", "ProcessExitedException"):
		return messenger
	case isGPUMemoryError(f):
		return ownFault
	case f.Exception != "" && tellsOfLostPeer(said), f.Exception == "" && f.Signal == "SIGTERM":
		return lostPeer
	case mentions(f.Exception, "Connection", "BrokenPipeError", "EOFError", "BrokenBarrierError", "queue.Empty") || tellsOfChild(said):
		return brokenLink
	case f.Exception != "" || f.Exited || slices.Contains([]string{"SIGSEGV", "SIGBUS", "SIGFPE", "SIGILL"}, f.Signal):
		return ownFault
	}
	return bareEnd
}

// tellsOfLostPeer knows the words of gloo, NCCL, PyTorch's store and torchrun.
func tellsOfLostPeer(said string) bool {
	return mentions(said, "Connection closed by peer", "gloo/transport", "NCCL error", "NCCL communicator was aborted", "ncclRemoteError",
		"collective operation timeout", "monitoredBarrier", "DistNetworkError", "DistStoreError", "DistBackendError",
		"RendezvousConnectionError", "RendezvousClosedError", "RendezvousTimeoutError", "SignalException")
}

// tellsOfChild knows the exceptions with which a program learns that a process of its own has died.
func tellsOfChild(said string) bool {
	return mentions(said, "CalledProcessError", "DataLoader worker (pid", "BrokenProcessPool", "TerminatedWorkerError",
		"ActorDiedError", "WorkerCrashedError", "KilledWorker")
}

// suspectsOf returns the failures that had a part in a run's end, and not those that it survived.
func suspectsOf(m Member) []suspect {
	if !m.hasFailed() {
		return nil
	}
	failures := m.Failures
	// A record of an earlier release has only the exit status.
	if m.Exit != nil && m.Exit.Code != 0 && !slices.ContainsFunc(failures, func(f job.Failure) bool { return f.Command }) {
		failures = append(slices.Clone(failures), job.Failure{Command: true, At: m.Exit.At, Code: m.Exit.Code, Signal: m.Exit.Signal})
	}
	var suspects []suspect
	// A parent ends after its child, so this comes to it first.
	for _, f := range slices.Backward(failures) {
		isHidden := m.hidesFailure() && !f.Helper
		if f.Command && (m.Exit != nil || !f.Exited) || isHidden || isRank(f) && !wasReplaced(f, failures) && mayBeFatal(f, m) {
			suspects = append(suspects, suspect{f, m, blameOf(f)})
		}
	}
	for _, f := range slices.Backward(failures) {
		isPassedOn := slices.ContainsFunc(suspects, func(s suspect) bool { return passesOn(s, f) })
		if !f.Command && !isRank(f) && (f.Helper || !m.hidesFailure()) && isPassedOn && !wasReplaced(f, failures) {
			suspects = append(suspects, suspect{f, m, blameOf(f)})
		}
	}
	for i, s := range suspects {
		isChild := func(other suspect) bool {
			return other.PID != s.PID && (other.Parent == s.PID || s.Command || other.Helper && !s.Helper) && passesOn(s, other.Failure)
		}
		if slices.ContainsFunc(suspects, isChild) {
			suspects[i].blame = messenger
		}
	}
	if m.Ray != nil && m.Ray.Failure != "" {
		suspects = []suspect{{job.Failure{Command: true, At: m.end(), Code: 1}, m, ownFault}}
	}
	if m.vanished() {
		suspects = append(suspects, suspect{job.Failure{Command: true, At: m.end()}, m, vanishedTask})
	}
	return suspects
}

func isRank(f job.Failure) bool { return f.Rank != nil && !f.Helper && !f.Command }

// mayBeFatal is false for a rank whose task ran on until something else ended it, as after a restart by torchrun.
func mayBeFatal(f job.Failure, m Member) bool {
	return !m.WasCutShort() || m.end().Sub(f.At) < passOnTime
}

// wasReplaced reports whether the task went on to start another process in this one's place, which failed too.
func wasReplaced(f job.Failure, failures []job.Failure) bool {
	return slices.ContainsFunc(failures, func(later job.Failure) bool {
		sameRank := f.Rank == nil || later.Rank != nil && *later.Rank == *f.Rank
		return later.StartedAt.After(f.At) && sameRank && later.Helper == f.Helper
	})
}

// passesOn reports whether s looks like the result of an earlier failure in the same task.
func passesOn(s suspect, earlier job.Failure) bool {
	delay := s.At.Sub(earlier.At)
	// A shell knows nothing of its children's helpers. A Python's may be its grandchildren, by way of a fork server.
	isSameRanksPython := (s.Exception != "" || s.Exited) && s.rank() == suspect{Failure: earlier, member: s.member}.rank()
	isRelated := !earlier.Helper || earlier.Parent == s.PID || isSameRanksPython
	if !isRelated || delay < -noticeTime || delay > passOnTime {
		return false
	}
	switch blameOf(s.Failure) {
	case messenger:
		return true
	case brokenLink, lostPeer:
		// A program that is on its way out ends its helpers.
		return earlier.Signal != "SIGTERM"
	default:
		// A shell gives its child's status as its own.
		return s.Exception == "" && (s.Code == earlier.Code || isRank(earlier) && s.Signal == "")
	}
}

// stop is when a job was first told to end, and on which node.
type stop struct {
	at   time.Time
	node string
	// isExplained means that Slurm says that it ended the job.
	isExplained bool
}

func (e *Ending) firstStop(isExplained bool) stop {
	first := stop{isExplained: isExplained}
	if isExplained {
		first.at = e.outcome.EndedAt
	}
	for _, m := range e.members {
		at, isTerminated := m.TerminatedAt()
		if !isTerminated && isExplained && m.WasCutShort() && e.outcome.EndedAt.IsZero() {
			at = m.end()
		}
		if !at.IsZero() && (first.at.IsZero() || at.Before(first.at)) {
			first.at = at
			first.node = m.Manifest.Node
		}
	}
	return first
}

// explains reports whether a failure may be the job's answer to being stopped. The other
// way round is as common: srun and mpirun stop all tasks the moment that one fails.
func (first stop) explains(s suspect) bool {
	own, isTerminated := s.member.TerminatedAt()
	// Slurm gives whole seconds, by another clock, so a run that it has stopped may seem to have begun after that.
	beganLater := s.member.StartedAt.After(first.at) && (!s.member.WasCutShort() || s.member.StartedAt.Sub(first.at) > clockSkew)
	if first.at.IsZero() || beganLater {
		return false
	}
	switch {
	case isTerminated && own.Sub(s.At) < noticeTime && (s.blame != ownFault || !own.After(s.At)), s.blame == vanishedTask:
		return true
	case first.at.Sub(s.At) > wellBefore:
		return false
	case first.isExplained || s.blame > bareEnd:
		return true
	case s.blame == ownFault:
		return false
	case s.member.Manifest.Node == first.node:
		return s.At.After(first.at)
	}
	return s.At.After(first.at.Add(clockSkew))
}

// findCulprit goes by mechanism before time, because a victim often notices before the culprit has ended.
func (e *Ending) findCulprit(isExplained bool) *suspect {
	first := e.firstStop(isExplained)
	var suspects []suspect
	for _, m := range e.members {
		suspects = append(suspects, slices.DeleteFunc(suspectsOf(m), first.explains)...)
	}
	if len(suspects) == 0 {
		return nil
	}
	slices.SortStableFunc(suspects, func(a, b suspect) int { return a.At.Compare(b.At) })
	// A step that began after the first failure had no part in it.
	earliest := suspects[0]
	suspects = slices.DeleteFunc(suspects, func(s suspect) bool {
		return s.member.Group != earliest.member.Group && s.member.StartedAt.After(earliest.At)
	})
	culprit := slices.MinFunc(suspects, func(a, b suspect) int { return cmp.Compare(max(a.blame, bareEnd), max(b.blame, bareEnd)) })
	if culprit.blame != bareEnd {
		return &culprit
	}
	// On another node, a failure that seems later may have been earlier.
	for _, s := range suspects {
		if s.blame == ownFault && s.At.Sub(culprit.At) < skewBetween(s.member, culprit.member) {
			return &s
		}
	}
	return &culprit
}

func skewBetween(a, b Member) time.Duration {
	if a.Manifest.Node == b.Manifest.Node {
		return 0
	}
	var admitted time.Duration
	for _, clock := range []*job.Clock{a.Clock, b.Clock} {
		if clock != nil {
			admitted += clock.MaxError
		}
	}
	return max(admitted, clockSkew)
}
