package findings

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/analysis/measure"
	"github.com/gpuwrap/gpuwrap/internal/base/text"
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
	// Source names the job or file for a command line.
	Source string
	IsFile bool
	// Untraced is how long the task ran on beside the trace's steady state.
	Untraced time.Duration
	// Unseen counts the tasks or files of its group that show no steady state.
	Unseen int
	// PlainKernel is the costliest kernel that lacks tensor cores.
	PlainKernel string

	// blamed is the time that another finding has already explained.
	blamed measure.Times
	// costCap, unless 0, keeps a straggler's own trouble below the finding that names it.
	costCap int64
}

func (w *Worker) span() int64 { return max(w.Steady.Times.Sum(), 1) }

func (w *Worker) share(categories ...measure.Category) float64 {
	return float64(w.Steady.Times.Sum(categories...)) / float64(w.span())
}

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

// warning costs a share of the steady state, and of the rest of the run, taken to be alike.
func (w *Worker) warning(id string, share float64) Finding {
	f := Finding{ID: id, Severity: Warning, Rank: w.Rank, Node: w.Node, GPU: w.gpuName(), PID: w.PID}
	if f.CostNS = int64(share * float64(w.span()+int64(w.Untraced))); w.costCap > 0 {
		f.CostNS = min(f.CostNS, w.costCap)
	}
	return f
}

// cost words what warning has worked out.
func (w *Worker) cost(share float64) string {
	words := fmt.Sprintf("That is %s of the %s traced", duration(int64(share*float64(w.span()))), duration(w.span()))
	if w.Untraced > 0 {
		words += fmt.Sprintf(", and about %s of the run if the rest is alike", duration(int64(share*float64(w.span()+int64(w.Untraced)))))
	}
	return words + "."
}

// show is the command for the longest spell of a category, with some time around it.
func (w *Worker) show(category measure.Category, others ...*Worker) string {
	const maxFiles = 8
	start, length := w.Epoch+w.Steady.LongestAt[category], w.Steady.Longest[category]
	margin := max(length, int64(5*time.Millisecond))
	moment := func(ns int64) string {
		ns = max(ns, 0)
		return fmt.Sprintf("@%d.%03d", ns/1e9, ns%1e9/1e6)
	}
	words := []string{"gpuwrap timeline -o timeline --from", moment(start - margin), "--to", moment(start + length + margin)}
	var ranks, sources []string
	for _, one := range append([]*Worker{w}, others[:min(len(others), maxFiles-1)]...) {
		if rank := strconv.Itoa(one.Rank); !slices.Contains(ranks, rank) {
			ranks = append(ranks, rank)
		}
		if source := text.ShellWord(one.Source); !slices.Contains(sources, source) {
			sources = append(sources, source)
		}
	}
	if !w.IsFile {
		words = append(words, "--ranks", strings.Join(ranks, ","))
	}
	return strings.Join(append(words, sources...), " ")
}
