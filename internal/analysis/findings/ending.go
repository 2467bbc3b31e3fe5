package findings

import (
	"slices"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/base/units"
	"github.com/gpuwrap/gpuwrap/internal/stored/job"
	"github.com/gpuwrap/gpuwrap/internal/system/slurm"
)

// The values of ended_by.
const (
	ByExit        = "exit"
	ByFailure     = "failure"
	ByOutOfMemory = "out-of-memory"
	ByTimeLimit   = "time-limit"
	ByCancel      = "cancel"
	ByPreemption  = "preemption"
)

const (
	// Slurm looks for jobs beyond their limit every 30 s, and then gives them some time before SIGKILL.
	lateForLimit = 2 * time.Minute
	// earlyForLimit allows for the clocks of the node and the controller.
	earlyForLimit = 15 * time.Second
	// A signal that --signal asks for comes minutes early. It counts only in the last twentieth of a run, where chance would seldom put it.
	longestWarning = 6 * time.Minute
)

// Member is a run, with what only its reader knows.
type Member struct {
	*job.Run
	Running bool
	// Group is the same for the runs that may wait for each other.
	Group string
}

// vanished reports whether the wrapper was killed before its workload had ended.
func (m Member) vanished() bool { return !m.Running && m.Exit == nil && !m.Finished }

func (m Member) endedBadly() bool { return m.vanished() || m.Exit != nil && m.Exit.Code != 0 }

// hidesFailure reports whether a script has ended with status 0 after its program's crash.
func (m Member) hidesFailure() bool { return m.Exit != nil && m.Exit.Code == 0 && len(m.Failures) > 0 }

func (m Member) hasFailed() bool { return m.endedBadly() || m.hidesFailure() }

func (m Member) wasEndedForHang() bool { return m.Hang != nil && m.Hang.Ended }

// end is when the run ended, or was last heard of.
func (m Member) end() time.Time { return m.StartedAt.Add(m.Elapsed()) }

// Ending is how one job ended.
type Ending struct {
	Job string
	// EndedBy is "" while the job runs, or if nothing says.
	EndedBy string
	// Terminated means that the job was asked to end, by a SIGTERM.
	Terminated bool

	members []Member
	// outcome is the zero value unless Slurm has told of the job.
	outcome job.Outcome
	// culprit is the failure that no other one explains, and that is not explained otherwise.
	culprit *suspect
}

// JudgeEnding takes the runs of one attempt of a job. It reads no file.
func JudgeEnding(members []Member) Ending {
	e := Ending{Job: members[0].JobID(), members: members}
	for _, m := range members {
		_, isTerminated := m.TerminatedAt()
		e.Terminated = e.Terminated || isTerminated
		if m.Manifest.Outcome != nil {
			e.outcome = *m.Manifest.Outcome
		}
	}
	e.EndedBy = e.cause()
	if e.any(func(m Member) bool { return m.Running }) {
		e.EndedBy = ""
	}
	return e
}

// IsUnknown reports whether the job ran unwrapped, and Slurm has not said how it ended.
func (e *Ending) IsUnknown() bool { return e.any(Member.HasUnknownEnd) }

func (e *Ending) any(holds func(Member) bool) bool { return slices.ContainsFunc(e.members, holds) }

// cause goes from the surest evidence to the weakest, and finds the culprit on the way.
func (e *Ending) cause() string {
	bySlurm := e.slurmsCause()
	slurmSawOOM := e.outcome.State == slurm.OutOfMemory
	isOutOfMemory := e.any(func(m Member) bool { return m.endedBadly() && (m.OOMKilled() || slurmSawOOM) })
	isEndedHang := e.any(Member.wasEndedForHang)
	var culprit *suspect
	if !isOutOfMemory {
		culprit = e.findCulprit(bySlurm != "")
	}
	if isEndedHang && culprit != nil && !culprit.ledToHang() {
		culprit = nil
	}
	// That a wrapper has vanished does not say why, so anything else may explain it.
	if culprit != nil && culprit.blame != vanishedTask {
		e.culprit = culprit
	}
	switch {
	case bySlurm != "":
		return bySlurm
	case isOutOfMemory:
		return ByOutOfMemory
	case e.culprit != nil && e.any(Member.endedBadly) || isEndedHang:
		return ByFailure
	case e.any(e.stoppedAtLimit):
		return ByTimeLimit
	case e.any(func(m Member) bool { return m.vanished() && m.VanishedAtMemoryLimit() }):
		return ByOutOfMemory
	case e.Terminated || e.IsUnknown():
		return ""
	case culprit == nil || !e.any(Member.endedBadly):
		return ByExit
	}
	e.culprit = culprit
	if e.outcome.State == slurm.Failed || e.outcome.State == slurm.NodeFail {
		return ByFailure
	}
	return ""
}

