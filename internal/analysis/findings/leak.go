package findings

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/base/units"
	"github.com/gpuwrap/gpuwrap/internal/stored/job"
	"github.com/gpuwrap/gpuwrap/internal/stored/series"
)

const (
	// leakSuspects is how many runs' series are read in the search for a leak.
	leakSuspects = 6
	// leakParts is how many parts a stretch of time is cut into. Memory must rise from each to the next.
	leakParts = 5
	// fastestLeak tells a leak from one large allocation, which fills memory as fast as the kernel can hand it out.
	fastestLeak = float64(256 * units.MiB)
	// leakHorizon is how soon a leak must reach the limit to be a warning.
	leakHorizon = 24 * time.Hour
)

// leakBar is the least that counts as a leak.
type leakBar struct {
	span  time.Duration
	bytes int64
}

// A kill makes any steady growth worth telling. A job that still runs may yet be loading its data.
var (
	beforeAKill  = leakBar{3 * time.Second, 32 * units.MiB}
	inAnEndedRun = leakBar{15 * time.Second, 128 * units.MiB}
	whileRunning = leakBar{10 * time.Minute, 128 * units.MiB}
)

// leak is steady growth that went on to the end of a run.
type leak struct {
	run       *job.Run
	span      time.Duration
	bytes     int64
	perSecond float64
	isShared  bool
}

func (l *leak) sentence() string {
	what := "memory"
	if l.isShared {
		what = "shared memory"
	}
	return fmt.Sprintf("Task %d's %s grew steadily, by %s, for %s.", l.run.Task, what, growthRate(l.perSecond), units.Duration(l.span))
}

func (l *leak) fix() string {
	if l.isShared {
		return "Find the leak: look for files in /dev/shm or shared tensors that each step makes and never removes."
	}
	return "Find the leak: look for something that each step adds to and never empties, such as a list of losses or batches."
}

// growthRate picks a unit of time that gives a figure worth reading.
func growthRate(perSecond float64) string {
	switch {
	case perSecond >= float64(units.MiB):
		return units.Size(int64(perSecond)) + " a second"
	case 60*perSecond >= float64(units.MiB):
		return units.Size(int64(60*perSecond)) + " a minute"
	}
	return units.Size(int64(3600*perSecond)) + " an hour"
}

// largestRuns returns the few runs with the highest peaks.
func largestRuns(runs []*job.Run) []*job.Run {
	byPeak := func(a, b *job.Run) int { return cmp.Compare(b.Usage.PeakMemory, a.Usage.PeakMemory) }
	sorted := slices.SortedStableFunc(slices.Values(runs), byPeak)
	return sorted[:min(len(sorted), leakSuspects)]
}

// findLeaks is for runs that did not run out of memory.
func findLeaks(e Evidence, pools []*pool) []Finding {
	barOf := func(run *job.Run) leakBar {
		if e.Running[run] {
			return whileRunning
		}
		return inAnEndedRun
	}
	poolOf := map[*job.Run]*pool{}
	var suspects []*job.Run
	for _, p := range pools {
		for _, run := range p.runs {
			bar := barOf(run)
			// An earlier release noted no time for the peak, and its series counts mapped files too.
			peakedLate := run.Usage.PeakAt.After(run.StartedAt.Add(run.Elapsed() * 3 / 4))
			if peakedLate && run.Elapsed() >= bar.span && run.Usage.PeakMemory >= bar.bytes {
				suspects = append(suspects, run)
				poolOf[run] = p
			}
		}
	}
	var leaks []*leak
	for _, run := range largestRuns(suspects) {
		grown := findGrowth(run, e.Files, run.StartedAt.Add(run.Elapsed()), barOf(run))
		if grown != nil && 10*grown.bytes >= run.Usage.PeakMemory {
			leaks = append(leaks, grown)
		}
	}
	if len(leaks) == 0 {
		return nil
	}
	fastest := slices.MaxFunc(leaks, func(a, b *leak) int { return cmp.Compare(a.perSecond, b.perSecond) })
	return []Finding{fastest.finding(poolOf[fastest.run], suspects)}
}

