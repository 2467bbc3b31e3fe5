package summarize

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/base/units"
	"github.com/gpuwrap/gpuwrap/internal/system/cgroup"
	"github.com/gpuwrap/gpuwrap/internal/system/proc"
	"github.com/gpuwrap/gpuwrap/internal/system/slurm"
	"github.com/gpuwrap/gpuwrap/internal/task/nsys"
	"github.com/gpuwrap/gpuwrap/internal/task/peers"
)

// makeRoom waits until converting a file cannot cost a job its memory: one
// conversion at a time, none beside a live workload, and only if it fits.
func (s *Summarizer) makeRoom(ctx context.Context, path string) (release func(), err error) {
	s.converting.Lock()
	endTurn, err := s.takeTurnInJob(ctx)
	if err != nil {
		s.converting.Unlock()
		return nil, err
	}
	release = func() {
		endTurn()
		s.converting.Unlock()
	}
	if err := s.checkMemory(path); err != nil {
		release()
		return nil, err
	}
	return release, nil
}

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
	if err := s.awaitWorkloads(ctx, allocation.ID); err != nil {
		_ = turn.Close()
		return nil, err
	}
	return func() { _ = turn.Close() }, nil
}

// awaitWorkloads spends s.Wait once, however many files there are.
func (s *Summarizer) awaitWorkloads(ctx context.Context, jobID string) error {
	const step = 50 * time.Millisecond
	isOtherWorkload := func(wrapper int) bool { return !isAncestor(wrapper) }
	for slices.ContainsFunc(peers.Live(jobID), isOtherWorkload) {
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

// checkMemory fails if converting the file would pass the memory limit.
func (s *Summarizer) checkMemory(path string) error {
	info, err := os.Stat(path)
	if err != nil {
		return err
	}
	groups, _ := cgroup.Self(cmp.Or(s.root, "/")) // without cgroups there is no limit to respect
	need, _ := nsys.ConversionCost(info.Size())
	room, limited := cgroup.Headroom(groups.Memory.MemoryLimits())
	if limited && room < need {
		return fmt.Errorf("nsys needs about %s for it, and the memory limit here leaves %s", units.Size(need), units.Size(max(room, 0)))
	}
	return nil
}
