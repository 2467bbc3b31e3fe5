package fleet

import (
	"cmp"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/gpuwrap/gpuwrap/internal/stored/records"
)

// reducer turns lines into holdings. It decides what counts as used, idle and unknown.
type reducer struct {
	period Period
	names  *nameCache
	// result is used again for each line.
	result holding
	// gpuCounts has the number of GPUs in each of result's portions.
	gpuCounts []float64
}

// reduce returns a holding that is valid as long as the line is.
func (r *reducer) reduce(line *records.Line) *holding {
	h := &r.result
	*h = holding{
		job:           line.Job,
		span:          span{start: line.Start.UnixNano(), end: line.End.UnixNano()},
		cluster:       r.names.id(line.Cluster),
		node:          r.names.id(line.Node),
		user:          r.names.id(userName(line)),
		account:       r.names.id(line.Account),
		partition:     r.names.id(line.Partition),
		attempt:       attemptOf(line),
		gpuCount:      int64(line.GPUCount),
		fullness:      2*int64(len(line.GPUUsage)) + oneIf(line.EndedBy == records.ByEpilog),
		peakMemory:    peakShare(line.PeakMemory, line.MemoryLimit),
		peakGPUMemory: unknownPeak,
		portions:      h.portions[:0],
		sightings:     h.sightings[:0],
	}
	r.gpuCounts = r.gpuCounts[:0]
	duration := cmp.Or(line.Seconds, float64(h.end-h.start)/1e9) * millisecondsPerSecond
	inPeriod := h.shareIn(r.period.clip(h.span))

	// A line that says that it is shared, but not which of its GPUs are, may mean any.
	sharesAll := line.Shared && !slices.ContainsFunc(line.GPUUsage, isPartOfACard)
	sharesAny := line.Shared
	for i := range line.GPUUsage {
		use := &line.GPUUsage[i]
		r.addGPU(line, use, duration, use.Shared || sharesAll)
		r.addSighting(line, i, inPeriod, sharesAll)
		sharesAny = sharesAny || isPartOfACard(*use)
	}
	// Lines of earlier releases describe no GPU, and the log's copy of a line only the first few.
	if count := float64(line.GPUCount - len(line.GPUUsage)); count > 0 {
		unlisted := r.portionOf(noName, count)
		unlisted[held] += count * duration
		unlisted[unwatched] += count * duration
		if sharesAny {
			unlisted[shared] += count * duration
		}
	}
	for i := range h.portions {
		a := &h.portions[i].amounts
		addNodeFigures(a, line, r.gpuCounts[i]/float64(line.GPUCount), sharesAny)
		a.scale(inPeriod)
	}
	return h
}

func attemptOf(line *records.Line) int64 {
	if line.Attempt == 0 && line.Cluster == "" && len(line.GPUUsage) == 0 {
		return unnumbered
	}
	return int64(line.Attempt)
}

// userName is "" for a line that has neither a name nor a uid. Root's lines have its name.
func userName(line *records.Line) string {
	if line.User == "" && line.UID != 0 {
		return "uid " + strconv.Itoa(line.UID)
	}
	return line.User
}

func isPartOfACard(use records.GPUUse) bool { return use.Shared || use.MIG != "" }

func peakShare(peak, limit *int64) int64 {
	if peak == nil || limit == nil || *limit == 0 {
		return unknownPeak
	}
	return int64(math.Round(min(float64(*peak)/float64(*limit), 1) * peakScale))
}

// portionOf returns the amounts that more GPUs of a model are to be added to.
func (r *reducer) portionOf(model nameID, gpus float64) *amounts {
	h := &r.result
	at := 0
	for at < len(h.portions) && h.portions[at].model != model {
		at++
	}
	if at == len(h.portions) {
		h.portions = append(h.portions, portion{model: model})
		r.gpuCounts = append(r.gpuCounts, 0)
	}
	r.gpuCounts[at] += gpus
	return &h.portions[at].amounts
}

func (r *reducer) modelOf(use *records.GPUUse) nameID {
	if use.MIG != "" {
		return r.names.id(strings.TrimSpace(use.Model + " MIG " + use.MIG))
	}
	return r.names.id(use.Model)
}

