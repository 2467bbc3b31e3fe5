package findings

import (
	"fmt"
	"strings"

	"github.com/gpuwrap/gpuwrap/internal/analysis/measure"
	"github.com/gpuwrap/gpuwrap/internal/base/text"
	"github.com/gpuwrap/gpuwrap/internal/base/units"
)

// timeRule blames a worker's time in some categories on one cause.
type timeRule struct {
	kind kind
	// leastShare is the share of the steady state below which it is not reported.
	leastShare float64
	categories []measure.Category
	// saving is how much of that time the fix should win back; 0 means that the rule does not apply.
	saving func(*Worker) float64
	// describe sets the summary, evidence and fix. share is a percentage.
	describe func(f *Finding, w *Worker, share string)
	// locate finds the line at fault, or returns nil. It is nil for a rule that blames no line.
	locate func(*Worker, Files) *culprit
}

var timeRules = []timeRule{
	{inputStarved, 0.10, []measure.Category{measure.IdleHostWork}, savesAll, describeStarvation, locateStarvation},
	{hostSync, 0.15, []measure.Category{measure.IdleSync}, savesAll, describeSyncs, locateSyncs},
	{launchBound, 0.25, []measure.Category{measure.IdleLaunch}, savesAll, describeLaunches, locateLaunches},
	{pageableCopy, 0.10, []measure.Category{measure.PageableCopy, measure.IdleCopy}, pinningSaves, describePageableCopies, nil},
	{allocChurn, 0.08, []measure.Category{measure.IdleAlloc}, reuseSaves, describeAllocations, locateAllocations},
	{noTensorCores, 0.25, []measure.Category{measure.PlainMath}, tensorCoresSave, describePlainMath, nil},
	{exposedCommunication, 0.15, []measure.Category{measure.Communication, measure.IdleMessage}, savesAll, describeCommunication, nil},
}

func savesAll(*Worker) float64 { return 1 }

// pinningSaves is all of the time, as a pinned copy can hide behind computing.
func pinningSaves(w *Worker) float64 {
	if w.Steady.PageableBytes == 0 {
		return 0
	}
	return 1
}

// reuseSaves needs repeated pairs of an allocation and a free.
func reuseSaves(w *Worker) float64 {
	if w.Steady.Allocations < 2*leastRepeats {
		return 0
	}
	return 1
}

func tensorCoresSave(w *Worker) float64 {
	const volta = 7 // the first compute capability with tensor cores
	if w.GPU.Major != 0 && w.GPU.Major < volta {
		return 0
	}
	return 2.0 / 3
}

func describeStarvation(f *Finding, w *Worker, share string) {
	count := w.Steady.Count[measure.IdleHostWork]
	f.Summary = fmt.Sprintf("The GPU waits %s of the time for the host to prepare its next work.", share)
	f.Evidence = fmt.Sprintf("It ran out of work %s, for %s on average, while the host was outside CUDA.",
		units.Plural(count, "time"), duration(w.Steady.Times[measure.IdleHostWork]/count))
	if w.Steady.HostRange != "" {
		f.Evidence += fmt.Sprintf(" The longest wait was in the range %q.", w.Steady.HostRange)
	}
	f.Fix = "Prepare the next batch while the GPU works: more loader workers (num_workers, with a --cpus-per-task to match), " +
		"prefetching, and data on local disk. Move other host work out of the loop."
	name := strings.ToLower(w.Steady.HostRange)
	if strings.Contains(name, "forward") || strings.Contains(name, "backward") || strings.Contains(name, "optim") {
		f.Fix = "The GPU waits inside the step, not for its data. Move the host's work in that range to the GPU, or out of the loop."
	}
}

func describeSyncs(f *Finding, w *Worker, share string) {
	f.Summary = fmt.Sprintf("The GPU idles %s of the time, because the host keeps waiting for it to finish before sending more work.", share)
	f.Evidence = fmt.Sprintf("The host synchronised %s, and each time the GPU stood still until new work came.", w.howOften(w.Steady.Syncs))
	f.Fix = "Take .item(), .cpu(), printing of tensors, cudaDeviceSynchronize and blocking cudaMemcpy out of the loop. " +
		"Keep sums on the GPU, and read them only now and then."
}

