package report

import (
	"fmt"

	"github.com/gpuwrap/gpuwrap/internal/analysis/findings"
	"github.com/gpuwrap/gpuwrap/internal/stored/archive"
)

// endings tells the rules how each job ended.
func (r *Report) endings() []findings.Ending {
	var endings []findings.Ending
	for first, runs := range archive.ByJob(r.Runs) {
		endings = append(endings, judgeEnding(runs, func(i int) archive.State { return r.Tasks[first+i].State }))
	}
	return endings
}

// judgeEnding goes by the last attempt among one job's runs. stateOf takes a position in runs.
func judgeEnding(runs []archive.Run, stateOf func(int) archive.State) findings.Ending {
	lastAttempt := runs[len(runs)-1].Manifest.Attempt
	var members []findings.Member
	for i, run := range runs {
		if run.Manifest.Attempt != lastAttempt {
			continue
		}
		member := findings.Member{Run: run.Run, Running: stateOf(i) == archive.Running, Group: run.Step}
		if run.Launch != nil {
			member.Group = run.Launch.Group
		}
		members = append(members, member)
	}
	return findings.JudgeEnding(members)
}

// EndingSentence tells of a cancel, a preemption or a bare SIGTERM, which have no finding. Otherwise it is "".
func (r *Report) EndingSentence() string {
	endings := r.endings()
	if len(endings) == 1 {
		return endings[0].Sentence("The job")
	}
	var sentence string
	others := -1
	for _, ending := range endings {
		own := ending.Sentence("Job " + ending.Job)
		if own == "" {
			continue
		}
		others++
		if others == 0 {
			sentence = own
		}
	}
	if others > 0 {
		sentence += fmt.Sprintf(" Of the other %d, %d ended early too.", len(endings)-1, others)
	}
	return sentence
}
