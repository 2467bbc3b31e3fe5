package findings

import (
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/analysis/measure"
	"github.com/gpuwrap/gpuwrap/internal/base/text"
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
	// Untraced is how long the task ran in steady state outside this trace.
	Untraced time.Duration
	// Unseen counts the tasks or files of its group that show no steady state.
	Unseen int
	// PlainKernel is the costliest kernel that lacks tensor cores.
	PlainKernel string

	// siblings counts its run's processes that have a steady state, itself among them.
	siblings int
	// blamed is the time that another finding has already explained.
	blamed measure.Times
	// costCap, unless 0, limits the cost of a straggler's other findings, so that the straggler finding comes first.
	costCap int64
}

// span is the length of its steady state.
func (w *Worker) span() int64 { return max(w.Steady.Times.Sum(), 1) }

func (w *Worker) share(categories ...measure.Category) float64 {
	return float64(w.Steady.Times.Sum(categories...)) / float64(w.span())
}

// habitualShare is share without one or two spells that dominate, such as checkpoints.
func (w *Worker) habitualShare(categories ...measure.Category) float64 {
	return float64(w.Steady.Habitual(categories...)) / float64(w.span())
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
	f.CostNS = w.costOverRun(share)
	if w.costCap > 0 {
		f.CostNS = min(f.CostNS, w.costCap)
	}
	return f
}

// costSentence describes a finding's cost.
func (w *Worker) costSentence(share float64) string {
	traced := int64(share * float64(w.span()))
	sentence := fmt.Sprintf("That is %s of the %s traced", duration(traced), duration(w.span()))
	if w.Untraced > 0 {
		sentence += fmt.Sprintf(", and about %s of the run if the rest is alike", duration(w.costOverRun(share)))
	}
	return sentence + "."
}

// timelineCommand shows the worker's longest spell of a category, with some time around it. beside is nil, or a worker to show with it.
func (w *Worker) timelineCommand(category measure.Category, beside *Worker) string {
	start := w.Epoch + w.Steady.LongestAt[category]
	length := w.Steady.Longest[category]
	margin := max(length, int64(5*time.Millisecond))
	ranks := strconv.Itoa(w.Rank)
	sources := text.ShellWord(w.Source)
	if beside != nil && beside.Rank != w.Rank {
		ranks += "," + strconv.Itoa(beside.Rank)
	}
	if beside != nil && beside.Source != w.Source {
		sources += " " + text.ShellWord(beside.Source)
	}
	command := "gpuwrap timeline -o timeline --from " + moment(start-margin) + " --to " + moment(start+length+margin)
	if !w.IsFile {
		command += " --ranks " + ranks
	}
	return command + " " + sources
}

// moment writes Unix nanoseconds as --from and --to take them.
func moment(ns int64) string {
	ns = max(ns, 0)
	return fmt.Sprintf("@%d.%03d", ns/1e9, ns%1e9/1e6)
}
