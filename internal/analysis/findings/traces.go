package findings

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/gpuwrap/gpuwrap/internal/analysis/measure"
	"github.com/gpuwrap/gpuwrap/internal/base/text"
	"github.com/gpuwrap/gpuwrap/internal/base/units"
)

// recurs is how often something must happen to be a habit and not an incident.
const recurs = 3

// rule blames the time of some categories on one cause.
type rule struct {
	id string
	// least is the share of the steady state below which it is not worth a word.
	least      float64
	categories []measure.Category
	// saving is how much of that time the fix should win back; 0 means that the rule does not apply.
	saving func(*Worker) float64
	words  func(w *Worker, share string) (summary, evidence, fix string)
}

func all(*Worker) float64 { return 1 }

var rules = []rule{
	{"input-starved", 0.10, []measure.Category{measure.IdleHostWork}, all, func(w *Worker, share string) (string, string, string) {
		count, where := w.Steady.Count[measure.IdleHostWork], ""
		if w.Steady.HostRange != "" {
			where = fmt.Sprintf(", the longest in the range %q", w.Steady.HostRange)
		}
		fix := "Prepare the next batch while the GPU works: more loader workers (num_workers, with a --cpus-per-task to match), prefetching, " +
			"and data on local disk. Move other host work out of the loop."
		if name := strings.ToLower(w.Steady.HostRange); strings.Contains(name, "forward") || strings.Contains(name, "backward") || strings.Contains(name, "optim") {
			fix = "The wait is inside the step, and not for its data. Profile the host's code in that range, with py-spy for one, and move that work to the GPU or out of the loop."
		}
		return fmt.Sprintf("The GPU waits %s of the time for the host to prepare its next work.", share),
			fmt.Sprintf("It ran dry %s, for %s on average, while the host was outside CUDA%s.",
				units.Plural(count, "time"), duration(w.Steady.Times[measure.IdleHostWork]/count), where), fix
	}},
	{"host-sync", 0.15, []measure.Category{measure.IdleSync}, all, func(w *Worker, share string) (string, string, string) {
		return fmt.Sprintf("The GPU idles %s of the time, because the host keeps waiting for it to drain.", share),
			fmt.Sprintf("The host synchronised %s, and each time the GPU stood still until new work came.", w.often(w.Steady.Syncs)),
			"Take .item(), .cpu(), printing of tensors, cudaDeviceSynchronize and blocking cudaMemcpy out of the loop. Keep sums on the GPU, and read them every so many steps."
	}},
	{"launch-bound", 0.25, []measure.Category{measure.IdleLaunch}, all, func(w *Worker, share string) (string, string, string) {
		return fmt.Sprintf("The GPU idles %s of the time, because its kernels end faster than the host can launch them.", share),
			fmt.Sprintf("%s ran for %s on average, and came every %s. Tracing itself adds some microseconds to each launch.", units.Plural(w.Steady.Kernels, "kernel"),
				duration(w.Steady.Times.Sum(measure.Compute, measure.PlainMath)/max(w.Steady.Kernels, 1)), duration(w.span()/max(w.Steady.Kernels, 1))),
			`Give each launch more work with a larger batch, or launch less often: CUDA graphs (torch.compile with mode="reduce-overhead") and fused kernels.`
	}},
	{"pageable-copy", 0.10, []measure.Category{measure.PageableCopy, measure.IdleCopy}, pinningSaves, func(w *Worker, share string) (string, string, string) {
		return fmt.Sprintf("Copies from or to pageable host memory take %s of the time.", share),
			fmt.Sprintf("%s moved at %s/s, with no computing meanwhile.", units.Size(w.Steady.PageableBytes), units.Size(int64(w.pageableRate()))),
			"Pin the host buffers and copy asynchronously: pin_memory=True with .to(device, non_blocking=True), or cudaMallocHost with cudaMemcpyAsync on a stream of its own."
	}},
	{"alloc-churn", 0.08, []measure.Category{measure.IdleAlloc}, churnSaves, func(w *Worker, share string) (string, string, string) {
		return fmt.Sprintf("The GPU idles %s of the time while memory is allocated and freed.", share),
			fmt.Sprintf("The host allocated or freed %s. cudaFree also waits for all queued work.", w.often(w.Steady.Allocations)),
			"Allocate once and reuse. In PyTorch, take torch.cuda.empty_cache() out of the loop and try PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True; in CUDA, use cudaMallocAsync."
	}},
	{"no-tensor-cores", 0.25, []measure.Category{measure.PlainMath}, tensorCoresSave, func(w *Worker, share string) (string, string, string) {
		return fmt.Sprintf("Matrix products that do not use the tensor cores take %s of the time.", share),
			fmt.Sprintf("They run in plain FP32, as in %s. Tensor cores are taken to be three times as fast.", text.Clip(w.PlainKernel, 70)),
			`Use mixed precision (torch.autocast with bfloat16 or float16), or from Ampere on allow TF32: torch.set_float32_matmul_precision("high"), or cublasSetMathMode.`
	}},
	{"exposed-communication", 0.15, []measure.Category{measure.Communication, measure.IdleMessage}, all, func(w *Worker, share string) (string, string, string) {
		summary, first := fmt.Sprintf("Communication takes %s of the time, with no computing to hide it.", share), ""
		if w.Unseen > 0 {
			summary += fmt.Sprintf(" It may be a wait for a straggler among the %s without a trace.", units.Plural(w.Unseen, "task"))
			first = "First trace every task, with --profile=trace. If none is late: "
		}
		return summary,
			fmt.Sprintf("Collective kernels ran alone for %s, and the GPU idled for %s while the host communicated.",
				duration(w.Steady.Times[measure.Communication]), duration(w.Steady.Times[measure.IdleMessage])),
			first + "Overlap it with computing (DDP's buckets, async_op=True, FSDP's prefetch), or do less of it (gradient accumulation, larger batches). NCCL_DEBUG=INFO shows whether the fast network is in use."
	}},
}

