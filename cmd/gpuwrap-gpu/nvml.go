package main

import (
	"errors"
	"fmt"
	"sync"

	"github.com/NVIDIA/go-nvml/pkg/nvml"
)

// opened is NVML's answer to the request for a GPU's handle, which is nil if the GPU does not answer.
type opened struct {
	handle nvml.Device
	isLost bool
}

// openDevices starts NVML.
func openDevices() ([]opened, error) {
	result := nvml.Init()
	if result == nvml.ERROR_LIBRARY_NOT_FOUND {
		return nil, errors.New("NVML is not installed")
	}
	if result != nvml.SUCCESS {
		return nil, fmt.Errorf("NVML did not start: %w", result)
	}
	count, result := nvml.DeviceGetCount()
	if result != nvml.SUCCESS {
		return nil, fmt.Errorf("NVML cannot count the GPUs: %w", result)
	}
	cards := make([]opened, count)
	for index := range cards {
		handle, result := nvml.DeviceGetHandleByIndex(index)
		cards[index].isLost = result == nvml.ERROR_GPU_IS_LOST
		if result == nvml.SUCCESS {
			cards[index].handle = handle
		}
	}
	return cards, nil
}

// symbols holds the answers of driverHas, by symbol.
var symbols sync.Map

// driverHas reports whether NVML has a function. Calling one that an older driver lacks would end the process.
func driverHas(symbol string) bool {
	found, asked := symbols.Load(symbol)
	if !asked {
		found = nvml.Extensions().LookupSymbol(symbol) == nil
		symbols.Store(symbol, found)
	}
	return found.(bool)
}

// ask makes a call only if the driver has the function behind it.
func ask[T any](symbol string, call func() (T, nvml.Return)) (value T, result nvml.Return) {
	if !driverHas(symbol) {
		return value, nvml.ERROR_FUNCTION_NOT_FOUND
	}
	return call()
}
