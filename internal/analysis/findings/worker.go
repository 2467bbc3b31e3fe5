package findings

import (
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/analysis/measure"
	"github.com/gpuwrap/gpuwrap/internal/base/text"
	"github.com/gpuwrap/gpuwrap/internal/base/units"
	"github.com/gpuwrap/gpuwrap/internal/stored/job"
)

// Worker is one process on one GPU, in the trace that shows it best.
type Worker struct {
	measure.Worker
	Rank int
	Node string
	GPU  measure.GPU
	// Sharers counts the trace's other processes on that GPU.
	Sharers int
	// Epoch is the wall-clock time from which its times count.
	Epoch int64
	// Group is the same for the workers that may wait for each other.
	Group string
	// Run is the run that it belongs to, or nil for a loose file.
	Run *job.Run
	// Source names the job or file for a command line.
	Source string
	IsFile bool
	// AllSources names all the loose files that it is among, in their order.
	AllSources []string
	// Untraced is how long the task ran in steady state outside this trace.
	Untraced time.Duration
	// Unseen counts the tasks or files of its group that show no steady state.
	Unseen   int
	Examples Examples
	// Program is zero for a summary that is too old to have it.
	Program measure.Program
	// RanOn means that its program went on after the trace, and RawIsGone that no timeline can be made of that any more.
	RanOn, RawIsGone bool
	// Excerpts reads those of its trace. It may be nil.
	Excerpts func() []measure.Excerpt

	// siblings counts its run's processes that have a steady state, itself among them.
	siblings int
	// blamed is the time that another finding has already explained.
	blamed measure.Times
	// savingCap, unless 0, limits what a straggler's other findings save: once it is as quick as the rest, they set the pace.
	savingCap float64
	// isOnce means that Steady stands for all the time of a program without a loop.
	isOnce bool
	// peers is set for a worker with a steady state.
	peers *peers
}

// Examples has the short name of the costliest kernel of each kind in a trace.
type Examples struct {
	Plain, FullPrecision, Unfused string
	// UnfusedNames counts the distinct unfused kernels.
	UnfusedNames int
}

// StepCount is how many steps its steady state holds, or 0 if that is unknown.
func (w *Worker) StepCount() int64 {
	if w.Steady.Steps == 0 && w.StepNS != nil && *w.StepNS > 0 {
		return max((w.span()+*w.StepNS/2) / *w.StepNS, 1)
	}
	return w.Steady.Steps
}

// StepsOfWork is how many steps the steady state's kernels would fill, or 0 if that is unknown. Unlike
// StepCount, it allows for the kernels from before the first marked step, and after the last.
func (w *Worker) StepsOfWork() float64 {
	switch {
	case w.Steps != nil && w.Steps.KernelNS > 0:
		return float64(w.SteadyKernelNS()) / float64(w.Steps.KernelNS)
	case w.StepNS != nil && *w.StepNS > 0:
		return float64(w.span()) / float64(*w.StepNS)
	}
	return float64(w.Steady.Steps)
}

// SteadyKernelNS is the time of the kernels and graphs in its steady state, or 0 if that is unknown.
func (w *Worker) SteadyKernelNS() int64 { return w.work().Classes.Sum() + w.work().GraphNS }

// CollectivesPerStep is 0 if the steps are unknown.
func (w *Worker) CollectivesPerStep() float64 {
	switch {
	case w.Steps != nil && w.Steps.Collectives > 0:
		return w.Steps.Collectives
	case w.StepCount() > 0:
		return float64(w.work().Collectives) / float64(w.StepCount())
	}
	return 0
}

// IsLessSure reports whether the worker has too few steps to tell a habit from an incident.
func (w *Worker) IsLessSure() bool {
	const fewKernels = 12
	if w.isOnce || w.Steady == nil {
		return true
	}
	steps := w.StepCount()
	return steps > 0 && steps <= leastRepeats || steps == 0 && w.Steady.Kernels < fewKernels
}

// leastRepeats is how often something must happen in this worker's trace. Of three steps, it may hold only the two waits between them.
func (w *Worker) leastRepeats() int64 {
	if w.IsLessSure() {
		return max(w.StepCount()-1, 1)
	}
	return leastRepeats
}

// habitual is the time of some categories without one or two spells that dominate, such as checkpoints. With few steps, every spell counts.
func (w *Worker) habitual(categories ...measure.Category) int64 {
	if w.IsLessSure() {
		return w.Steady.Times.Sum(categories...)
	}
	return w.Steady.Habitual(categories...)
}

// span is the length of its steady state.
func (w *Worker) span() int64 { return max(w.Steady.Times.Sum(), 1) }

