package main

import (
	"errors"
	"math"
	"slices"
	"testing"

	"github.com/NVIDIA/go-nvml/pkg/nvml"
	"github.com/NVIDIA/go-nvml/pkg/nvml/mock"

	"github.com/gpuwrap/gpuwrap/internal/system/gpu"
	. "github.com/gpuwrap/gpuwrap/test/expect"
)

// replace sets one of go-nvml's function variables for the length of a test.
func replace[T any](t *testing.T, variable *T, value T) {
	original := *variable
	*variable = value
	t.Cleanup(func() { *variable = original })
}

// answer is a call of NVML that always succeeds.
func answer[T any](value T) func() (T, nvml.Return) {
	return func() (T, nvml.Return) { return value, nvml.SUCCESS }
}

// useDriver puts a driver with these GPUs in NVML's place. A nil one is hidden by the device cgroup.
// The driver lacks the symbols in missing.
func useDriver(t *testing.T, missing []string, cards ...nvml.Device) {
	symbols.Clear()
	lookup := func(symbol string) error {
		if slices.Contains(missing, symbol) {
			return errors.New("undefined symbol")
		}
		return nil
	}
	replace(t, &nvml.Extensions, func() nvml.ExtendedInterface { return &mock.ExtendedInterface{LookupSymbolFunc: lookup} })
	replace(t, &nvml.Init, func() nvml.Return { return nvml.SUCCESS })
	replace(t, &nvml.InitWithFlags, func(uint32) nvml.Return { return nvml.SUCCESS })
	replace(t, &nvml.Shutdown, func() nvml.Return { return nvml.SUCCESS })
	replace(t, &nvml.DeviceGetHandleByUUID, func(string) (nvml.Device, nvml.Return) { return nil, nvml.ERROR_NOT_FOUND })
	replace(t, &root, t.TempDir())
	replace(t, &nvml.DeviceGetCount, answer(len(cards)))
	replace(t, &nvml.DeviceGetHandleByIndex, func(index int) (nvml.Device, nvml.Return) {
		if cards[index] == nil {
			return nil, nvml.ERROR_NO_PERMISSION
		}
		return cards[index], nvml.SUCCESS
	})
	replace(t, &nvml.GpmSampleAlloc, func() (nvml.GpmSample, nvml.Return) { return &mock.GpmSample{}, nvml.SUCCESS })
}

// newCard is a busy A100, in the units of nvml.h: bytes, milliwatts and millijoules.
func newCard(uuid string) *mock.Device {
	return &mock.Device{
		GetUUIDFunc:                         answer(uuid),
		GetNameFunc:                         answer("NVIDIA A100"),
		GetPersistenceModeFunc:              answer(nvml.FEATURE_ENABLED),
		GetMinorNumberFunc:                  answer(3),
		GetMemoryInfoFunc:                   answer(nvml.Memory{Total: 40 << 30, Used: 1500}),
		GetMemoryInfo_v2Func:                answer(nvml.Memory_v2{Total: 40 << 30, Reserved: 500, Used: 1000}),
		GpmQueryDeviceSupportFunc:           answer(nvml.GpmSupport{}),
		GetUtilizationRatesFunc:             answer(nvml.Utilization{Gpu: 90, Memory: 20}),
		GetPowerUsageFunc:                   answer(uint32(250_000)),
		GetTotalEnergyConsumptionFunc:       answer(uint64(7_000_000)),
		GetCurrentClocksEventReasonsFunc:    answer(uint64(0)),
		GetComputeRunningProcessesFunc:      answer([]nvml.ProcessInfo{{Pid: 11, UsedGpuMemory: 800}}),
		GetMPSComputeRunningProcessesFunc:   answer([]nvml.ProcessInfo(nil)),
		GetCurrentClocksThrottleReasonsFunc: answer(uint64(0)),
		GetMigModeFunc:                      func() (int, int, nvml.Return) { return 0, 0, nvml.ERROR_NOT_SUPPORTED },
		GetTemperatureFunc:                  func(nvml.TemperatureSensors) (uint32, nvml.Return) { return 65, nvml.SUCCESS },
		GetTotalEccErrorsFunc:               func(nvml.MemoryErrorType, nvml.EccCounterType) (uint64, nvml.Return) { return 4, nvml.SUCCESS },
	}
}

