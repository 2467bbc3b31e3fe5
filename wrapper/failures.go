package wrapper

import (
	"github.com/gpuwrap/gpuwrap/internal/base/environ"
	"github.com/gpuwrap/gpuwrap/internal/task/child"
)

// failureWatch is what the wrapper knows of its processes' endings.
type failureWatch struct{}

// prepareFailures adds to env what lets Python tell of its exceptions.
func (w *wrapping) prepareFailures(env environ.List) environ.List { return env }

// watchFailures records failures and SIGTERM as they happen. It does not wait.
func (w *wrapping) watchFailures(workload *child.Process) {}

// recordFailures takes in the last of them, once the workload has ended.
func (w *wrapping) recordFailures(workload *child.Process) {}