func (w *Worker) share(categories ...measure.Category) float64 {
	return float64(w.Steady.Times.Sum(categories...)) / float64(w.span())
}

func (w *Worker) habitualShare(categories ...measure.Category) float64 {
	return float64(w.habitual(categories...)) / float64(w.span())
}

func (w *Worker) gpuName() string {
	name := fmt.Sprint("GPU ", w.Device)
	if w.GPU.Name != "" {
		name += " (" + strings.TrimPrefix(w.GPU.Name, "NVIDIA ") + ")"
	}
	return name
}

// place says where it ran, as far as that is known.
func (w *Worker) place() string {
	place := w.gpuName()
	if w.Node != "" {
		place = "node " + w.Node + ", " + place
	}
	if w.PID != 0 {
		place += fmt.Sprint(", pid ", w.PID)
	}
	return place
}

// costOverRun is a share of the steady state and of the untraced rest of the run, which is taken to be alike.
func (w *Worker) costOverRun(share float64) int64 {
	return int64(share * float64(w.span()+int64(w.Untraced)))
}

// warning starts a finding that costs this share of the worker's time.
func (w *Worker) warning(k kind, share float64) *Finding {
	f := k.on(w.Rank, w.Node, Warning)
	f.GPU = w.gpuName()
	f.PID = w.PID
	if w.savingCap > 0 {
		share = min(share, w.savingCap)
	}
	f.Saving = share
	f.CostNS = w.costOverRun(share)
	return f
}

// conclude ends a worded finding with its cost, how sure it is, and where to see it.
func (w *Worker) conclude(f *Finding, shown measure.Category) {
	if w.Untraced > 0 {
		f.Evidence += fmt.Sprintf(" The fix should save %s: about %s of the run, if the rest is like the %s traced.",
			percent(f.Saving), duration(f.CostNS), duration(w.span()))
	} else {
		f.Evidence += fmt.Sprintf(" The fix should save %s: %s of the %s traced.", percent(f.Saving), duration(f.CostNS), duration(w.span()))
	}
	if w.IsLessSure() {
		f.LessSure = true
		f.Summary += " " + w.Doubt()
	}
	f.Show = w.timelineCommand(shown, nil)
	f.Focus = Focus{[]*Worker{w}, shown}
}

// Doubt says why the worker IsLessSure.
func (w *Worker) Doubt() string {
	if w.isOnce || w.Steady == nil || w.StepCount() == 0 {
		return "This is less sure, as the work does not repeat."
	}
	count := w.StepCount()
	if w.Steps != nil {
		count = w.Steps.Count
	}
	return "This is less sure, as it rests on " + units.Plural(count, "step") + "."
}

// timelineCommand shows the worker's longest spell of a category, with some time around it. beside is nil, or a worker to show with it.
func (w *Worker) timelineCommand(category measure.Category, beside *Worker) string {
	if w.RawIsGone {
		return ""
	}
	start := w.Epoch + w.Steady.LongestAt[category]
	length := w.Steady.Longest[category]
	if length == 0 {
		start = w.Epoch + w.Steady.Start
	}
	margin := max(length, int64(5*time.Millisecond))
	ranks := strconv.Itoa(w.Rank)
	sources := asArgument(w.Source)
	if beside != nil && beside.Rank != w.Rank {
		ranks += "," + strconv.Itoa(beside.Rank)
	}
	if beside != nil && beside.Source != w.Source {
		sources += " " + asArgument(beside.Source)
	}
	// Files are numbered by their places, so two keep their ranks only among the rest.
	const mostSources = 16
	keepsRanks := w.IsFile && beside != nil && beside.Rank != w.Rank && len(w.AllSources) > 0 && len(w.AllSources) <= mostSources
	if keepsRanks {
		sources = ""
		for _, source := range w.AllSources {
			sources = strings.TrimSpace(sources + " " + asArgument(source))
		}
	}
	command := "gpuwrap timeline -o timeline --from " + moment(start-margin) + " --to " + moment(start+length+margin)
	if !w.IsFile || keepsRanks {
		command += " --ranks " + ranks
	}
	return command + " " + sources
}

// asArgument keeps a file's name from being taken for a flag.
func asArgument(source string) string {
	if strings.HasPrefix(source, "-") {
		source = "./" + source
	}
	return text.ShellWord(source)
}

// moment writes Unix nanoseconds as --from and --to take them.
func moment(ns int64) string {
	ns = max(ns, 0)
	return fmt.Sprintf("@%d.%03d", ns/1e9, ns%1e9/1e6)
}