// slurmsCause is Slurm's word, if that concerns these runs. They may have ended long before their job did.
func (e *Ending) slurmsCause() string {
	if e.any(func(m Member) bool {
		return m.WasCutShort() && slices.ContainsFunc(e.outcome.TimedOutSteps, m.IsInStep)
	}) {
		return ByTimeLimit
	}
	endedWithJob := func(m Member) bool {
		return m.WasCutShort() && e.outcome.EndedAt.Sub(m.end()) < lateForLimit+2*m.HeartbeatInterval()
	}
	if !e.any(endedWithJob) {
		return ""
	}
	switch e.outcome.State {
	case slurm.Timeout, slurm.Deadline:
		return ByTimeLimit
	case slurm.Cancelled:
		return ByCancel
	case slurm.Preempted:
		return ByPreemption
	}
	return ""
}

// stoppedAtLimit goes by the clock alone.
func (e *Ending) stoppedAtLimit(m Member) bool {
	limit := m.Manifest.LimitAt
	if !e.outcome.LimitAt.IsZero() {
		limit = e.outcome.LimitAt
	}
	isNear := func(moment time.Time, early time.Duration) bool {
		return !limit.IsZero() && moment.After(limit.Add(-early)) && moment.Before(limit.Add(lateForLimit))
	}
	if at, isTerminated := m.TerminatedAt(); isTerminated {
		warning := min(at.Sub(m.StartedAt)/20, longestWarning)
		return isNear(at, max(warning, earlyForLimit)) || isNear(m.end(), earlyForLimit)
	}
	return m.vanished() && isNear(m.end(), earlyForLimit+m.HeartbeatInterval())
}

// Elapsed is the time from the first run's start to the last one's end.
func (e Ending) Elapsed() time.Duration {
	start := slices.MinFunc(e.members, func(a, b Member) int { return a.StartedAt.Compare(b.StartedAt) }).StartedAt
	return slices.MaxFunc(e.members, func(a, b Member) int { return a.end().Compare(b.end()) }).end().Sub(start)
}

// Sentence tells of an end that no finding tells of: a cancel, a preemption or a bare SIGTERM. Otherwise it is "".
// subject is what the job is called, such as "The job".
func (e Ending) Sentence(subject string) string {
	var what string
	switch {
	case e.EndedBy == ByCancel:
		what = " was cancelled"
	case e.EndedBy == ByPreemption:
		what = " was preempted"
	case e.any(Member.wasEndedForHang) && !e.any(func(m Member) bool { return m.Hang != nil && m.Hang.Verdict != nil }):
		// The task that gave the verdict is not among these, so there is no hang finding.
		what = " hung, and was ended by --on-hang=end"
	case e.EndedBy == "" && e.Terminated && !e.any(func(m Member) bool { return m.Running }):
		what = " was ended by SIGTERM"
	default:
		return ""
	}
	return subject + what + " after " + duration(int64(e.Elapsed())) + "."
}

// findEndings gives the findings failed and time-limit, and gpu-errors for a GPU that was lost from the start.
// Of several jobs, it describes the first and counts the others.
func findEndings(e Evidence) []Finding {
	found := findLostGPUs(e)
	for _, rule := range []struct {
		applies func(Ending) bool
		word    func(Ending, Files) *Finding
		deed    string
	}{
		{func(end Ending) bool { return end.culprit != nil }, describeFailure, "failed"},
		{func(end Ending) bool { return end.EndedBy == ByTimeLimit }, describeTimeLimit, "reached the time limit"},
	} {
		hits := slices.DeleteFunc(slices.Clone(e.Endings), func(end Ending) bool { return !rule.applies(end) })
		if len(hits) == 0 {
			continue
		}
		f := rule.word(hits[0], e.Files)
		if len(e.Endings) > 1 {
			f.Summary = "Job " + hits[0].Job + ": " + f.Summary
		}
		if len(hits) > 1 {
			f.Evidence += " Of " + units.Plural(len(e.Endings), "job") + ", " + units.Plural(len(hits)-1, "other") + " " + rule.deed + " too."
		}
		found = append(found, *f)
	}
	return found
}
