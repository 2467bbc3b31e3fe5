package findings

import (
	"fmt"
	"slices"
	"strings"

	"github.com/gpuwrap/gpuwrap/internal/analysis/code"
	"github.com/gpuwrap/gpuwrap/internal/base/text"
	"github.com/gpuwrap/gpuwrap/internal/base/units"
	"github.com/gpuwrap/gpuwrap/internal/stored/job"
	"github.com/gpuwrap/gpuwrap/internal/stored/stacks"
)

const (
	// maxTasksAsked is how many tasks' last stacks are read.
	maxTasksAsked = 64
	// maxPlacesShown is how many of the ranks' lines are named.
	maxPlacesShown = 3
)

// lastPlace is a line at which ranks were when their job was ended. rank and node are the first one's.
type lastPlace struct {
	code.Place
	rank, ranks int
	node        string
}

func describeTimeLimit(e Ending, files Files) *Finding {
	stopped := slices.DeleteFunc(slices.Clone(e.members), func(m Member) bool { return !m.WasCutShort() })
	f := timeLimit.onRun(stopped[0].Run, Warning)
	f.CostNS = int64(e.Elapsed())
	f.Summary = "The job reached its time limit after " + duration(f.CostNS)
	f.Evidence = "Slurm's record says so."
	if e.slurmsCause() == "" {
		f.Evidence = "It was stopped at the end time that Slurm had given it."
	}
	f.Fix = "Ask for more with --time, or save checkpoints and resume from them. " +
		"--signal=USR1@300 warns the program five minutes before the end."
	places := lastPlaces(stopped[:min(len(stopped), maxTasksAsked)], files)
	if len(places) > 0 {
		f.Rank = places[0].rank
		f.Node = places[0].node
		f.Where = places[0].Own
		f.Call = places[0].Call
		f.Summary += ", at " + f.Where.String()
		f.Evidence += " " + placesSentence(places, len(stopped))
	}
	f.Summary = text.Printable(f.Summary + ".")
	return f
}

// lastPlaces has the line with the most ranks first.
func lastPlaces(members []Member, files Files) (places []*lastPlace) {
	byLine := map[job.Frame]*lastPlace{}
	for _, m := range members {
		snapshot := files.LastStacks(m.Run)
		if snapshot == nil {
			continue
		}
		for _, process := range snapshot.Processes {
			place := code.Locate(process.MainThread().Frames)
			// Where Slurm signals each process, a rank may have ended just before the snapshot was kept.
			wasThere := isLivingRank(process) || process.Role == stacks.RoleRank && snapshot.TakenAt.Sub(process.SeenAt) < wellBefore
			if !wasThere || place.Own == nil {
				continue
			}
			if byLine[*place.Own] == nil {
				byLine[*place.Own] = &lastPlace{Place: place, rank: process.RankIn(m.Task), node: m.Manifest.Node}
				places = append(places, byLine[*place.Own])
			}
			byLine[*place.Own].ranks++
		}
	}
	slices.SortStableFunc(places, func(a, b *lastPlace) int { return b.ranks - a.ranks })
	return places
}

func placesSentence(places []*lastPlace, tasks int) string {
	var parts []string
	for _, place := range places[:min(len(places), maxPlacesShown)] {
		parts = append(parts, units.Plural(place.ranks, "rank")+" at "+place.Own.String())
	}
	if len(places) > maxPlacesShown {
		parts = append(parts, "the rest at "+units.Plural(len(places)-maxPlacesShown, "other line"))
	}
	scope := "The last samples show "
	if tasks > maxTasksAsked {
		scope = fmt.Sprintf("The last samples of the first %d tasks show ", maxTasksAsked)
	}
	return text.Printable(scope + strings.Join(parts, "; ") + ".")
}
