package main

import (
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"

	"github.com/NVIDIA/go-nvml/pkg/nvml"

	"github.com/gpuwrap/gpuwrap/internal/system/gpu"
)

// unit is a GPU or a MIG slice. For a slice, card is the handle of the GPU that it is part of.
type unit struct {
	gpu.Device
	handle, card nvml.Device
}

// printInventory begins with the driver's own list, in case the parent cannot wait for NVML.
func printInventory(out output, request []string) error {
	var wanted gpu.Wanted
	for _, encoded := range request {
		if err := json.Unmarshal([]byte(encoded), &wanted); err != nil {
			return fmt.Errorf("the wanted GPUs: %w", err)
		}
	}
	listed := gpu.FromDriver(root)
	// Only NVML knows the slices.
	if len(listed) > 0 && !slices.ContainsFunc(listed, func(d gpu.Device) bool { return d.MIG }) {
		if err := out.print(gpu.Inventory{Devices: listed, Early: true}); err != nil {
			return err
		}
	}
	return out.print(inventory(wanted, listed))
}

// inventory asks all open GPUs at once, since each takes milliseconds to answer.
func inventory(wanted gpu.Wanted, listed []gpu.Device) gpu.Inventory {
	cards, err := surveyCards(wanted, listed, true)
	if err != nil {
		return gpu.Inventory{Error: err.Error()}
	}
	devices := make([]gpu.Device, len(cards))
	var queries sync.WaitGroup
	for index, card := range cards {
		queries.Go(func() {
			if card.handle != nil {
				if joules, result := card.energy(); result == nvml.SUCCESS {
					card.Energy = &joules
				}
				if count, result := card.eccErrors(nvml.MEMORY_ERROR_TYPE_UNCORRECTED); result == nvml.SUCCESS {
					card.ECCUncorrected = new(int(count))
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
	u := unit{Device: gpu.Device{Index: index, Minor: -1}, handle: handle, card: handle}
	if handle == nil {
		return u
	}
	u.identify()
	if minor, result := ask("nvmlDeviceGetMinorNumber", handle.GetMinorNumber); result == nvml.SUCCESS {
		u.Minor = minor
	}
	if driverHas("nvmlDeviceGetMigMode") {
		mode, _, result := handle.GetMigMode()
		u.MIG = result == nvml.SUCCESS && mode == nvml.DEVICE_MIG_ENABLE
	}
	persistence, result := ask("nvmlDeviceGetPersistenceMode", handle.GetPersistenceMode)
	u.Persistent = result == nvml.SUCCESS && persistence == nvml.FEATURE_ENABLED
	support, result := ask("nvmlGpmQueryDeviceSupport", handle.GpmQueryDeviceSupport)
	u.GPM = result == nvml.SUCCESS && support.IsSupportedDevice != 0
	return u
}

func (u *unit) identify() {
	uuid, result := ask("nvmlDeviceGetUUID", u.handle.GetUUID)
	u.Lost = result == nvml.ERROR_GPU_IS_LOST
	if result == nvml.SUCCESS {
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
	if !u.MIG || u.handle == nil {
		return nil
	}
	minors, _ := os.ReadFile("/proc/driver/nvidia-caps/mig-minors")
	count, _ := ask("nvmlDeviceGetMaxMigDeviceCount", u.handle.GetMaxMigDeviceCount)
	for i := range count {
		handle, result := u.handle.GetMigDeviceHandleByIndex(i)
		if result != nvml.SUCCESS {
			continue
		}
		slice := unit{Device: gpu.Device{Index: u.Index, Minor: u.Minor, GPM: u.GPM, Parent: u.UUID}, handle: handle, card: u.handle}
		slice.identify()
		slice.Instance, _ = ask("nvmlDeviceGetGpuInstanceId", handle.GetGpuInstanceId)
		compute, _ := ask("nvmlDeviceGetComputeInstanceId", handle.GetComputeInstanceId)
		slice.CapFile = gpu.CapFile(string(minors), u.Minor, slice.Instance, compute)
		slice.Profile = slice.profile(u.MemoryBytes)
		slice.Name = strings.TrimSpace(u.Name + " MIG " + slice.Profile)
		found = append(found, slice)
	}
	return found
}

// profile is a slice's size, such as "1g.5gb". Where its name does not end with that, it is worked out.
func (u unit) profile(cardMemory int64) string {
	if _, profile, named := strings.Cut(u.Name, " MIG "); named {
		return profile
	}
	size, result := ask("nvmlDeviceGetAttributes_v2", u.handle.GetAttributes)
	if result != nvml.SUCCESS {
		return ""
	}
	return gpu.ProfileName(int(size.GpuInstanceSliceCount), int(size.ComputeInstanceSliceCount), int64(size.MemorySizeMB)<<20, cardMemory)
}

// energy is what the card has used since the driver was loaded, in joules.
func (u unit) energy() (float64, nvml.Return) {
	millijoules, result := ask("nvmlDeviceGetTotalEnergyConsumption", u.card.GetTotalEnergyConsumption)
	return float64(millijoules) / 1000, result
}

// eccErrors counts those of the whole card since the driver started it.
func (u unit) eccErrors(kind nvml.MemoryErrorType) (uint64, nvml.Return) {
	return ask("nvmlDeviceGetTotalEccErrors", func() (uint64, nvml.Return) { return u.card.GetTotalEccErrors(kind, nvml.VOLATILE_ECC) })
}

func (u unit) processes() (all []gpu.Process) {
	symbol := "nvmlDeviceGetComputeRunningProcesses"
	if driverHas(symbol + "_v3") {
		symbol += "_v3"
	}
	listed, _ := ask(symbol, u.handle.GetComputeRunningProcesses)
	// The clients of MPS are listed apart from its server.
	clients, _ := ask("nvmlDeviceGetMPSComputeRunningProcesses_v3", u.handle.GetMPSComputeRunningProcesses)
	for _, process := range append(listed, clients...) {
		// NVML gives -1 for a size that it does not know.
		all = append(all, gpu.Process{PID: int(process.Pid), MemoryBytes: max(int64(process.UsedGpuMemory), 0)})
	}
	return all
}
