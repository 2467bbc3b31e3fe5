// Package sampler follows the stacks of a workload's processes for the whole run.
package sampler

import "github.com/gpuwrap/gpuwrap/internal/stored/stacks"

// Sampler samples one task. Any goroutine may use it. A nil Sampler, as under --stacks=false, has seen nothing.
type Sampler struct{}

// Latest returns the last that was seen of each process, without another look. It never waits for the workload.
func (s *Sampler) Latest() stacks.Snapshot { return stacks.Snapshot{} }

// Look is Latest after one more look at every process. It gives that look two seconds at most.
func (s *Sampler) Look() stacks.Snapshot { return stacks.Snapshot{} }

// LastSeen returns the last that was seen of one process, which may have ended a little while ago.
func (s *Sampler) LastSeen(pid int) (stacks.Process, bool) { return stacks.Process{}, false }

// Keep makes Latest the run's last stacks, which no later sample replaces. The next save stores them.
// Keep(stacks.Latest) undoes that. Stacks that were kept for a hang are not replaced by those of a SIGTERM.
func (s *Sampler) Keep(occasion stacks.Occasion) {}
