package report

import (
	"fmt"
	"path/filepath"
	"slices"

	"github.com/gpuwrap/gpuwrap/internal/base/text"
	"github.com/gpuwrap/gpuwrap/internal/base/units"
	"github.com/gpuwrap/gpuwrap/internal/stored/job"
)

// withUnwrapped keeps a verdict from speaking for what happened outside gpuwrap.
func (r *Report) withUnwrapped(verdict string) string {
	if slices.ContainsFunc(r.Jobs, func(j Job) bool { return j.EndUnknown }) {
		subject := "the job"
		if len(r.Jobs) > 1 {
			subject = "some of these jobs"
		}
		return "Slurm does not say whether " + subject + " succeeded, or met a cancel, a requeue or a time limit. " + verdict
	}
	if len(r.Jobs) != 1 || r.Runs[len(r.Runs)-1].Remainder == nil {
		return verdict
	}
	remainder := r.Runs[len(r.Runs)-1].Remainder
	whole := remainder.Whole
	pattern := fmt.Sprintf("/attempt%d-step%s-*", whole.Manifest.Attempt, job.WholeJob)
	rest := fmt.Sprintf("Of the job's %s, %s ran under gpuwrap. For all of it, run: gpuwrap report %s",
		units.Duration(whole.Elapsed()), units.Duration(remainder.Wrapped), text.ShellWord(filepath.Dir(whole.Dir))+pattern)
	if remainder.HasFailed {
		verdict = fmt.Sprintf("The job failed outside gpuwrap, with status %d. %s", whole.Exit.Code, verdict)
	}
	return verdict + " " + text.Printable(rest)
}
