package findings

import (
	"github.com/gpuwrap/gpuwrap/internal/stored/job"
	"github.com/gpuwrap/gpuwrap/internal/stored/series"
	"github.com/gpuwrap/gpuwrap/internal/stored/stacks"
)

// Files reads what lies beside a run's record. Each result is nil if there is none.
// Each call reads a file, so a rule asks only about the few runs that it has reason to.
type Files interface {
	Stacks(*job.Run) *stacks.Recording
	LastStacks(*job.Run) *stacks.Snapshot
	Usage(*job.Run) series.Set
}

type noFiles struct{}

func (noFiles) Stacks(*job.Run) *stacks.Recording    { return nil }
func (noFiles) LastStacks(*job.Run) *stacks.Snapshot { return nil }
func (noFiles) Usage(*job.Run) series.Set            { return nil }
