package findings

import (
	"fmt"
	"strings"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/analysis/code"
	"github.com/gpuwrap/gpuwrap/internal/base/units"
	"github.com/gpuwrap/gpuwrap/internal/stored/job"
	"github.com/gpuwrap/gpuwrap/internal/stored/series"
)

// leastGain is how much of the main thread's time a line must gain to be called the change.
const leastGain = 0.15

// runChange is the change in one of a run's ranks.
type runChange struct {
	code.Change
	run *job.Run
}

// addChanges says what else was different after the fall, in the stacks of some runs and in the usage of its own.
func (s slowed) addChanges(f *Finding, runs []*job.Run, files Files) {
	var largest *runChange
	awaitedRanks := 0.0
	for _, run := range runs {
		recording := files.Stacks(run)
		if recording == nil {
			continue
		}
		for _, change := range code.Read(recording).Changes(s.before.period(), s.low.period()) {
			awaitedRanks = max(awaitedRanks, change.AwaitedRanks)
			if largest == nil || change.Main.Gain() > largest.Main.Gain() {
				largest = &runChange{change, run}
			}
		}
	}
	switch {
	case largest == nil:
	case largest.Main.Gain() >= leastGain:
		largest.name(f, s)
	case awaitedRanks >= leastGain:
		f.Evidence += " From then on it waited longer for other ranks, so the cause is in one of those, or in the network."
	default:
		f.Evidence += " Its stacks stayed much the same."
	}
	f.Evidence += s.changesInUsage(files.Usage(s.run))
}

func (s stretch) period() code.Period { return code.Period{From: s.start, To: s.end} }

// name puts the line that grew, or that of the helpers which it waits for, in the finding.
func (c *runChange) name(f *Finding, s slowed) {
	if c.run != s.run || c.Rank != nil && *c.Rank != f.Rank {
		f.Rank = c.run.Task
		f.Node = c.run.Manifest.Node
		// The fall may have been measured on another rank's GPU.
		f.GPU = ""
	}
	if c.Rank != nil {
		f.Rank = *c.Rank
	}
	f.PID = c.PID
	named := c.Main.Line
	f.Evidence += fmt.Sprintf(" The main thread's time %s rose from %s to %s.", describeWork(named), percent(c.Main.Before), percent(c.Main.After))
	if c.Helper != nil {
		named = c.Helper.Line
		f.Evidence += fmt.Sprintf(" There it waits for its workers, whose time grew most %s.", describeWork(named))
	}
	if !named.IsOwn() {
		return
	}
	f.Where = &named.Frame
	f.Call = named.Call
	f.Summary = fmt.Sprintf("%s, and the time went to %s.", strings.TrimSuffix(f.Summary, "."), shortPlace(named.Frame))
	f.Fix = fmt.Sprintf("Find why %s takes longer from then on: other data, a cache that ran out, slower storage, or a list that keeps growing.",
		shortPlace(named.Frame))
	if c.Main.Activity == code.Evaluation && c.Main.Before < leastGain/3 {
		f.Severity = Note
		f.Summary = strings.Replace(f.Summary, "The job slowed down", "The job went on to evaluation", 1)
		f.Fix = "If that phase matters, give it larger batches or more loader workers, or run it as a job of its own."
	}
}

// telltales are the figures whose change may explain a fall. A change counts if it doubles or halves the figure, and is at least that large.
var telltales = []struct {
	metric job.Metric
	name   string
	least  float64
	format func(float64) string
}{
	{job.CPUCores, "CPU use", 0.5, func(cores float64) string { return fmt.Sprintf("%.1f cores", cores) }},
	{job.Memory, "memory", float64(units.GiB), func(bytes float64) string { return units.Size(int64(bytes)) }},
	{job.DiskRead, "reading from disk", float64(5 * units.MiB), bytesPerSecond},
	{job.DiskWrite, "writing to disk", float64(5 * units.MiB), bytesPerSecond},
	{job.NetworkReceive, "the node's incoming traffic", float64(20 * units.MiB), bytesPerSecond},
}

func bytesPerSecond(rate float64) string { return units.Size(int64(rate)) + "/s" }

func (s slowed) changesInUsage(usage series.Set) string {
	var changes []string
	for _, telltale := range telltales {
		before, wasKnown := meanDuring(usage[series.Task], telltale.metric, s.before)
		after, isKnown := meanDuring(usage[series.Task], telltale.metric, s.low)
		larger := max(before, after)
		smaller := min(before, after)
		if wasKnown && isKnown && larger >= 2*smaller && larger-smaller >= telltale.least {
			changes = append(changes, fmt.Sprintf("%s went from %s to %s", telltale.name, telltale.format(before), telltale.format(after)))
		}
	}
	if len(changes) == 0 {
		return ""
	}
	return " Meanwhile " + strings.Join(changes, ", and ") + "."
}

// meanDuring averages a metric over the points whose middle lies in a stretch. points may be nil.
func meanDuring(points *series.Series, metric job.Metric, during stretch) (mean float64, known bool) {
	if points == nil {
		return 0, false
	}
	var sum float64
	var length time.Duration
	for i := range points.Points {
		point := &points.Points[i]
		middle := point.Start.Add(point.End.Sub(point.Start) / 2)
		value, _ := point.Get(metric)
		if !middle.Before(during.start) && middle.Before(during.end) {
			sum += value.Mean * value.Known.Seconds()
			length += value.Known
		}
	}
	if length <= 0 {
		return 0, false
	}
	return sum / length.Seconds(), true
}