// newSlicedCard has one slice, with this name, at the last of its seven indexes.
func newSlicedCard(sliceName string) *mock.Device {
	slice := newCard("MIG-a")
	slice.GetNameFunc = answer(sliceName)
	slice.GetGpuInstanceIdFunc = answer(9)
	slice.GetComputeInstanceIdFunc = answer(0)
	slice.GetAttributesFunc = answer(nvml.DeviceAttributes{GpuInstanceSliceCount: 1, ComputeInstanceSliceCount: 1, MemorySizeMB: 4864})
	slice.GetPowerUsageFunc = nil // a slice has none

	card := newCard("GPU-a")
	card.GetMigModeFunc = func() (int, int, nvml.Return) { return nvml.DEVICE_MIG_ENABLE, nvml.DEVICE_MIG_ENABLE, nvml.SUCCESS }
	card.GetMaxMigDeviceCountFunc = answer(7)
	card.GetMigDeviceHandleByIndexFunc = func(index int) (nvml.Device, nvml.Return) {
		if index < 6 {
			return nil, nvml.ERROR_NOT_FOUND
		}
		return slice, nvml.SUCCESS
	}
	return card
}

func TestTheInventoryDescribesEachGPU(t *testing.T) {
	card := newCard("GPU-b")
	card.GetMPSComputeRunningProcessesFunc = answer([]nvml.ProcessInfo{{Pid: 12, UsedGpuMemory: math.MaxUint64}})
	useDriver(t, nil, nil, card)
	devices := inventory(gpu.Wanted{}, nil).Devices
	Equal(t, "a hidden GPU's minor", devices[0].Minor, -1)
	Equal(t, "the index", devices[1].Index, 1)
	Equal(t, "the minor", devices[1].Minor, 3)
	Equal(t, "the UUID", devices[1].UUID, "GPU-b")
	Equal(t, "the memory", devices[1].MemoryBytes, 40<<30)
	Equal(t, "the joules", *devices[1].Energy, 7000)
	Equal(t, "a process", devices[1].Processes[0], gpu.Process{PID: 11, MemoryBytes: 800})
	Equal(t, "a client of MPS, of unknown size", devices[1].Processes[1], gpu.Process{PID: 12})
}

func TestASliceGetsItsProfile(t *testing.T) {
	for _, c := range []struct{ name, sliceName, profile string }{
		{"from its name", "NVIDIA A100 MIG 2g.10gb", "2g.10gb"},
		{"from its size", "NVIDIA A100", "1g.5gb"},
	} {
		t.Run(c.name, func(t *testing.T) {
			useDriver(t, nil, newSlicedCard(c.sliceName))
			slice := inventory(gpu.Wanted{}, nil).Devices[0].Slices[0]
			Equal(t, "the profile", slice.Profile, c.profile)
			Equal(t, "the name", slice.Name, "NVIDIA A100 MIG "+c.profile)
			Equal(t, "the parent", slice.Parent, "GPU-a")
			Equal(t, "the instance", slice.Instance, 9)
		})
	}
}

func TestTheInventorySaysWhyItIsEmpty(t *testing.T) {
	for result, want := range map[nvml.Return]string{
		nvml.ERROR_LIBRARY_NOT_FOUND: "NVML is not installed",
		nvml.ERROR_DRIVER_NOT_LOADED: "NVML did not start: ERROR_DRIVER_NOT_LOADED",
	} {
		replace(t, &nvml.Init, func() nvml.Return { return result })
		Equal(t, "the error", inventory(gpu.Wanted{}, nil).Error, want)
	}
}

func TestAGPUThatIsNotFoundGetsAnError(t *testing.T) {
	useDriver(t, nil, newCard("GPU-b"), newSlicedCard(""))
	samples := make(chan gpu.Sample, 2)
	units := findUnits([]string{"MIG-a", "GPU-gone"}, samples)
	Equal(t, "the number of units", len(units), 1)
	Equal(t, "the unit", units[0].UUID, "MIG-a")
	Equal(t, "the number of errors", len(samples), 1)
	missing := <-samples
	Equal(t, "the GPU", missing.UUID, "GPU-gone")
	Contains(t, missing.Error, "does not show")
}

func TestGPUsThatCannotBeCountedAreAnError(t *testing.T) {
	useDriver(t, nil)
	replace(t, &nvml.DeviceGetCount, func() (int, nvml.Return) { return 0, nvml.ERROR_UNKNOWN })
	Contains(t, inventory(gpu.Wanted{}, nil).Error, "cannot count the GPUs")
}