func (r *reducer) addGPU(line *records.Line, use *records.GPUUse, duration float64, isShared bool) {
	a := r.portionOf(r.modelOf(use), 1)
	a[held] += duration
	if use.MIG != "" {
		a[sliced] += duration
	}
	a[unwatched] += max(duration-watchedSeconds(line, use)*millisecondsPerSecond, 0)
	if use.Faults != nil {
		a[powerCapped] += min(use.Faults.PowerThrottleSeconds*millisecondsPerSecond, duration)
	}
	// A shared card's load and memory are other jobs' too, and nobody is to be blamed or credited for those.
	if isShared {
		a[shared] += duration
		return
	}
	r.result.peakGPUMemory = max(r.result.peakGPUMemory, peakShare(use.PeakMemory, use.TotalMemory))
	if use.MeanLoad == nil {
		return
	}
	sampled := min(use.MeasuredSeconds*millisecondsPerSecond, duration)
	a[measured] += sampled
	a[used] += sampled * min(*use.MeanLoad/100, 1)
	if use.IdleSeconds != nil {
		a[standstill] += min(*use.IdleSeconds*millisecondsPerSecond, sampled)
	}
}

// watchedSeconds is the time in which every kind of fault would have been seen.
func watchedSeconds(line *records.Line, use *records.GPUUse) float64 {
	switch {
	case !wasSampled(use) || use.Faults != nil && len(use.Faults.Unwatched) > 0:
		return 0
	case use.MeanLoad != nil:
		return use.MeasuredSeconds
	}
	// A line does not say for how long a GPU without a load was sampled, but one sampler reads the CPU time too.
	return line.CPUMeasuredSeconds
}

func wasSampled(use *records.GPUUse) bool { return use.MeanLoad != nil || use.PeakMemory != nil }

// addNodeFigures gives a portion its share of what a line has for all of its GPUs together.
func addNodeFigures(a *amounts, line *records.Line, share float64, sharesACard bool) {
	switch {
	case line.Energy == nil:
	case sharesACard:
		a[sharedEnergy] = *line.Energy * share
	default:
		a[energy] = *line.Energy * share
		a[metered] = a[held]
	}
	if line.CPUs != nil && *line.CPUs > 0 && line.CPUSeconds != nil && line.CPUMeasuredSeconds > 0 {
		a[cpuHeld] = float64(*line.CPUs) * line.CPUMeasuredSeconds * millisecondsPerSecond * share
		// A job that is not confined can use more than it was given, which must not hide other jobs' waste.
		a[cpuUsed] = min(*line.CPUSeconds*millisecondsPerSecond*share, a[cpuHeld])
		a[cpuMeasured] = min(line.CPUMeasuredSeconds*millisecondsPerSecond*share*float64(line.GPUCount), a[held])
	}
	if line.EndedBy != records.ByEpilog {
		a[uncertainEnd] = a[held]
	}
}

// addSighting notes the faults of one of a line's GPUs. An error has no time of its own, so it counts in full in any period that its job touches.
func (r *reducer) addSighting(line *records.Line, index int, inPeriod float64, sharesAll bool) {
	use := &line.GPUUsage[index]
	if use.Faults == nil {
		return
	}
	seen := faultCounts{xids: use.Faults.Xids}
	seen.counts[xidErrors] = int64(max(use.Faults.XidErrors, len(use.Faults.Xids)))
	seen.counts[eccErrors] = int64(use.Faults.ECCUncorrected)
	if use.Faults.Lost {
		fellInThisJob := wasSampled(use) || slices.Contains(use.Faults.Xids, xidOfALoss)
		seen.counts[losses] = oneIf(fellInThisJob)
		seen.counts[earlierLosses] = oneIf(!fellInThisJob)
	}
	seen.counts[thermalThrottle] = int64(math.Round(use.Faults.ThermalThrottleSeconds * millisecondsPerSecond * inPeriod))
	seen.counts[hardwareThrottle] = int64(math.Round(use.Faults.HardwareThrottleSeconds * millisecondsPerSecond * inPeriod))
	if seen.counts == [faultKinds]int64{} {
		return
	}
	r.result.sightings = append(r.result.sightings, sighting{
		cardLabel:   r.labelOf(line, index),
		isShared:    sharesAll || isPartOfACard(*use),
		faultCounts: seen,
	})
}

// labelOf leaves out a name that does not stay the same from job to job, if there is a minor number to go by.
// A slice's UUID does not say which card it is on, and a label such as "GPU 0" may count only the job's own GPUs.
func (r *reducer) labelOf(line *records.Line, index int) cardLabel {
	use := &line.GPUUsage[index]
	name := "a GPU"
	if index < len(line.GPUs) {
		name = line.GPUs[index]
	}
	label := cardLabel{model: r.names.id(use.Model), minor: unknownMinor}
	if use.Minor != nil && *use.Minor >= 0 {
		label.minor = int64(*use.Minor)
	}
	if label.minor == unknownMinor || use.MIG == "" && strings.HasPrefix(name, "GPU-") {
		label.gpu = r.names.id(name)
	}
	return label
}
