package findings

import (
	"cmp"
	"fmt"

	"github.com/gpuwrap/gpuwrap/internal/analysis/kernels"
	"github.com/gpuwrap/gpuwrap/internal/analysis/measure"
	"github.com/gpuwrap/gpuwrap/internal/base/text"
	"github.com/gpuwrap/gpuwrap/internal/base/units"
)

// workRule finds GPU work that could be done in less time.
type workRule struct {
	kind       kind
	leastShare float64
	// shown is the category whose longest spell a timeline is to show.
	shown measure.Category
	// measure returns the share of the time that such work takes, and the share that the fix should save.
	measure  func(*Worker) (share, saving float64)
	describe func(f *Finding, w *Worker, share string)
}

var workRules = []workRule{
	{noTensorCores, leastPlainMath, measure.PlainMath, measurePlainMath, describePlainMath},
	{fullPrecision, 0.25, measure.Compute, measureFullPrecision, describeFullPrecision},
	{unfusedKernels, 0.40, measure.Compute, measureUnfused, describeUnfused},
	{smallGrid, 0.25, measure.Compute, measureSmallGrid, describeSmallGrid},
	{smallCollectives, 0.03, measure.Communication, measureSmallCollectives, describeSmallCollectives},
}

const (
	leastPlainMath = 0.25
	// These are the parts of their time that kernels should save in 16 bits. TF32 has half the rate, and FP32 attention lacks the flash kernels too.
	plainMathSaves     = 2.0 / 3
	tf32Saves          = 0.5
	fp32AttentionSaves = 0.75
	exampleWidth       = 70
)

func (r workRule) apply(w *Worker, _ Files) *Finding {
	share, saving := r.measure(w)
	if share < r.leastShare || saving <= 0 {
		return nil
	}
	f := w.warning(r.kind, saving)
	r.describe(f, w, percent(share))
	w.conclude(f, r.shown)
	return f
}

// work is all zero in a summary that is too old to have it.
func (w *Worker) work() *measure.Work { return cmp.Or(w.Steady.Work, &measure.Work{}) }

// shareOfKernels turns the time of some kernels into a share of the steady state. Kernels that overlap divide their time.
func (w *Worker) shareOfKernels(ns int64) float64 {
	work := w.work()
	all := work.Classes.Sum() - work.Classes[kernels.Communication] + work.GraphNS
	return float64(ns) / float64(max(all, w.Steady.Times.Sum(measure.Compute, measure.PlainMath), 1)) * computing(w)
}

// wideShares are the shares of the time in each kind of 32-bit product. All are 0 on a GPU without tensor cores.
func (w *Worker) wideShares() (plain, tf32, attention float64) {
	const volta = 7
	if w.GPU.Major != 0 && w.GPU.Major < volta && !w.isAMD() {
		return 0, 0, 0
	}
	if w.Steady.Count[measure.PlainMath] >= w.leastRepeats() {
		plain = w.habitualShare(measure.PlainMath)
	}
	return plain, w.shareOfKernels(w.work().TF32NS), w.shareOfKernels(w.work().FP32AttentionNS)
}

func (w *Worker) isAMD() bool { return mentions(w.GPU.Name, "AMD", "Instinct", "Radeon") }

// One change of precision mends all three kinds, so there is one finding, named after what takes most time.
func (w *Worker) isMostlyPlainMath() bool {
	plain, tf32, attention := w.wideShares()
	return plain >= leastPlainMath && plain >= tf32+attention
}

func (w *Worker) precisionSaves() float64 {
	plain, tf32, attention := w.wideShares()
	return plain*plainMathSaves + tf32*tf32Saves + attention*fp32AttentionSaves
}

func measurePlainMath(w *Worker) (share, saving float64) {
	if !w.isMostlyPlainMath() {
		return 0, 0
	}
	plain, _, _ := w.wideShares()
	return plain, w.precisionSaves()
}

func describePlainMath(f *Finding, w *Worker, share string) {
	f.Summary = fmt.Sprintf("Matrix products that do not use the tensor cores take %s of the time.", share)
	f.Evidence = fmt.Sprintf("They run in plain FP32, as in %s. Tensor cores should save two thirds of their time.",
		text.Clip(w.Examples.Plain, exampleWidth))
	f.Fix = tensorCoreAdvice.suited(w.origin())
}

func measureFullPrecision(w *Worker) (share, saving float64) {
	plain, tf32, attention := w.wideShares()
	if w.isMostlyPlainMath() {
		return 0, 0
	}
	return plain + tf32 + attention, w.precisionSaves()
}

