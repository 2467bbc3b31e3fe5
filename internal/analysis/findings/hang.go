package findings

import (
	"fmt"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/analysis/code"
	"github.com/gpuwrap/gpuwrap/internal/analysis/hangs"
	"github.com/gpuwrap/gpuwrap/internal/base/text"
	"github.com/gpuwrap/gpuwrap/internal/stored/job"
)

// lastGasp is how long ranks may move after a hang that has ended their run, as when a collective times out.
const lastGasp = 2 * time.Minute

// hungStep is a verdict, and the run that speaks for it.
type hungStep struct {
	*job.HangVerdict
	run *job.Run
}

func findHangs(e Evidence) []Finding {
	var hung []hungStep
	for _, run := range e.Runs {
		if run.Hang != nil && run.Hang.Verdict != nil && len(run.Hang.Verdict.Groups) > 0 {
			hung = append(hung, hungStep{run.Hang.Verdict, run})
		}
	}
	for _, ending := range e.Endings {
		if verdict := ending.hangBeforeTimeout(); verdict != nil {
			hung = append(hung, hungStep{verdict, ending.culprit.member.Run})
		}
	}
	// Where each rank has judged alone, those that waited for another have less to tell.
	waited := func(step hungStep) bool { return hangs.WaitsForRanks(step.Groups[0].First) }
	if others := slices.DeleteFunc(slices.Clone(hung), waited); len(others) > 0 {
		hung = others
	}
	return worstOf(hung, "run", func(step hungStep) *Finding { return step.describe(e) })
}

// hangBeforeTimeout judges a standstill that a collective's timeout ended before it was overdue. NCCL's is as long as
// hang_after by default, and aborts the rank that waited. It returns nil if there was none, or if it has its verdict.
func (e Ending) hangBeforeTimeout() *job.HangVerdict {
	if e.culprit == nil || e.culprit.blame != lostPeer && e.culprit.Code != 128+int(syscall.SIGABRT) {
		return nil
	}
	failedAt := e.culprit.At
	var ranks []job.StillRank
	var since time.Time
	tasks := 0
	for _, m := range e.members {
		if m.Group != e.culprit.member.Group {
			continue
		}
		tasks++
		switch hang := m.Hang; {
		case hang != nil && hang.Verdict != nil:
			return nil
		case hang != nil && (hang.Holds() || failedAt.Sub(hang.ClearedAt) < min(lastGasp, hang.ClearedAt.Sub(hang.Since))):
			ranks = append(ranks, hang.Ranks...)
			since = slices.MaxFunc([]time.Time{since, hang.Since}, time.Time.Compare)
		case m.Exit != nil && m.Exit.At.Before(failedAt):
			ranks = append(ranks, hangs.Exited(m.Run))
		default:
			return nil
		}
	}
	verdict := hangs.Judge(ranks)
	if verdict == nil || tasks < e.culprit.member.Tasks || len(ranks) < 2 {
		return nil
	}
	verdict.Since = since
	verdict.At = failedAt
	verdict.ClearedAt = failedAt
	return verdict
}

func (h hungStep) describe(e Evidence) *Finding {
	run := h.run
	verdict := h.HangVerdict
	isRunning := e.Running[run]
	wasEnded := Member{Run: run}.wasEndedForHang()
	odd := verdict.Groups[0].First
	end := run.StartedAt.Add(run.Elapsed())
	hasSucceeded := run.Exit != nil && run.Exit.Code == 0 && len(run.Failures) == 0 && !wasEnded && !run.WasCutShort()
	wentOn := hasSucceeded || !verdict.Holds() && (isRunning || end.Sub(verdict.ClearedAt) > lastGasp)
	if !verdict.Holds() {
		end = verdict.ClearedAt
	}

	f := hang.on(odd.Rank, odd.Node, Warning)
	f.PID = odd.PID
	f.CostNS = int64(max(end.Sub(verdict.Since), verdict.At.Sub(verdict.Since)))
	f.Where, f.Call = blamedLine(odd)
	onset := duration(int64(max(verdict.Since.Sub(run.StartedAt), 0)))
	switch {
	case wentOn:
		f.Summary = "The job stood still for " + duration(f.CostNS) + " and then went on. In that time, "
	case isRunning:
		f.Summary = "The job is hung, and has been for " + duration(f.CostNS) + ": "
	default:
		f.Summary = "The job hung after " + onset + ": "
	}
	f.Summary = text.Printable(f.Summary + hangs.Describe(verdict) + ".")

	evidence := []string{"From " + onset + " into the run, no rank made progress or moved data for " + duration(f.CostNS) + "."}
	for _, group := range verdict.Groups {
		sentence := hangs.DescribeGroup(group)
		evidence = append(evidence, strings.ToUpper(sentence[:1])+sentence[1:]+".")
	}
	evidence = append(evidence, h.earlierFailure(e.Runs)...)
	if wasEnded {
		evidence = append(evidence, "gpuwrap ended it, as --on-hang=end says.")
	}
	f.Evidence = text.Printable(strings.Join(evidence, " "))
	f.Fix = hangRemedy(verdict) + " gpuwrap stacks shows every rank's whole stack."
	if !wasEnded && !wentOn {
		f.Fix += " --on-hang=end frees the GPUs next time."
	}
	return f
}

// earlierFailure tells of a process that had failed when the standstill began, such as a pool's worker.
func (h hungStep) earlierFailure(runs []*job.Run) []string {
	for _, run := range runs {
		for _, f := range slices.Backward(run.Failures) {
			lead := h.Since.Sub(f.At)
			if run.JobID() == h.run.JobID() && run.Step == h.run.Step && lead > -noticeTime && lead < passOnTime && blameOf(f) <= bareEnd {
				place := suspect{Failure: f}.placePhrase(code.Locate(f.Frames))
				return []string{fmt.Sprintf("Just before, process %d on %s had failed%s: %s.", f.PID, run.Manifest.Node, place,
					strings.TrimSuffix(mannerOf(f), "."))}
			}
		}
	}
	return nil
}

// blamedLine is the worker's, where a rank waited for one.
func blamedLine(rank job.StillRank) (where, call *job.Frame) {
	if rank.Worker != nil && rank.Worker.Where != nil {
		return rank.Worker.Where, rank.Worker.Call
	}
	return rank.Where, rank.Call
}

func hangRemedy(verdict *job.HangVerdict) string {
	odd := verdict.Groups[0].First
	switch {
	case odd.Wait == job.WaitExited:
		return "A rank left while the others still expected it. Give every rank the same number of steps, and the same collective calls."
	case odd.Wait == job.WaitStopped:
		return "Find what stopped that process; SIGCONT lets it go on."
	case odd.Wait == job.WaitDisk || odd.Worker != nil && odd.Worker.Wait == job.WaitDisk:
		return "It waits for storage that does not answer. Tell the admins which file system that line uses."
	case odd.Wait == job.WaitLoader:
		return "A DataLoader's worker never delivered. Look at what it waits for; a lock that was held at the fork is a common cause."
	case hangs.WaitsForRanks(odd) && len(verdict.Groups) == 1:
		return "All wait in the same collective, so check that every rank was started and passes the same sizes, and then suspect the network."
	case hangs.WaitsForRanks(odd):
		return "The ranks are in different collectives. Each must make the same calls in the same order, whatever its data."
	case len(verdict.Groups) > 1:
		return "Find what that rank waits for at that line; the others only wait for it."
	}
	return "Find what that line waits for. If it is meant to take this long, raise --hang-after."
}
