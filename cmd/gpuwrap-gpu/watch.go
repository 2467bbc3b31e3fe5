package main

import (
	"encoding/json"
	"errors"
	"io"
	"os"
	"runtime/debug"
	"slices"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/system/gpu"
)

const sampleInterval = time.Second

// watch samples each GPU in a goroutine of its own, so that one that hangs costs
// the others nothing.
func watch(hostengine string, uuids []string, out *json.Encoder) error {
	go func() {
		_, _ = io.Copy(io.Discard, os.Stdin)
		os.Exit(0)
	}()
	debug.SetGCPercent(50)
	samples := make(chan gpu.Sample, 2*len(uuids))
	units, err := findUnits(uuids)
	if err == nil {
		err = errors.New("NVML does not show this GPU")
	}
	for _, uuid := range uuids {
		if !slices.ContainsFunc(units, func(u unit) bool { return u.UUID == uuid }) {
			samples <- gpu.Sample{UUID: uuid, Error: err.Error()}
		}
	}
	engine := startEngine(hostengine, slices.DeleteFunc(slices.Clone(units), func(u unit) bool { return u.GPM }))
	for _, u := range units {
		s := &sampler{unit: u, activity: engine.latest, from: "dcgm"}
		if u.GPM {
			s.activity, s.from = newGPM().read, "gpm"
		}
		s.watchXids(samples)
		go func() {
			for ticks := time.Tick(sampleInterval); ; <-ticks {
				samples <- s.sample()
			}
		}()
	}
	for sample := range samples {
		if err := out.Encode(sample); err != nil {
			return err
		}
	}
	return nil
}

func findUnits(uuids []string) (units []unit, err error) {
	handles, err := openDevices()
	for index, handle := range handles {
		card := describe(index, handle)
		units = append(append(units, card), card.slices()...)
	}
	return slices.DeleteFunc(units, func(u unit) bool { return !slices.Contains(uuids, u.UUID) }), err
}