func describeLaunches(f *Finding, w *Worker, share string) {
	kernels := max(w.Steady.Kernels, 1)
	meanLength := w.Steady.Times.Sum(measure.Compute, measure.PlainMath) / kernels
	f.Summary = fmt.Sprintf("The GPU idles %s of the time, because its kernels end faster than the host can launch them.", share)
	f.Evidence = fmt.Sprintf("%s ran for %s on average, and one started every %s. Tracing itself adds some microseconds to each launch.",
		units.Plural(w.Steady.Kernels, "kernel"), duration(meanLength), duration(w.span()/kernels))
	f.Fix = "Give each launch more work with a larger batch, or launch less often: " +
		`CUDA graphs (torch.compile with mode="reduce-overhead") and fused kernels.`
}

func describePageableCopies(f *Finding, w *Worker, share string) {
	bytesPerSecond := 1e9 * float64(w.Steady.PageableBytes) / float64(max(w.Steady.Times[measure.PageableCopy], 1))
	f.Summary = fmt.Sprintf("Copies from or to pageable host memory take %s of the time.", share)
	f.Evidence = fmt.Sprintf("%s moved at %s/s, with no computing meanwhile.",
		units.Size(w.Steady.PageableBytes), units.Size(int64(bytesPerSecond)))
	f.Fix = "Pin the host buffers and copy asynchronously: pin_memory=True with .to(device, non_blocking=True), " +
		"or cudaMallocHost with cudaMemcpyAsync on a stream of its own."
}

func describeAllocations(f *Finding, w *Worker, share string) {
	f.Summary = fmt.Sprintf("The GPU idles %s of the time while memory is allocated and freed.", share)
	f.Evidence = fmt.Sprintf("The host allocated or freed %s. cudaFree also waits for all queued work.", w.howOften(w.Steady.Allocations))
	f.Fix = "Allocate once and reuse. In PyTorch, take torch.cuda.empty_cache() out of the loop " +
		"and try PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True; in CUDA, use cudaMallocAsync."
}

func describePlainMath(f *Finding, w *Worker, share string) {
	f.Summary = fmt.Sprintf("Matrix products that do not use the tensor cores take %s of the time.", share)
	f.Evidence = fmt.Sprintf("They run in plain FP32, as in %s. Tensor cores should save two thirds of their time.",
		text.Clip(w.PlainKernel, 70))
	f.Fix = "Use mixed precision (torch.autocast with bfloat16 or float16). On Ampere or later, you can allow TF32 instead: " +
		`torch.set_float32_matmul_precision("high"), or cublasSetMathMode.`
}

func describeCommunication(f *Finding, w *Worker, share string) {
	f.Summary = fmt.Sprintf("Communication takes %s of the time, with no computing to hide it.", share)
	f.Evidence = fmt.Sprintf("Collective kernels ran alone for %s, and the GPU idled for %s while the host communicated.",
		duration(w.Steady.Times[measure.Communication]), duration(w.Steady.Times[measure.IdleMessage]))
	const cure = "communication with computing (DDP's buckets, async_op=True, FSDP's prefetch), " +
		"or do less of it (gradient accumulation, larger batches). NCCL_DEBUG=INFO shows whether the fast network is in use."
	f.Fix = "Overlap " + cure
	if w.Unseen > 0 {
		f.Summary += fmt.Sprintf(" It may be a wait for a straggler among the %s without a trace.", units.Plural(w.Unseen, "task"))
		f.Fix = "First trace every task, with --profile=trace. If none is late, overlap " + cure
	}
}

// howOften describes a count, and gives it for each step too where the steps are marked.
func (w *Worker) howOften(count int64) string {
	steps := w.Steady.Steps
	if steps > 0 && count >= steps {
		return fmt.Sprintf("%s, about %s a step", units.Plural(count, "time"), units.Count((count+steps/2)/steps))
	}
	return units.Plural(count, "time")
}
