package render

import (
	"fmt"
	"strconv"

	"github.com/gpuwrap/gpuwrap/internal/analysis/report"
)

// runLabels names a run with just the parts of its key that differ within the report.
type runLabels struct {
	showJob, showStep, showAttempt bool
	// runsOfTask counts the runs of each task, which are several if a script calls gpuwrap more than once.
	runsOfTask map[report.Key]int
	// ordinal numbers those runs, from 1.
	ordinal map[report.Key]int
}

func labelRuns(tasks []report.Task) runLabels {
	l := runLabels{runsOfTask: make(map[report.Key]int, len(tasks)), ordinal: make(map[report.Key]int, len(tasks))}
	for i := range tasks {
		key := tasks[i].Key
		l.showJob = l.showJob || key.Job != tasks[0].Job
		l.showStep = l.showStep || key.Step != tasks[0].Step
		l.showAttempt = l.showAttempt || key.Attempt != tasks[0].Attempt
		l.runsOfTask[withoutInvocation(key)]++
		l.ordinal[key] = l.runsOfTask[withoutInvocation(key)]
	}
	return l
}

func withoutInvocation(key report.Key) report.Key {
	key.Invocation = ""
	return key
}

func (l runLabels) of(key report.Key) string {
	label := strconv.Itoa(key.Task)
	if key.Job == "" {
		return label
	}
	if l.showStep {
		label = key.Step + "." + label
	}
	if l.showJob {
		label = key.Job + "." + label
	}
	if l.runsOfTask[withoutInvocation(key)] > 1 {
		label += fmt.Sprintf(" run %d", l.ordinal[key])
	}
	if l.showAttempt {
		label += fmt.Sprintf(" try %d", key.Attempt+1)
	}
	return label
}
