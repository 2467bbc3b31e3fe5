package report

import (
	"cmp"
	"slices"
	"strconv"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/analysis/code"
	"github.com/gpuwrap/gpuwrap/internal/stored/archive"
)

// sumActivities divides the time for which the runs held their GPUs. The runs that were read stand for all.
func sumActivities(runs []archive.Run, read []runCode) []code.Activity {
	if !slices.ContainsFunc(read, func(run runCode) bool { return len(run.activities) > 0 }) {
		return []code.Activity{}
	}
	// Seconds, since the nanoseconds of a large job do not fit in an integer.
	type seconds struct{ plain, gpu float64 }
	held := gpusHeld(runs)
	var all, sampled seconds
	for i, run := range runs {
		all.plain += run.Elapsed().Seconds()
		all.gpu += run.Elapsed().Seconds() * held[i]
	}
	byName := map[string]seconds{}
	for _, run := range read {
		add := func(name string, spent time.Duration) {
			gpu := spent.Seconds() * held[run.position]
			byName[name] = seconds{byName[name].plain + spent.Seconds(), byName[name].gpu + gpu}
			sampled = seconds{sampled.plain + spent.Seconds(), sampled.gpu + gpu}
		}
		rest := runs[run.position].Elapsed()
		for name, spent := range run.activities {
			add(name, spent)
			rest -= spent
		}
		add(code.Unknown, max(rest, 0))
	}
	activities := []code.Activity{}
	for name, spent := range byName {
		if spent.plain <= 0 {
			continue
		}
		activity := code.Activity{Name: name, Share: spent.plain / sampled.plain}
		activity.TimeNS = fromSeconds(activity.Share * all.plain)
		if sampled.gpu > 0 {
			activity.Share = spent.gpu / sampled.gpu
			activity.GPUNS = fromSeconds(activity.Share * all.gpu)
		}
		activities = append(activities, activity)
	}
	slices.SortFunc(activities, func(a, b code.Activity) int {
		return cmp.Or(cmp.Compare(b.Share, a.Share), cmp.Compare(a.Name, b.Name))
	})
	return activities
}

func fromSeconds(seconds float64) time.Duration {
	const most = 9e18 // nearly all that a Duration holds
	return time.Duration(min(max(seconds*1e9, 0), most))
}

// gpusHeld counts each run's GPUs. Runs that hold a GPU at the same time share it, so that it counts once.
func gpusHeld(runs []archive.Run) []float64 {
	type identity struct{ job, node, gpu string }
	holders := map[identity][]int{}
	for i, run := range runs {
		for position, gpu := range run.Limits.GPUs {
			id := identity{run.JobID(), run.Manifest.Node, cmp.Or(gpu.UUID, strconv.Itoa(position))}
			holders[id] = append(holders[id], i)
		}
	}
	held := make([]float64, len(runs))
	for _, sharing := range holders {
		slices.SortFunc(sharing, func(a, b int) int { return runs[a].StartedAt.Compare(runs[b].StartedAt) })
		var sum, union float64
		var reached time.Time
		for _, i := range sharing {
			length := runs[i].Elapsed()
			end := runs[i].StartedAt.Add(length)
			sum += length.Seconds()
			if end.After(reached) {
				union += min(end.Sub(reached), length).Seconds()
				reached = end
			}
		}
		for _, i := range sharing {
			if sum > 0 {
				held[i] += union / sum
			}
		}
	}
	return held
}
