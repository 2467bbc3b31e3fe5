package main

import (
	"errors"
	"fmt"

	"github.com/NVIDIA/go-nvml/pkg/nvml"

	"github.com/gpuwrap/gpuwrap/internal/gpu"
)

// openDevices starts NVML. The handle of a GPU that does not answer is nil.
func openDevices() ([]nvml.Device, error) {
	if result := nvml.Init(); result == nvml.ERROR_LIBRARY_NOT_FOUND {
		return nil, errors.New("NVML is not installed")
	} else if result != nvml.SUCCESS {
		return nil, fmt.Errorf("NVML did not start: %w", result)
	}
	count, result := nvml.DeviceGetCount()
	if result != nvml.SUCCESS {
		return nil, fmt.Errorf("NVML cannot count the GPUs: %w", result)
	}
	handles := make([]nvml.Device, count)
	for index := range handles {
		if handle, result := nvml.DeviceGetHandleByIndex(index); result == nvml.SUCCESS {
			handles[index] = handle
		}
	}
	return handles, nil
}

// has guards a call: an older driver's missing symbol would end the process.
func has(symbol string) bool { return nvml.Extensions().LookupSymbol(symbol) == nil }

func inventory() gpu.Inventory {
	handles, err := openDevices()
	if err != nil {
		return gpu.Inventory{Error: err.Error()}
	}
	devices := make([]gpu.Device, len(handles))
	for index, handle := range handles {
		devices[index] = describe(index, handle)
	}
	return gpu.Inventory{Devices: devices}
}

// describe leaves out whatever the GPU refuses to say.
func describe(index int, handle nvml.Device) gpu.Device {
	device := gpu.Device{Index: index, Minor: -1}
	if handle == nil {
		return device
	}
	if uuid, result := handle.GetUUID(); result == nvml.SUCCESS {
		device.UUID = uuid
	}
	if name, result := handle.GetName(); result == nvml.SUCCESS {
		device.Name = name
	}
	if has("nvmlDeviceGetMinorNumber") {
		if minor, result := handle.GetMinorNumber(); result == nvml.SUCCESS {
			device.Minor = minor
		}
	}
	if has("nvmlDeviceGetMemoryInfo") {
		if memory, result := handle.GetMemoryInfo(); result == nvml.SUCCESS {
			device.MemoryBytes = int64(memory.Total)
		}
	}
	if has("nvmlDeviceGetMigMode") {
		mode, _, result := handle.GetMigMode()
		device.MIG = result == nvml.SUCCESS && mode == nvml.DEVICE_MIG_ENABLE
	}
	return device
}
