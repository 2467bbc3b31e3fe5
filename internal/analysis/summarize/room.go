package summarize

import (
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
	release = s.converting.Unlock
	if allocation, inJob := slurm.Env(s.Env.Get).ReadJob(); inJob {
		turn, err := peers.TakeTurn(ctx, allocation.ID)
		if err != nil {
			release()
			return nil, err
		}
		release = func() {
			_ = turn.Close()
			s.converting.Unlock()
		}
		if err := s.awaitWorkloads(allocation.ID); err != nil {
			release()
			return nil, err
		}
	}
	if err := fits(path); err != nil {
		release()
		return nil, err
	}
	return release, nil
}

// awaitWorkloads spends the Patience once, however many files there are.
func (s *Summarizer) awaitWorkloads(jobID string) error {
	const step = 50 * time.Millisecond
	for slices.ContainsFunc(peers.Live(jobID), func(pid int) bool { return !isAncestor(pid) }) {
		if s.Patience <= 0 {
			return errors.New("a workload of this job is running on this node")
		}
		time.Sleep(step)
		s.Patience -= step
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

func fits(path string) error {
	info, err := os.Stat(path)
	if err != nil {
		return err
	}
	groups, _ := cgroup.Self("/") // without cgroups there is no limit to respect
	need, _ := nsys.ConversionCost(info.Size())
	if room, limited := cgroup.Headroom(groups.Memory.MemoryLimits()); limited && room < need {
		return fmt.Errorf("nsys needs about %s for it, and the memory limit here leaves %s", units.Size(need), units.Size(max(room, 0)))
	}
	return nil
}
