package main

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"sync"

	"github.com/NVIDIA/go-nvml/pkg/nvml"

	"github.com/gpuwrap/gpuwrap/internal/system/gpu"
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
func has(symbol string) bool {
	found, asked := symbols.Load(symbol)
	if !asked {
		found = nvml.Extensions().LookupSymbol(symbol) == nil
		symbols.Store(symbol, found)
	}
	return found.(bool)
}

var symbols sync.Map

// ask makes a call only if the driver has it.
func ask[T any](symbol string, call func() (T, nvml.Return)) (value T, result nvml.Return) {
	if !has(symbol) {
		return value, nvml.ERROR_FUNCTION_NOT_FOUND
	}
	return call()
}

// unit is a GPU or a MIG slice. card is the GPU, or the one that was sliced.
type unit struct {
	gpu.Device
	handle, card nvml.Device
}

func inventory() gpu.Inventory {
	handles, err := openDevices()
	if err != nil {
		return gpu.Inventory{Error: err.Error()}
	}
	devices := make([]gpu.Device, len(handles))
	var queries sync.WaitGroup
	for index, handle := range handles {
		queries.Go(func() {
			card := describe(index, handle)
			if handle != nil {
				if joules, result := card.energy(); result == nvml.SUCCESS {
					card.Energy = &joules
				}
				card.Processes = card.processes()
			}
			for _, slice := range card.slices() {
				slice.Processes = slice.processes()
				card.Slices = append(card.Slices, slice.Device)
			}
			devices[index] = card.Device
		})
	}
	queries.Wait()
	return gpu.Inventory{Devices: devices}
}

// describe leaves out whatever the GPU refuses to say.
func describe(index int, handle nvml.Device) unit {
	u := unit{gpu.Device{Index: index, Minor: -1}, handle, handle}
	if handle == nil {
		return u
	}
	u.identify()
	if minor, result := ask("nvmlDeviceGetMinorNumber", handle.GetMinorNumber); result == nvml.SUCCESS {
		u.Minor = minor
	}
	if has("nvmlDeviceGetMigMode") {
		mode, _, result := handle.GetMigMode()
		u.MIG = result == nvml.SUCCESS && mode == nvml.DEVICE_MIG_ENABLE
	}
	support, result := ask("nvmlGpmQueryDeviceSupport", handle.GpmQueryDeviceSupport)
	u.GPM = result == nvml.SUCCESS && support.IsSupportedDevice != 0
	return u
}

func (u *unit) identify() {
	if uuid, result := ask("nvmlDeviceGetUUID", u.handle.GetUUID); result == nvml.SUCCESS {
		u.UUID = uuid
	}
	if name, result := ask("nvmlDeviceGetName", u.handle.GetName); result == nvml.SUCCESS {
		u.Name = name
	}
	if memory, result := ask("nvmlDeviceGetMemoryInfo", u.handle.GetMemoryInfo); result == nvml.SUCCESS {
		u.MemoryBytes = int64(memory.Total)
	}
}

// slices lists the MIG devices of a card that this process may use.
func (u unit) slices() (found []unit) {
	if !u.MIG {
		return nil
	}
	minors, _ := os.ReadFile("/proc/driver/nvidia-caps/mig-minors")
	count, _ := ask("nvmlDeviceGetMaxMigDeviceCount", u.handle.GetMaxMigDeviceCount)
	for i := range count {
		handle, result := u.handle.GetMigDeviceHandleByIndex(i)
		if result != nvml.SUCCESS {
			continue
		}
		slice := unit{gpu.Device{Index: u.Index, Minor: u.Minor, GPM: u.GPM, Parent: u.UUID}, handle, u.handle}
		slice.identify()
		slice.Instance, _ = ask("nvmlDeviceGetGpuInstanceId", handle.GetGpuInstanceId)
		compute, _ := ask("nvmlDeviceGetComputeInstanceId", handle.GetComputeInstanceId)
		slice.CapFile = gpu.CapFile(string(minors), u.Minor, slice.Instance, compute)
		if _, profile, named := strings.Cut(slice.Name, " MIG "); named {
			slice.Profile = profile
		} else if size, result := ask("nvmlDeviceGetAttributes_v2", handle.GetAttributes); result == nvml.SUCCESS {
			slice.Profile = gpu.ProfileName(int(size.GpuInstanceSliceCount), int(size.ComputeInstanceSliceCount), int64(size.MemorySizeMB)<<20, u.MemoryBytes)
		}
		slice.Name = strings.TrimSpace(u.Name + " MIG " + slice.Profile)
		found = append(found, slice)
	}
	return found
}

func (u unit) energy() (float64, nvml.Return) {
	millijoules, result := ask("nvmlDeviceGetTotalEnergyConsumption", u.card.GetTotalEnergyConsumption)
	return float64(millijoules) / 1000, result
}

func (u unit) processes() (all []gpu.Process) {
	symbol := "nvmlDeviceGetComputeRunningProcesses"
	if has(symbol + "_v3") {
		symbol += "_v3"
	}
	listed, _ := ask(symbol, u.handle.GetComputeRunningProcesses)
	// The clients of MPS are listed apart from its server.
	clients, _ := ask("nvmlDeviceGetMPSComputeRunningProcesses_v3", u.handle.GetMPSComputeRunningProcesses)
	for _, process := range append(listed, clients...) {
		all = append(all, gpu.Process{PID: int(process.Pid), MemoryBytes: max(int64(process.UsedGpuMemory), 0)})
	}
	return all
}
