package render

import (
	"fmt"
	"strconv"

	"github.com/gpuwrap/gpuwrap/internal/analysis/report"
	"github.com/gpuwrap/gpuwrap/internal/stored/archive"
)

// runLabels names a run with just the parts of its key that differ within the report.
type runLabels struct {
	showJob, showStep, showAttempt bool
	// runsOfTask counts the runs of each task, which are several if a script calls gpuwrap more than once.
	runsOfTask map[report.Key]int
	// ordinal numbers those runs, from 1.
	ordinal map[report.Key]int
	// runs has the records, and isSweep means that they belong to several launches. labelsOf sets both.
	runs    map[report.Key]archive.Run
	isSweep bool
}

// labelsOf is labelRuns with the names and labels of a sweep's runs.
func labelsOf(r *report.Report) runLabels {
	l := labelRuns(r.Tasks)
	l.isSweep = len(r.Sweep) > 0
	l.runs = make(map[report.Key]archive.Run, len(r.Runs))
	for i, run := range r.Runs {
		l.runs[r.Tasks[i].Key] = run
	}
	return l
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
	if run, known := l.runs[key]; known && l.isSweep {
		return label + " of " + ownerCell(run.Name(), run.Label)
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
