package hangs

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/gpuwrap/gpuwrap/internal/base/text"
	"github.com/gpuwrap/gpuwrap/internal/base/units"
	"github.com/gpuwrap/gpuwrap/internal/stored/job"
)

// maxNameWidth keeps a sentence short, whatever the user's files and functions are called.
const maxNameWidth = 120

// Describe says who is to blame and where the others wait, as in "rank 2 on n1 stays at train.py:9 in load,
// while 3 ranks wait at train.py:14 in step (barrier)". The verdict must have a group.
func Describe(verdict *job.HangVerdict) string {
	odd := verdict.Groups[0]
	if len(verdict.Groups) == 1 && odd.Count > 1 {
		return fmt.Sprintf("all %s wait %s", units.Plural(odd.Count, "rank"), place(odd.First, false))
	}
	if len(verdict.Groups) == 1 {
		return describeGroup(odd, "stays", "stay", false)
	}
	others := verdict.Groups[1]
	shareALine := orZero(odd.First.Where) == orZero(others.First.Where)
	sentence := describeGroup(odd, "stays", "stay", shareALine) + ", while "
	if others.Count > 1 && others.First.Wait != job.WaitExited {
		sentence += fmt.Sprintf("%s wait %s", units.Plural(others.Count, "rank"), place(others.First, shareALine))
	} else {
		sentence += describeGroup(others, "waits", "wait", shareALine)
	}
	if rest := verdict.Ranks - odd.Count - others.Count; rest > 0 {
		sentence += fmt.Sprintf(", with %s elsewhere", units.Plural(rest, "rank"))
	}
	return sentence
}

// DescribeGroup says where one group stands, in full.
func DescribeGroup(g job.StillGroup) string { return describeGroup(g, "is", "are", true) }

func describeGroup(g job.StillGroup, singular, plural string, inDepth bool) string {
	who := fmt.Sprint("rank ", g.First.Rank)
	if g.First.Node != "" {
		who += " on " + clip(g.First.Node)
	}
	verb := singular
	exited := " has exited"
	if g.Count > 1 {
		who += " and " + units.Plural(g.Count-1, "other")
		verb = plural
		exited = " have exited"
	}
	if g.First.Wait == job.WaitExited {
		return who + exited
	}
	return who + " " + verb + " " + place(g.First, inDepth)
}

// place is a rank's line, with the library's function that it called. inDepth names the innermost frame instead.
func place(rank job.StillRank, inDepth bool) string {
	words := "in " + clip(cmp.Or(rank.Program, "its program"))
	if rank.Where != nil {
		words = "at " + clip(rank.Where.String())
	}
	var remarks []string
	switch {
	case inDepth && rank.Innermost != nil:
		remarks = append(remarks, clip(rank.Innermost.String()))
	case rank.Wait == job.WaitLoader:
		remarks = append(remarks, "DataLoader")
	case rank.Wait == job.WaitCollective && rank.Innermost != nil:
		remarks = append(remarks, clip(rank.Innermost.Function))
	case rank.Call != nil:
		remarks = append(remarks, clip(rank.Call.Function))
	}
	if rank.Wait == job.WaitStopped {
		remarks = append(remarks, "stopped by a signal or a debugger")
	}
	if len(remarks) > 0 {
		words += " (" + strings.Join(remarks, "; ") + ")"
	}
	if rank.Worker != nil {
		worker := *rank.Worker
		worker.Worker = nil
		words += ", with a worker stuck " + place(worker, false)
	}
	return words
}

func clip(name string) string { return text.Clip(name, maxNameWidth) }