func describeFullPrecision(f *Finding, w *Worker, share string) {
	plain, tf32, attention := w.wideShares()
	f.Summary = fmt.Sprintf("Kernels that compute in 32 bits take %s of the time, where 16 bits would be faster.", share)
	onCores := "Products and convolutions in TF32 take"
	if w.isAMD() {
		onCores = "Products in FP32 on the matrix cores take"
	}
	for _, part := range []struct {
		share float64
		what  string
	}{{attention, "FP32 attention takes"}, {tf32, onCores}, {plain, "Those in plain FP32 take"}} {
		if part.share >= 0.005 {
			f.Evidence += fmt.Sprintf("%s %s. ", part.what, percent(part.share))
		}
	}
	f.Evidence += fmt.Sprintf("The costliest is %s.", text.Clip(w.Examples.FullPrecision, exampleWidth))
	f.Fix = precisionAdvice.suited(w.origin())
}

// measureUnfused needs chains of operations, in a framework that runs them one by one.
func measureUnfused(w *Worker) (share, saving float64) {
	const leastPerStep = 8
	if w.Examples.UnfusedNames < 2 || w.work().Unfused < leastPerStep*max(w.StepCount(), 1) || w.origin() != kernels.PyTorch {
		return 0, 0
	}
	share = w.shareOfKernels(w.work().UnfusedNS)
	return share, share / 2
}

func describeUnfused(f *Finding, w *Worker, share string) {
	work := w.work()
	f.Summary = fmt.Sprintf("Separate elementwise and layout kernels take %s of the time.", share)
	f.Evidence = fmt.Sprintf("They ran %s, and each reads and writes whole tensors. The costliest is %s. Fusing should save half of their time.",
		w.howOften(work.Unfused), text.Clip(w.Examples.Unfused, exampleWidth))
	f.Fix = "Fuse them with torch.compile, and use the fused forms of norms, attention and the optimizer (fused=True)."
	if work.Classes[kernels.Convolution] > 0 && 4*work.Classes[kernels.Layout] > work.UnfusedNS {
		f.Fix += " For convolutions, memory_format=torch.channels_last saves the changes of layout."
	}
}

func measureSmallGrid(w *Worker) (share, saving float64) {
	// Other processes may fill the rest of the GPU.
	if w.Narrow == nil || w.Sharers > 0 {
		return 0, 0
	}
	share = float64(w.work().NarrowNS) / float64(w.span())
	filled := 0.25
	if w.Narrow.SMs > 0 {
		filled = min(float64(w.Narrow.Blocks)/float64(w.Narrow.SMs), filled)
	}
	return share, share * (1 - filled)
}

func describeSmallGrid(f *Finding, w *Worker, share string) {
	k := w.Narrow
	f.Summary = fmt.Sprintf("Kernels with too few blocks to fill the GPU take %s of the time.", share)
	f.Evidence = fmt.Sprintf("%s runs alone for %s at a time, with %s",
		text.Clip(kernels.ShortName(k.Name), exampleWidth), duration(k.TotalNS/max(k.Count, 1)), units.Plural(k.Blocks, "block"))
	if k.SMs > 0 {
		f.Evidence += fmt.Sprintf(" for %d SMs", k.SMs)
	}
	f.Evidence += "."
	f.Fix = gridAdvice.suited(w.origin())
}

// measureSmallCollectives counts the part of their time that nothing hides. Without sizes, very many in a step must be small too.
func measureSmallCollectives(w *Worker) (share, saving float64) {
	const many, veryMany = 32, 200
	work := w.work()
	steps := w.StepCount()
	if steps == 0 {
		// A tenth of a second stands in for a step.
		steps = max(w.span()/1e8, 1)
	}
	smallNS := work.SmallCollectivesNS
	switch all := work.Classes[kernels.Communication]; {
	case work.Sized == 0 && work.Collectives >= veryMany*steps && work.SmallCollectives >= work.Collectives/2:
		smallNS = all
	case work.SmallCollectives < many*steps:
		return 0, 0
	}
	exposed := float64(w.Steady.Times[measure.Communication]-w.blamed[measure.Communication]) / float64(w.span())
	share = exposed * float64(smallNS) / float64(max(work.Classes[kernels.Communication], 1))
	return share, 0.75 * share
}

func describeSmallCollectives(f *Finding, w *Worker, share string) {
	work := w.work()
	f.Summary = fmt.Sprintf("Many small collectives take %s of the time, with no computing to hide them.", share)
	small := "ended within 0.2 ms"
	if work.Sized > 0 {
		small = "moved less than " + units.Size(measure.SmallMessage)
	}
	f.Evidence = fmt.Sprintf("Collectives ran %s, and %s of them %s. Each costs the network's latency, and makes the ranks wait for each other.",
		w.howOftenCollectives(), percent(float64(work.SmallCollectives)/float64(max(work.Collectives, 1))), small)
	f.Fix = smallCollectivesAdvice.suited(w.origin())
}
