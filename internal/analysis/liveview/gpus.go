package liveview

import (
	"cmp"
	"math"
	"slices"

	"github.com/gpuwrap/gpuwrap/internal/analysis/live"
	"github.com/gpuwrap/gpuwrap/internal/stored/job"
	"github.com/gpuwrap/gpuwrap/internal/stored/stacks"
	"github.com/gpuwrap/gpuwrap/internal/task/present"
)

// GPU is one GPU's last minute. A figure that is unknown is nil.
type GPU struct {
	Node string `json:"node"`
	job.GPU
	Step string `json:"step"`
	// Tasks were given it. Ranks are those that have a context on it, or else all of those tasks' ranks.
	Tasks []int `json:"tasks"`
	Ranks []int `json:"ranks"`
	// Loads has a percentage for each second, oldest first.
	Loads     []*int   `json:"load_percent"`
	MeanLoad  *float64 `json:"mean_load_percent"`
	UsedBytes *float64 `json:"memory_used_bytes"`
	Watts     *float64 `json:"power_watts"`
	// Live is false if its minute is the last in the archive.
	Live bool `json:"live"`
	// Note says why figures are missing.
	Note string `json:"note,omitempty"`

	// users are the ranks that are known to use it.
	users []int
}

// gpusOf lists the GPUs of the tasks that run, each once however many share it.
func gpusOf(tasks []live.Task) []*GPU {
	type gpuKey struct{ node, name string }
	gpus := []*GPU{}
	byKey := map[gpuKey]*GPU{}
	for i := range tasks {
		task := &tasks[i]
		if task.HasEnded() {
			continue
		}
		for _, reported := range task.GPUs {
			key := gpuKey{task.Node, reported.Label()}
			if byKey[key] == nil {
				byKey[key] = &GPU{Node: task.Node, GPU: reported.GPU, Step: task.Step, Ranks: []int{}}
				gpus = append(gpus, byKey[key])
			}
			byKey[key].add(task, reported)
		}
	}
	for _, one := range gpus {
		if len(one.users) > 0 {
			one.Ranks = one.users
		}
		one.Ranks = distinct(one.Ranks)
		one.Tasks = distinct(one.Tasks)
	}
	return gpus
}

func (g *GPU) add(task *live.Task, reported present.GPU) {
	// Ranks are numbered within a step, so only the first step that has the GPU is named.
	if task.Step == g.Step {
		g.Tasks = append(g.Tasks, task.Task.Task)
		g.addRanks(task, reported.PIDs)
	}
	isBetter := len(reported.Load) > 0 && (g.MeanLoad == nil || task.Live && !g.Live)
	if g.Loads == nil || isBetter {
		g.setFigures(reported)
		g.Live = task.Live
	}
}

func (g *GPU) addRanks(task *live.Task, pids []int) {
	for _, process := range task.Stacks.Processes {
		if process.Role != stacks.RoleRank || process.Ended {
			continue
		}
		rank := process.RankIn(task.Task.Task)
		g.Ranks = append(g.Ranks, rank)
		if slices.Contains(pids, process.PID) {
			g.users = append(g.users, rank)
		}
	}
}

func (g *GPU) setFigures(reported present.GPU) {
	g.UsedBytes = reported.UsedBytes
	g.Watts = reported.Watts
	g.Note = reported.Note
	g.Loads = make([]*int, present.Seconds)
	for i, load := range reported.Load[:min(len(reported.Load), present.Seconds)] {
		if load <= 100 {
			g.Loads[i] = new(int(load))
		}
	}
	g.MeanLoad = meanOf(g.Loads)
}

func meanOf(loads []*int) *float64 {
	var sum, known float64
	for _, load := range loads {
		if load != nil {
			sum += float64(*load)
			known++
		}
	}
	if known == 0 {
		return nil
	}
	return new(math.Round(10*sum/known) / 10)
}

// leastBusyFirst puts those whose load is unknown before all.
func leastBusyFirst(gpus []*GPU) []*GPU {
	unknown := -1.0
	return slices.SortedStableFunc(slices.Values(gpus), func(a, b *GPU) int {
		return cmp.Compare(*cmp.Or(a.MeanLoad, &unknown), *cmp.Or(b.MeanLoad, &unknown))
	})
}
