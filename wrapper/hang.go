package wrapper

import "github.com/gpuwrap/gpuwrap/internal/task/child"

// watchForHang runs until the workload has ended.
func (w *wrapping) watchForHang(workload *child.Process) {}
