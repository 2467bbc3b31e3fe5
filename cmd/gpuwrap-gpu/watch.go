package main

import (
	"errors"
	"io"
	"os"
	"os/signal"
	"runtime/debug"
	"slices"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/system/gpu"
)

const sampleInterval = time.Second

// watch samples GPUs for a wrapper.
func watch(hostengine string, uuids []string, out output) error {
	// The workload may go on for a while after one of these, and so does its sampling.
	signal.Ignore(gpu.JobSignals...)
	return keepSampling(uuids, out, func(units []unit) []*sampler { return newSamplers(hostengine, units) }, (*sampler).sample)
}

// keepSampling samples each GPU in a goroutine of its own, so that one that hangs costs
// the others nothing.
func keepSampling(uuids []string, out output, samplersOf func([]unit) []*sampler, take func(*sampler) gpu.Sample) error {
	// The parent closes stdin to end this process, and so does its death.
	go func() {
		_, _ = io.Copy(io.Discard, os.Stdin)
		os.Exit(0)
	}()
	debug.SetGCPercent(50)
	samples := make(chan gpu.Sample, 2*len(uuids))
	units := findUnits(uuids, samples)
	for _, s := range samplersOf(units) {
		s.watchXids(samples)
		go func() {
			ticks := time.Tick(sampleInterval)
			for {
				samples <- take(s)
				<-ticks
			}
		}()
	}
	for sample := range samples {
		if err := out.print(sample); err != nil {
			return err
		}
	}
	return nil
}

// findUnits returns the GPUs and slices with these UUIDs. For each that it cannot find, it sends a sample that says why.
func findUnits(uuids []string, samples chan<- gpu.Sample) []unit {
	var units []unit
	cards, err := surveyCards(gpu.Wanted{Names: uuids}, gpu.FromDriver(root), false)
	for _, card := range cards {
		if !card.Unasked {
			units = append(units, card)
			units = append(units, card.slices()...)
		}
	}
	// A lost GPU does not tell its UUID, so it is the one that is missing.
	anyLost := slices.ContainsFunc(units, func(u unit) bool { return u.Lost })
	switch {
	case anyLost:
		err = errors.New(lostReason())
	case err == nil:
		err = errors.New("NVML does not show this GPU")
	}
	for _, uuid := range uuids {
		if !slices.ContainsFunc(units, func(u unit) bool { return u.UUID == uuid }) {
			samples <- gpu.Sample{UUID: uuid, Error: err.Error(), Lost: anyLost}
		}
	}
	return slices.DeleteFunc(units, func(u unit) bool { return !slices.Contains(uuids, u.UUID) })
}

// newSamplers takes each unit's activity from GPM where it has that, and otherwise from DCGM.
func newSamplers(hostengine string, units []unit) []*sampler {
	withoutGPM := slices.DeleteFunc(slices.Clone(units), func(u unit) bool { return u.GPM })
	engine := startEngine(hostengine, withoutGPM)
	var samplers []*sampler
	for _, u := range units {
		if u.GPM {
			samplers = append(samplers, &sampler{unit: u, activity: newGPM().read, activitySource: "gpm"})
		} else {
			samplers = append(samplers, &sampler{unit: u, activity: engine.latest, activitySource: "dcgm"})
		}
	}
	return samplers
}
