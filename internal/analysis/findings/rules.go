package findings

import (
	"fmt"
	"math"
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
	{exposedCopy, 0.10, []measure.Category{measure.Copy}, overlapSaves, describeCopies, nil},
	{exposedCommunication, 0.15, []measure.Category{measure.Communication, measure.IdleMessage}, balanceSaves, describeCommunication, nil},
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

// overlapSaves needs copies that are long enough for their bytes to matter, and not their latency.
func overlapSaves(w *Worker) float64 {
	const longEnough = 10e3
	if w.Steady.Times[measure.Copy] < longEnough*w.Steady.Count[measure.Copy] {
		return 0
	}
	return 1
}

// balanceSaves is less than all where the ranks mostly wait for each other. With even work, each would gain only their mean wait.
func balanceSaves(w *Worker) float64 {
	if !w.peers.mostlyWait() {
		return 1
	}
	return min(w.peers.meanExposed()/max(w.exposedShare(), 1e-9), 1)
}

func describeStarvation(f *Finding, w *Worker, share string) {
	count := w.Steady.Count[measure.IdleHostWork]
	f.Summary = fmt.Sprintf("The GPU waits %s of the time for the host to prepare its next work.", share)
	f.Evidence = fmt.Sprintf("It ran out of work %s, for %s on average, while the host was outside CUDA.",
		units.Plural(count, "time"), duration(w.Steady.Times[measure.IdleHostWork]/count))
	f.Evidence += w.hostRangeSentence()
	f.Fix = starvationAdvice.suited(w.origin())
	name := strings.ToLower(w.Steady.HostRange)
	if mentions(name, "forward", "backward", "optim") && !mentions(name, "data", "load") {
		f.Fix = "The GPU waits inside the step, not for its data. Move the host's work in that range to the GPU, or out of the loop."
	}
}

// hostRangeSentence has a space before it, unless it is empty.
func (w *Worker) hostRangeSentence() string {
	ranges := w.Steady.HostRanges
	switch {
	case w.Steady.HostRange == "":
		return ""
	case len(ranges) == 0:
		return fmt.Sprintf(" The longest wait was in the range %q.", w.Steady.HostRange)
	}
	shareIn := func(r measure.RangeIdleness) string {
		return percent(min(float64(r.IdleNS)/float64(max(w.Steady.Times[measure.IdleHostWork], 1)), 1))
	}
	const width = 100
	sentence := fmt.Sprintf(" Of that time, %s was in the range %q", shareIn(ranges[0]), text.Clip(ranges[0].Name, width))
	if len(ranges) > 1 {
		sentence += fmt.Sprintf(", and %s in %q within it", shareIn(ranges[1]), text.Clip(ranges[1].Name, width))
	}
	return sentence + "."
}

func describeSyncs(f *Finding, w *Worker, share string) {
	f.Summary = fmt.Sprintf("The GPU idles %s of the time, because the host keeps waiting for it to finish before sending more work.", share)
	f.Evidence = fmt.Sprintf("The host synchronised %s, and each time the GPU stood still until new work came.", w.howOften(w.Steady.Syncs))
	f.Fix = syncAdvice.suited(w.origin())
}

func describeLaunches(f *Finding, w *Worker, share string) {
	kernels := max(w.Steady.Kernels, 1)
	meanLength := w.Steady.Times.Sum(measure.Compute, measure.PlainMath) / kernels
	f.Summary = fmt.Sprintf("The GPU idles %s of the time, because its kernels end faster than the host can launch them.", share)
	f.Evidence = fmt.Sprintf("%s ran for %s on average, and one started every %s. Tracing itself adds some microseconds to each launch.",
		units.Plural(w.Steady.Kernels, "kernel"), duration(meanLength), duration(w.span()/kernels))
	f.Fix = launchAdvice.suited(w.origin())
}

func describePageableCopies(f *Finding, w *Worker, share string) {
	bytesPerSecond := 1e9 * float64(w.Steady.PageableBytes) / float64(max(w.Steady.Times[measure.PageableCopy], 1))
	f.Summary = fmt.Sprintf("Copies from or to pageable host memory take %s of the time.", share)
	f.Evidence = fmt.Sprintf("%s moved at %s/s, with no computing meanwhile.",
		units.Size(w.Steady.PageableBytes), units.Size(int64(bytesPerSecond)))
	f.Fix = pinningAdvice.suited(w.origin())
}

func describeCopies(f *Finding, w *Worker, share string) {
	f.Summary = fmt.Sprintf("Copies take %s of the time, with no computing to hide them.", share)
	f.Evidence = "They are of pinned memory, or stay on the GPU."
	f.Fix = copyAdvice.suited(w.origin())
	work := w.work()
	if work.CopyBytes > 0 && work.CopyNS > 0 {
		f.Evidence += fmt.Sprintf(" %s moved at %s/s, and %s of that time was from the host to the GPU.", units.Size(work.CopyBytes),
			units.Size(int64(1e9*float64(work.CopyBytes)/float64(work.CopyNS))), percent(float64(work.UploadNS)/float64(work.CopyNS)))
	}
	if 2*work.OnDeviceNS > work.CopyNS {
		f.Fix = deviceCopyAdvice.suited(w.origin())
	}
}

func describeAllocations(f *Finding, w *Worker, share string) {
	f.Summary = fmt.Sprintf("The GPU idles %s of the time while memory is allocated and freed.", share)
	f.Evidence = fmt.Sprintf("The host allocated or freed %s. cudaFree also waits for all queued work.", w.howOften(w.Steady.Allocations))
	f.Fix = allocationAdvice.suited(w.origin())
}

func describeCommunication(f *Finding, w *Worker, share string) {
	f.Summary = fmt.Sprintf("Communication takes %s of the time, with no computing to hide it.", share)
	f.Evidence = fmt.Sprintf("Collective kernels ran alone for %s, and the GPU idled for %s while the host communicated.",
		duration(w.Steady.Times[measure.Communication]), duration(w.Steady.Times[measure.IdleMessage]))
	if work := w.work(); work.Collectives > 0 {
		f.Evidence += " They ran " + w.howOftenCollectives() + "."
	}
	f.Evidence = strings.TrimSpace(f.Evidence + " " + w.peers.match().sentence(nil))
	cure := communicationAdvice.suited(w.origin())
	f.Fix = "Overlap " + cure
	if w.peers.mostlyWait() {
		f.Fix = "The ranks mostly wait for each other, though for no single one, so a faster network would help little. " +
			"Give each as much work in every step: batches of equal size and length, and even shards or stages."
	} else if w.Unseen > 0 {
		f.Summary += fmt.Sprintf(" It may be a wait for a straggler among the %s without a trace.", units.Plural(w.Unseen, "task"))
		f.Fix = "First trace every task, with --profile=trace. If none is late, overlap " + cure
		if w.IsFile {
			f.Fix = "First get a whole trace of every rank. If none is late, overlap " + cure
		}
	}
}

// howOften describes a count, and gives it for each step too where the steps are known.
func (w *Worker) howOften(count int64) string {
	if steps := w.StepsOfWork(); steps > 0 {
		return describeRate(count, float64(count)/steps)
	}
	return describeRate(count, 0)
}

func (w *Worker) howOftenCollectives() string {
	return describeRate(w.work().Collectives, w.CollectivesPerStep())
}

func describeRate(count int64, perStep float64) string {
	if perStep < 0.95 {
		return units.Plural(count, "time")
	}
	return fmt.Sprintf("%s, about %s a step", units.Plural(count, "time"), units.Count(int64(math.Round(perStep))))
}
