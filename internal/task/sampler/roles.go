package sampler

import (
	"time"

	"github.com/gpuwrap/gpuwrap/internal/stored/stacks"
)

// launcherGrace is how long a process that has launched ranks is still support once they have gone.
// One that lives on beyond that has work of its own.
const launcherGrace = 3 * time.Second

// refreshRoles gives every process its role, if anything new is known.
func (f *follower) refreshRoles() {
	now := f.host.now()
	if !f.rolesAreStale && (f.rolesDue.IsZero() || now.Before(f.rolesDue)) {
		return
	}
	f.rolesAreStale = false
	f.rolesDue = time.Time{}
	for _, p := range f.processes {
		if starter := p.starter(); starter != nil && p.signs.isReviewed && !p.hasEnded {
			p.signs.wasSpawnedByTorch = p.signs.wasSpawnedByTorch || p.signs.isOffspring && p.signs.kind == unknown && starter.signs.spawnsRanks
			if starter.isLauncherOf(p) {
				starter.launchedAt = now
			}
		}
	}
	for _, p := range f.processes {
		if !p.signs.isReviewed && !p.isStuck() || p.hasEnded {
			continue
		}
		launches := now.Sub(p.launchedAt) < launcherGrace
		if launches {
			f.rolesDue = now.Add(launcherGrace)
		}
		p.role = p.chooseRole(launches)
		p.owner = p.rankAbove()
		if p.role == stacks.RoleRank {
			p.owner = p
		}
	}
}

// starter is the process that had this one started, perhaps through a shell or a fork server.
func (p *process) starter() *process {
	starter := p.parent
	for starter != nil && (starter.signs.kind == shell || starter.signs.kind == forkServer || starter.signs.kind == launcher) {
		starter = starter.parent
	}
	return starter
}

func (p *process) rankAbove() *process {
	if p.parent == nil {
		return nil
	}
	return p.parent.owner
}

// doesRanksWork means that it has been seen to do what only a rank does.
func (p *process) doesRanksWork() bool {
	// A child that is forked by hand has its parent's frames.
	isFirstSpawned := p.signs.wasSpawnedByTorch && (p.parent == nil || !p.parent.signs.wasSpawnedByTorch)
	return p.signs.usesCUDA || p.signs.callsCollectives || isFirstSpawned
}

// isLauncherOf tells a launcher of any name from a rank that has started its fellow ranks, as Lightning's first does.
func (p *process) isLauncherOf(child *process) bool {
	switch {
	case child.signs.kind != unknown || p.signs.kind != unknown:
		return false
	case !p.isPython():
		return p.rankAbove() == nil && (child.isPython() && !child.signs.isOffspring || child.signs.hasOwnMarks())
	case !child.signs.hasOwnMarks() && !child.doesRanksWork():
		return false
	}
	isFirstRank := child.signs.hasOwnMarks() && child.signs.rank != nil && *child.signs.rank == 0
	return p.signs.spawnsRanks || isFirstRank || p.signs.waitsForChildren && p.signs.marks == p.signs.inherited
}

func (p *process) chooseRole(launches bool) stacks.Role {
	s := &p.signs
	hasRankAbove := p.rankAbove() != nil
	switch {
	case s.kind == pooled:
		return stacks.RoleWorker
	case s.kind == shell || s.kind == service || s.kind == forkServer:
		return stacks.RoleSupport
	case launches && s.spawnsRanks && !s.callsCollectives:
		// Merely counting the GPUs may have started CUDA in it.
		return stacks.RoleSupport
	case s.kind == launcher && !s.wasSpawnedByTorch:
		return stacks.RoleSupport
	case s.kind == rayWorker || s.kind != utility && p.doesRanksWork():
		return stacks.RoleRank
	case launches || p.parent != nil && p.parent.signs.kind == service:
		return stacks.RoleSupport
	case s.kind != utility && s.hasOwnMarks():
		return stacks.RoleRank
	case hasRankAbove:
		return stacks.RoleWorker
	case p.parent != nil && (s.kind == utility || s.isOffspring):
		return stacks.RoleSupport
	}
	return stacks.RoleRank
}
