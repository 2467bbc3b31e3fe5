package main

import (
	"encoding/json"
	"io"
	"os"
	"slices"
	"time"

	"github.com/NVIDIA/go-nvml/pkg/nvml"

	"github.com/gpuwrap/gpuwrap/internal/gpu"
)

// watch samples the GPUs with these UUIDs, or all visible ones if none matches.
func watch(uuids []string, out *json.Encoder) error {
	go func() {
		_, _ = io.Copy(io.Discard, os.Stdin)
		os.Exit(0)
	}()
	handles, err := openDevices()
	if err != nil {
		return err
	}
	handles = slices.DeleteFunc(handles, func(handle nvml.Device) bool { return handle == nil })
	named := slices.DeleteFunc(slices.Clone(handles), func(handle nvml.Device) bool {
		uuid, _ := handle.GetUUID()
		return !slices.Contains(uuids, uuid)
	})
	if len(named) > 0 {
		handles = named
	}
	for ticks := time.Tick(time.Second); ; <-ticks {
		if err := out.Encode(sample(handles)); err != nil {
			return err
		}
	}
}

func sample(handles []nvml.Device) gpu.Sample {
	var sample gpu.Sample
	var sum, answers float64
	for _, handle := range handles {
		if has("nvmlDeviceGetUtilizationRates") {
			if rates, result := handle.GetUtilizationRates(); result == nvml.SUCCESS {
				sum, answers = sum+float64(rates.Gpu), answers+1
			}
		}
		if has("nvmlDeviceGetComputeRunningProcesses_v3") || has("nvmlDeviceGetComputeRunningProcesses") {
			processes, _ := handle.GetComputeRunningProcesses() // MIG refuses, which leaves the list empty
			for _, process := range processes {
				sample.PIDs = append(sample.PIDs, int(process.Pid))
			}
		}
	}
	if answers > 0 {
		mean := sum / answers
		sample.Utilization = &mean
	}
	return sample
}
