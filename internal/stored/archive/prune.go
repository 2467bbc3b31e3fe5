package archive

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"path/filepath"
	"slices"
	"time"
)

// Pruning is a request to remove raw traces by hand.
type Pruning struct {
	// Runs are those whose raw traces may go. If WholeArchive is set, it is all that count toward the quota.
	Runs         []Run
	WholeArchive bool
	// Quota is trace_quota, where 0 is none.
	Quota int64
	// To, if set, is the most to leave.
	To *int64
	// OlderThan, if set, spares the traces that are younger.
	OlderThan *time.Duration
	// Force also removes what has no summary.
	Force  bool
	DryRun bool
	// Summarize makes the summaries that the runs lack, before any of their traces go.
	Summarize func([]Run) error
}

// target is how much may be left: nothing of the traces that were chosen by job or by age, and else the quota.
func (p Pruning) target() int64 {
	switch {
	case p.To != nil:
		return *p.To
	case !p.WholeArchive || p.OlderThan != nil:
		return 0
	}
	return cmp.Or(p.Quota, math.MaxInt64)
}

func (p Pruning) allows(file Raw) bool {
	isYoung := p.OlderThan != nil && time.Since(file.Modified) < *p.OlderThan
	neverSummarized := IsRayExport(filepath.Base(file.Path))
	return !file.Kept && !isYoung && (p.Force || !neverSummarized)
}

// Prune carries out a request, and then applies the quota. It returns an error if it removed
// nothing because summaries could not be made. Trouble with single files is in the results.
func (l Layout) Prune(p Pruning) (pruned, enforced Pruned, err error) {
	files, problems := l.candidates(p)
	plan := Pruned{Left: totalSize(files), Err: problems}
	for _, file := range files {
		if plan.Left > p.target() && p.allows(file) {
			plan.record(file)
		}
	}
	if p.DryRun {
		return plan, Pruned{}, nil
	}

	runs := l.runsOf(plan.Files)
	err = p.Summarize(runs)
	needsSummaries := !p.Force && slices.ContainsFunc(plan.Files, func(file Raw) bool { return !file.Summarized })
	if err != nil && (needsSummaries || errors.Is(err, context.Canceled)) {
		return Pruned{}, Pruned{}, fmt.Errorf("%w\nnothing was removed; --force removes the traces without their summaries", err)
	}
	pruned = removePlanned(plan, runs, p.Force)
	if p.WholeArchive {
		return pruned, l.enforceFully(p.Quota), nil
	}
	return pruned, l.Enforce(p.Quota), nil
}

// candidates lists the raw traces that a request is about, in the order in which they would go.
func (l Layout) candidates(p Pruning) ([]Raw, error) {
	if p.WholeArchive {
		return l.countedFiles()
	}
	var all []Raw
	var problems []error
	seen := map[string]bool{}
	for _, run := range p.Runs {
		files, leftAlone := run.rawFiles()
		all = append(all, files...)
		if leftAlone != nil && !seen[leftAlone.Error()] {
			seen[leftAlone.Error()] = true
			problems = append(problems, leftAlone)
		}
	}
	return all, errors.Join(problems...)
}

// runsOf reads the runs that the files belong to, each once.
func (l Layout) runsOf(files []Raw) (runs []Run) {
	seen := map[string]bool{}
	for _, file := range files {
		if seen[file.RunDir] {
			continue
		}
		seen[file.RunDir] = true
		if record, err := ReadRun(file.RunDir); err == nil {
			runs = append(runs, Run{Run: record, Dir: file.RunDir})
		}
	}
	l.confirmRawDirs(runs)
	return runs
}

// removePlanned lists the runs' files afresh, as summarising replaces a .qdstrm with an .nsys-rep.
func removePlanned(plan Pruned, runs []Run, force bool) Pruned {
	planned := map[string]bool{}
	for _, file := range plan.Files {
		planned[stem(file.Path)] = true
	}
	result := Pruned{Left: plan.Left, Err: plan.Err}
	for _, run := range runs {
		files, _ := run.rawFiles() // the plan has that error already
		for _, file := range files {
			if !planned[stem(file.Path)] {
				continue
			}
			result.Left += file.Size
			if file.Summarized || force {
				result.remove(file, "pruned by hand")
			}
		}
		NoteChange(run.Dir)
	}
	return result
}