func (w *Worker) often(count int64) string {
	if steps := w.Steady.Steps; steps > 0 && count >= steps {
		return fmt.Sprintf("%s, about %s a step", units.Plural(count, "time"), units.Count((count+steps/2)/steps))
	}
	return units.Plural(count, "time")
}

func (w *Worker) pageableRate() float64 {
	return 1e9 * float64(w.Steady.PageableBytes) / float64(max(w.Steady.Times[measure.PageableCopy], 1))
}

// pinningSaves is all of the time, as a pinned copy can hide behind computing.
func pinningSaves(w *Worker) float64 { return float64(min(w.Steady.PageableBytes, 1)) }

func churnSaves(w *Worker) float64 {
	if w.Steady.Allocations < 2*recurs {
		return 0
	}
	return 1
}

func tensorCoresSave(w *Worker) float64 {
	const volta = 7
	if w.GPU.Major != 0 && w.GPU.Major < volta {
		return 0
	}
	return 2.0 / 3
}

// lost returns the share of the worker's time that a rule finds, and the category with most of it.
func (r rule) lost(w *Worker) (share float64, main measure.Category) {
	main = slices.MaxFunc(r.categories, func(a, b measure.Category) int { return cmp.Compare(w.Steady.Times[a], w.Steady.Times[b]) })
	lost := float64(w.Steady.Habitual(r.categories...) - w.blamed.Sum(r.categories...))
	if w.Steady.Count[main] < recurs || r.saving(w) == 0 {
		return 0, main
	}
	// Where processes share a GPU, one's idle time is lost only if the others leave it idle too.
	if own := 1 - float64(w.Steady.Times.Busy())/float64(w.span()); main >= measure.IdleHostWork && w.Sharers > 0 && own > 0 {
		lost *= min((1-float64(w.GPU.BusyNS)/float64(max(w.GPU.SpanNS, 1)))/own, 1)
	}
	return lost / float64(w.span()), main
}

func (r rule) apply(w *Worker) (Finding, bool) {
	share, main := r.lost(w)
	if share < r.least {
		return Finding{}, false
	}
	f := w.warning(r.id, share*r.saving(w))
	f.Summary, f.Evidence, f.Fix = r.words(w, percent(share))
	f.Evidence, f.Show = f.Evidence+" "+w.cost(share*r.saving(w)), w.show(main)
	return f, true
}

func fromTraces(workers []*Worker) (found []Finding) {
	steady := slices.DeleteFunc(slices.Clone(workers), func(w *Worker) bool { return w.Steady == nil })
	if len(steady) == 0 {
		return startupOnly(workers)
	}
	groups := map[string][]*Worker{}
	for _, w := range steady {
		groups[w.Group] = append(groups[w.Group], w)
	}
	for _, name := range slices.Sorted(maps.Keys(groups)) {
		found = append(found, findStraggler(groups[name])...)
	}
	found = worst(found, "step")
	for _, r := range rules {
		var hits []Finding
		for _, w := range steady {
			if f, hit := r.apply(w); hit {
				hits = append(hits, f)
			}
		}
		found = append(found, worst(hits, "worker")...)
	}
	return found
}

func startupOnly(workers []*Worker) []Finding {
	if len(workers) == 0 {
		return nil
	}
	w := slices.MaxFunc(workers, func(a, b *Worker) int { return cmp.Compare(a.Kernels, b.Kernels) })
	return []Finding{{
		ID: "startup-only", Severity: Note, Rank: w.Rank, Node: w.Node,
		Summary:  "The trace holds only start-up, or work that never repeats, so no conclusions are drawn from it.",
		Evidence: fmt.Sprintf("Its %s in %s never settle into a loop.", units.Plural(w.Kernels, "kernel"), duration(w.Startup.Sum())),
		Fix:      "Trace a later part: --delay and --duration, or gpuwrap capture on the running job.",
	}}
}
