package wrapper

import (
	"github.com/gpuwrap/gpuwrap/internal/task/child"
	"github.com/gpuwrap/gpuwrap/internal/task/usage"
)

// startMeter starts measuring the workload. finish is called once its exit is in the record.
func (w *wrapping) startMeter(workload *child.Process) (meter *usage.Meter, finish func()) {
	return usage.Start(w.family, w.kernel.Groups.Memory, &w.workspace.journal), func() {}
}
