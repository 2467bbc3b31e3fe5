package findings

import (
	"slices"
	"strings"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/analysis/hangs"
	"github.com/gpuwrap/gpuwrap/internal/base/text"
	"github.com/gpuwrap/gpuwrap/internal/stored/job"
)

// lastGasp is how long ranks may move after a hang that has ended their run, as when a collective times out.
const lastGasp = 2 * time.Minute

func findHangs(e Evidence) []Finding {
	judges := slices.DeleteFunc(slices.Clone(e.Runs), func(run *job.Run) bool {
		return run.Hang == nil || run.Hang.Verdict == nil || len(run.Hang.Verdict.Groups) == 0
	})
	// Where each rank has judged alone, those that waited for another have less to tell.
	waited := func(run *job.Run) bool { return hangs.WaitsForRanks(run.Hang.Verdict.Groups[0].First) }
	if others := slices.DeleteFunc(slices.Clone(judges), waited); len(others) > 0 {
		judges = others
	}
	return worstOf(judges, "run", func(run *job.Run) *Finding { return describeHang(run, e.Running[run]) })
}

func describeHang(run *job.Run, isRunning bool) *Finding {
	verdict := run.Hang.Verdict
	odd := verdict.Groups[0].First
	end := run.StartedAt.Add(run.Elapsed())
	hasSucceeded := run.Exit != nil && run.Exit.Code == 0 && !run.Hang.Ended && !run.WasCutShort()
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
	if run.Hang.Ended {
		evidence = append(evidence, "gpuwrap ended it, as --on-hang=end says.")
	}
	f.Evidence = text.Printable(strings.Join(evidence, " "))
	f.Fix = hangRemedy(verdict) + " gpuwrap stacks shows every rank's whole stack."
	if !run.Hang.Ended && !wentOn {
		f.Fix += " --on-hang=end frees the GPUs next time."
	}
	return f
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