// finding takes the other suspects under the same limit to leak alike, as the ranks of one program do.
func (l *leak) finding(p *pool, suspects []*job.Run) Finding {
	f := memoryLeak.onRun(l.run, Note)
	f.Summary = fmt.Sprintf("The job seems to leak memory, at %s.", growthRate(l.perSecond))
	f.Evidence = l.sentence()
	f.Fix = l.fix()
	if p.limit <= 0 {
		return *f
	}
	leaking := mostAtOnce(slices.DeleteFunc(slices.Clone(suspects), func(run *job.Run) bool {
		return run.Manifest.Node != l.run.Manifest.Node || run.JobID() != l.run.JobID() || run.Step != l.run.Step
	}), func(*job.Run) int64 { return 1 })
	const longest = 365 * 24 * time.Hour
	seconds := float64(max(p.limit-p.need, 0)) / (l.perSecond * float64(leaking))
	left := time.Duration(min(seconds, longest.Seconds()) * float64(time.Second))
	f.Evidence += fmt.Sprintf(" At that rate it would reach its limit of %s in another %s.", units.Size(p.limit), units.Duration(left))
	if left < max(leakHorizon, l.run.Elapsed()) {
		f.Severity = Warning
	}
	return *f
}

// findGrowth returns the steady growth that lasted until end, or nil. A program's
// start always grows, so it tries the last three quarters of the run, and then less.
func findGrowth(run *job.Run, files Files, end time.Time, bar leakBar) *leak {
	task := files.Usage(run)[series.Task]
	if task == nil {
		return nil
	}
	levels := untilPeak(levelsOf(task.Points, job.Memory, end))
	if len(levels) < leakParts {
		return nil
	}
	last := levels[len(levels)-1]
	age := last.at.Sub(run.StartedAt)
	// Memory that has been level for a while was loaded, not leaked.
	if end.Sub(last.at) > max(age/8, 2*time.Second) {
		return nil
	}
	for _, span := range []time.Duration{age * 3 / 4, age / 2, age / 4} {
		from := last.at.Add(-span)
		perSecond := steadyRise(levels, from, span)
		bytes := int64(perSecond * span.Seconds())
		// Within seconds, only a slow rise can be told from an allocation on a busy node.
		isAllocation := perSecond > fastestLeak || span < 10*time.Second && perSecond > fastestLeak/2
		if span < bar.span || bytes < bar.bytes+run.Usage.TracingMemory || isAllocation {
			continue
		}
		shared := steadyRise(levelsOf(task.Points, job.SharedMemory, last.at), from, span)
		return &leak{run: run, span: span, bytes: bytes, perSecond: perSecond, isShared: 2*shared > perSecond}
	}
	return nil
}

// memoryLevel is a metric at one time.
type memoryLevel struct {
	at    time.Time
	bytes float64
}

func levelsOf(points []series.Point, metric job.Metric, end time.Time) (levels []memoryLevel) {
	for i := range points {
		if value, known := points[i].Get(metric); known && points[i].Start.Before(end) {
			levels = append(levels, memoryLevel{points[i].End, value.Mean})
		}
	}
	return levels
}

// untilPeak drops what follows the highest level, such as the fall as the processes exit.
func untilPeak(levels []memoryLevel) []memoryLevel {
	if len(levels) == 0 {
		return nil
	}
	highest := slices.MaxFunc(levels, func(a, b memoryLevel) int { return cmp.Compare(a.bytes, b.bytes) })
	return levels[:slices.Index(levels, highest)+1]
}

// steadyRise returns the growth a second over a span, or 0 unless it is even throughout.
// It goes by the floor of each part, which a sawtooth does not raise.
func steadyRise(levels []memoryLevel, from time.Time, span time.Duration) float64 {
	floors := slices.Repeat([]memoryLevel{{bytes: math.Inf(1)}}, leakParts)
	var highestBefore float64
	for _, l := range levels {
		if l.at.Before(from) {
			highestBefore = max(highestBefore, l.bytes)
			continue
		}
		part := min(int(leakParts*float64(l.at.Sub(from))/float64(max(span, 1))), leakParts-1)
		if l.bytes < floors[part].bytes {
			floors[part] = l
		}
	}
	first := floors[0]
	last := floors[leakParts-1]
	// A climb back to an earlier height is one tooth of a saw.
	if slices.ContainsFunc(floors, func(l memoryLevel) bool { return l.at.IsZero() }) || last.bytes <= highestBefore {
		return 0
	}
	// A cache that is filling up grows ever more slowly.
	if middle := floors[leakParts/2]; 2*(last.bytes-middle.bytes) < middle.bytes-first.bytes {
		return 0
	}
	meanStep := (last.bytes - first.bytes) / (leakParts - 1)
	for i := 1; i < leakParts; i++ {
		if step := floors[i].bytes - floors[i-1].bytes; step <= meanStep/3 || step > 2.5*meanStep {
			return 0
		}
	}
	return (last.bytes - first.bytes) / last.at.Sub(first.at).Seconds()
}
