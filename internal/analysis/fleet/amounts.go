package fleet

import "math"

// The things that are summed. Times are in milliseconds, of a GPU or a CPU, and energy is in joules.
const (
	held = iota
	measured
	used
	standstill
	powerCapped
	energy
	metered
	cpuUsed
	cpuHeld
	cpuMeasured
	unwatched
	shared
	sharedEnergy
	sliced
	uncertainEnd
	amountCount
)

const millisecondsPerSecond = 1000

// amounts are whole numbers, so that their sum is the same in any order. They are floats so that no sum overflows.
type amounts [amountCount]float64

func (a *amounts) add(more *amounts) {
	for i := range a {
		a[i] += more[i]
	}
}

// scale multiplies each, and makes it a whole number.
func (a *amounts) scale(factor float64) {
	for i := range a {
		a[i] = math.RoundToEven(a[i] * factor)
	}
}

func (a *amounts) idle() float64 { return max(a[measured]-a[used], 0) }

// isPartlyMeasured reports whether the load or the CPU efficiency is known, but speaks for under half of the time.
func (a *amounts) isPartlyMeasured() bool {
	isLittle := func(part float64) bool { return part > 0 && part < a[held]/2 }
	return isLittle(a[measured]) || isLittle(a[cpuMeasured])
}

func (a *amounts) figures() Figures {
	isMeasured := a[measured] > 0
	return Figures{
		Held:          seconds(a[held]),
		Used:          knownIf(isMeasured, seconds(a[used])),
		Idle:          knownIf(isMeasured, seconds(a.idle())),
		Unknown:       seconds(max(a[held]-a[measured], 0)),
		Standstill:    knownIf(isMeasured, seconds(min(a[standstill], a.idle()))),
		Utilization:   shareOf(a[used], a[measured]),
		CPUEfficiency: shareOf(a[cpuUsed], a[cpuHeld]),
		GPUCoverage:   shareOf(a[measured], a[held]),
		CPUCoverage:   shareOf(a[cpuMeasured], a[held]),
		Energy:        knownIf(a[metered] > 0, a[energy]),
		Metered:       seconds(a[metered]),
		SharedEnergy:  knownIf(a[sharedEnergy] > 0, a[sharedEnergy]),
		Shared:        seconds(a[shared]),
		MIG:           seconds(a[sliced]),
		UncertainEnd:  seconds(a[uncertainEnd]),
		PowerCapped:   seconds(a[powerCapped]),
		Unwatched:     seconds(a[unwatched]),
	}
}

func seconds(milliseconds float64) float64 { return milliseconds / millisecondsPerSecond }

func knownIf(isKnown bool, figure float64) *float64 {
	if !isKnown {
		return nil
	}
	return &figure
}

// shareOf is from 0 to 1. Rounding can make a part a little more than its whole.
func shareOf(part, whole float64) *float64 {
	const precision = 1e6
	return knownIf(whole > 0, math.Round(min(part/whole, 1)*precision)/precision)
}
