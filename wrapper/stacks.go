package wrapper

import "github.com/gpuwrap/gpuwrap/internal/task/child"

// startStacks starts sampling, unless the settings turn it off.
func (w *wrapping) startStacks(workload *child.Process) {}

// stopStacks is called once the workload has ended.
func (w *wrapping) stopStacks() {}
