package summarize

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/base/units"
	"github.com/gpuwrap/gpuwrap/internal/system/cgroup"
	"github.com/gpuwrap/gpuwrap/internal/system/proc"
	"github.com/gpuwrap/gpuwrap/internal/system/slurm"
	"github.com/gpuwrap/gpuwrap/internal/task/peers"
)

// takeTurnInJob waits for the job's other conversions and workloads on this node. Outside a job it does nothing.
func (s *Summarizer) takeTurnInJob(ctx context.Context) (endTurn func(), err error) {
	allocation, inJob := slurm.Env(s.Env.Get).ReadJob()
	if !inJob {
		return func() {}, nil
	}
	turn, err := peers.TakeTurn(ctx, allocation.ID)
	if err != nil {
		return nil, err
	}
	if err := s.awaitWorkloads(ctx); err != nil {
		_ = turn.Close()
		return nil, err
	}
	return func() { _ = turn.Close() }, nil
}

// awaitWorkloads spends s.Wait once, however many files there are.
func (s *Summarizer) awaitWorkloads(ctx context.Context) error {
	const step = 50 * time.Millisecond
	for s.hasLiveWorkloads() {
		if s.waited >= s.Wait {
			return errors.New("a workload of this job is running on this node")
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(step):
			s.waited += step
		}
	}
	return nil
}

func (s *Summarizer) hasLiveWorkloads() bool {
	allocation, inJob := slurm.Env(s.Env.Get).ReadJob()
	return inJob && slices.ContainsFunc(peers.Live(allocation.ID), func(wrapper int) bool { return !isAncestor(wrapper) })
}

// isAncestor recognises a wrapper whose workload, such as a script, asked for this work.
func isAncestor(pid int) bool {
	for parent := os.Getppid(); parent > 1; {
		if parent == pid {
			return true
		}
		stat, _ := proc.Host.Stat(parent)
		parent = stat.Parent
	}
	return false
}

// roomFor returns the memory that conversions may take together. It fails if even this one would pass the memory limit.
func (s *Summarizer) roomFor(need int64) (int64, error) {
	root := cmp.Or(s.root, "/")
	groups, _ := cgroup.Self(root) // without cgroups there is no limit to respect
	room, limited := cgroup.Headroom(groups.Memory.MemoryLimits())
	if limited && room < need {
		return 0, fmt.Errorf("nsys needs about %s for it, and the memory limit here leaves %s", units.Size(need), units.Size(max(room, 0)))
	}
	// A login node has other users.
	fair := availableMemory(root) / 4
	if limited {
		return min(room-ownMemory, 2*fair), nil
	}
	return fair, nil
}

// ownMemory is the most that reading the exports takes.
const ownMemory = 128 * units.MiB

// availableMemory is 0 if the kernel does not say.
func availableMemory(root string) int64 {
	meminfo, _ := proc.ReadKernelFile(filepath.Join(root, "proc/meminfo"))
	kibibytes, _ := proc.Field(meminfo, "MemAvailable:")
	return kibibytes * units.KiB
}
